// y[row, col] = x[row, col] * weight[col], one block per row.

__global__ void scale_rows(const float* x, const float* weight, float* y, int cols) {
  int start = blockIdx.x * cols;
  for (int col = threadIdx.x; col < cols; col += blockDim.x)
    y[start + col] = x[start + col] * weight[col];
}

__global__ void scale_rows_fixed(const float* x, const float* weight, float* y, int cols) {
  long long start = (long long)blockIdx.x * cols;
  for (int col = threadIdx.x; col < cols; col += blockDim.x)
    y[start + col] = x[start + col] * weight[col];
}
