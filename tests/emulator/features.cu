// Ordinary CUDA, in the many ways it is written. Each kernel gives y[row] = the sum of x[row].
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_pipeline.h>

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

namespace cg = cooperative_groups;
#define KERNEL(name) __global__ void name(const float* x, float* y, int cols)
#define FOR_COLS for (int col = threadIdx.x; col < cols; col += blockDim.x)

__device__ inline const float* row_of(const float* x, int cols) {
  return x + blockIdx.x * (long long)cols;
}

__device__ inline float own_share(const float* x, int cols) {
  float total = 0;
  FOR_COLS total += row_of(x, cols)[col];
  return total;
}

KERNEL(cub_reduce) {
  __shared__ cub::BlockReduce<double, 128>::TempStorage storage;
  double total = cub::BlockReduce<double, 128>(storage).Sum((double)own_share(x, cols));
  if (threadIdx.x == 0) y[blockIdx.x] = total;
}

KERNEL(cub_scan) {
  __shared__ cub::BlockScan<float, 128>::TempStorage storage;
  float running;
  cub::BlockScan<float, 128>(storage).InclusiveSum(own_share(x, cols), running);
  if (threadIdx.x == 127) y[blockIdx.x] = running;
}

KERNEL(tiles_and_shared_atomics) {
  __shared__ float total;
  auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  float part = cg::reduce(tile, own_share(x, cols), cg::plus<float>());
  if (tile.thread_rank() == 0) atomicAdd(&total, part);
  __syncthreads();
  if (threadIdx.x == 0) y[blockIdx.x] = total;
}

KERNEL(under_a_lock) {
  __shared__ int lock;
  __shared__ double total;
  if (threadIdx.x == 0) lock = 0, total = 0;
  __syncthreads();
  float part = own_share(x, cols);
  while (atomicCAS(&lock, 0, 1)) {}
  atomicAdd(&total, (double)part);
  atomicExch(&lock, 0);
  __syncthreads();
  if (threadIdx.x == 0) y[blockIdx.x] = total;
}

KERNEL(double_buffered) {
  __shared__ float stages[2][128];
  float total = 0;
  int stage = 0;
  FOR_COLS {
    __pipeline_memcpy_async(&stages[stage][threadIdx.x], row_of(x, cols) + col, 4);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    total += stages[stage][threadIdx.x];
    stage ^= 1;
  }
  stages[0][threadIdx.x] = total;
  if (!__syncthreads_or(true) || threadIdx.x) return;
  for (int t = 1; t < 128; ++t) total += stages[0][t];
  y[blockIdx.x] = total;
}

struct Span {
  const float* first;
  int count;
};
__constant__ int ORDER[4] = {2, 0, 3, 1};

__device__ __noinline__ void add_into(double* bins, Span span) {
  for (int i = 0; i < span.count; ++i) bins[ORDER[i % 4]] += span.first[i];
}

KERNEL(calls_and_local_memory) {
  if (threadIdx.x) return;
  double bins[4] = {};
  add_into(bins, {row_of(x, cols), cols});
  assert(cols > 0);
  if (cols < 0) printf("%d", cols);
  y[blockIdx.x] = bins[0] + bins[1] + bins[2] + bins[3];
}

// y = a sum of libdevice functions of x, with the arguments that take their slow paths.
template <class T>
__global__ void maths(const T* x, T* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  T v = x[i], size = fabs(v);
  y[i] = sin(v * T(0x1p24)) + tanh(v) + log1p(size) + pow(size, T(1.5)) + atan2(v, T(2)) +
         expm1(v / 8) + cbrt(v) + fmod(v, T(0.25));
}

__global__ void overflow_64(const float* x, float* y, long long stride) {
  y[0] = x[(threadIdx.x + 4) * stride];
}

__global__ void wait_for_nothing(const float* x, volatile float* y) {
  while (y[0] != 1) {}
}
