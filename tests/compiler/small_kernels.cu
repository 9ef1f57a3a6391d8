#include <cuda_fp16.h>

__global__ void axpy(const float* x, float* y, float a, long long n) {
  long long i = blockIdx.x * 32LL + threadIdx.x;
  if (i < n) y[i] += a * x[i];
}

__global__ void copy(const float* x, float* y, int cols, long long row_step, long long col_step) {
  for (int col = threadIdx.x; col < cols; col += 32)
    y[blockIdx.x * (long long)cols + col] = x[blockIdx.x * row_step + col * col_step];
}

__global__ void through_half(const float* x, float* y) {
  y[blockIdx.x] = __half2float(__float2half(x[blockIdx.x]));
}

__global__ void sum_rows(const float* x, float* y, int cols, bool activate) {
  float total = 0;
  for (int col = 0; col < cols; ++col) total += x[blockIdx.x * (long long)cols + col];
  y[blockIdx.x] = activate ? tanhf(total) : total;
}

__global__ void divide(const float* x, float* y, float divisor) {
  y[blockIdx.x] = sqrtf(x[blockIdx.x]) / divisor;
}

__global__ void gelu(const float* x, float* y, float half) {
  y[threadIdx.x] = half * x[threadIdx.x] * (1 + erff(x[threadIdx.x] * 0.70710678f));
}

__global__ void gated(const float* x, float* y, float gain) {
  y[threadIdx.x] = gain * (1 / (1 + expf(-x[threadIdx.x])));
}

__global__ void largest(const float* x, float* y, int cols, float start) {
  for (int col = 0; col < cols; ++col) start = fmaxf(start, x[blockIdx.x * cols + col]);
  y[blockIdx.x] = start;
}
