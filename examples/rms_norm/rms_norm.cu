// RMSNorm over the rows of x, one warp per row, in float32.
#include <cuda_fp16.h>
#include <stdint.h>

__device__ float warp_sum(float value) {
  for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_xor_sync(~0u, value, lanes);
  return value;
}

template <class T>
__device__ float inverse_rms(const T* row, int cols, float eps) {
  float squares = 0;
  for (int col = threadIdx.x; col < cols; col += 32) squares += float(row[col]) * float(row[col]);
  return rsqrtf(warp_sum(squares) / cols + eps);
}

// y = x / rms(x) * weight
template <class T>
__global__ void forward(const T* x, const T* weight, T* y, int cols, float eps) {
  int64_t start = int64_t(blockIdx.x) * cols;
  float r = inverse_rms(x + start, cols, eps);
  for (int col = threadIdx.x; col < cols; col += 32)
    y[start + col] = T(float(x[start + col]) * r * float(weight[col]));
}

// Every row adds into dweight, which starts at zero. It is double because that sum is serial.
template <class T>
__global__ void backward(const T* x, const T* weight, const T* dy, T* dx, double* dweight,
                         int cols, float eps) {
  int64_t start = int64_t(blockIdx.x) * cols;
  float r = inverse_rms(x + start, cols, eps), dot = 0;
  for (int col = threadIdx.x; col < cols; col += 32)
    dot += float(dy[start + col]) * float(weight[col]) * float(x[start + col]) * r;
  float mean = warp_sum(dot) / cols;
  for (int col = threadIdx.x; col < cols; col += 32) {
    float normed = float(x[start + col]) * r, upstream = dy[start + col];
    dx[start + col] = T(r * (upstream * float(weight[col]) - normed * mean));
    atomicAdd(dweight + col, upstream * normed);
  }
}

__global__ void narrow(const double* wide, float* out, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = wide[i];
}
