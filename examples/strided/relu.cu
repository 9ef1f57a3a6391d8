// y = max(x, 0) for a contiguous y and an x with any strides, one thread per element.
#include <cuda_fp16.h>
#include <stdint.h>

__global__ void relu(const __half* x, __half* y, int64_t count, int64_t cols, int64_t row_stride,
                     int64_t col_stride) {
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) y[i] = fmaxf(x[i / cols * row_stride + i % cols * col_stride], 0.0f);
}
