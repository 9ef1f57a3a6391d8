// Every kernel here is a template on FAULTY. Its two instantiations differ by one mistake.
#pragma once
#include <cuda_fp16.h>

typedef long long i64;

template <bool FIRST, class A, class B> struct Choice { using type = A; };
template <class A, class B> struct Choice<false, A, B> { using type = B; };
template <bool FAULTY, class Narrow = int> using Index = typename Choice<FAULTY, Narrow, i64>::type;

#define MINUS_INFINITY __uint_as_float(0xFF800000)
#define FOR_ROWS(row, rows) for (i64 row = blockIdx.x; row < (rows); row += gridDim.x)
#define FOR_COLS(col, cols) for (int col = threadIdx.x; col < (cols); col += blockDim.x)

__device__ inline i64 thread_in_grid() { return blockIdx.x * (i64)blockDim.x + threadIdx.x; }
__device__ inline i64 threads_in_grid() { return gridDim.x * (i64)blockDim.x; }

__device__ inline float warp_sum(float value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
  return value;
}

__device__ inline float warp_max(float value) {
  for (int step = 16; step; step /= 2) value = fmaxf(value, __shfl_xor_sync(~0u, value, step));
  return value;
}

// For blocks of whole warps. Every thread gets the total.
template <bool OMIT_LAST_BARRIER = false>
__device__ inline float block_sum(float value) {
  __shared__ float warp_totals[32];
  value = warp_sum(value);
  if (threadIdx.x % 32 == 0) warp_totals[threadIdx.x / 32] = value;
  __syncthreads();
  value = threadIdx.x % 32 < blockDim.x / 32 ? warp_totals[threadIdx.x % 32] : 0;
  if (!OMIT_LAST_BARRIER) __syncthreads();
  return warp_sum(value);
}

template <class T>
__device__ inline float strided_sum(const T* x, i64 n) {
  float total = 0;
  for (i64 i = thread_in_grid(); i < n; i += threads_in_grid()) total += (float)x[i];
  return total;
}

template <class Partial, class Out>
__global__ void add_partials(const Partial* partials, Out* y, int count) {
  float total = 0;
  FOR_COLS(i, count) total += (float)partials[i];
  total = block_sum(total);
  if (threadIdx.x == 0) *y = total;
}
