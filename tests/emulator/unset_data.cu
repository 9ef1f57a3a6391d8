// Each kernel gives y[row] = the sum of x[row], unless a template argument plants a mistake.
#include <cuda_pipeline.h>

enum Mistake { NONE, NO_WAIT, ONE_GROUP_TOO_FEW, NO_COMMIT, BARRIER_BEFORE_WAIT, UNSET };

// Three stages in flight. Each thread adds up what its neighbour copied. cols is a multiple of 32.
template <Mistake MISTAKE>
__global__ void pipelined(const float* x, float* y, int cols) {
  __shared__ float stages[3][32];
  const float* row = x + blockIdx.x * (long long)cols;
  const int turns = cols / 32;
  const auto fetch = [&](int turn) {
    if (turn < turns)
      __pipeline_memcpy_async(&stages[turn % 3][threadIdx.x], row + turn * 32 + threadIdx.x, 4);
    if (MISTAKE != NO_COMMIT) __pipeline_commit();
  };
  fetch(0);
  fetch(1);
  float total = 0;
  for (int turn = 0; turn < turns; ++turn) {
    if (MISTAKE == BARRIER_BEFORE_WAIT) __syncthreads();
    if (MISTAKE != NO_WAIT) __pipeline_wait_prior(MISTAKE == ONE_GROUP_TOO_FEW ? 2 : 1);
    if (MISTAKE != BARRIER_BEFORE_WAIT) __syncthreads();
    fetch(turn + 2);
    total += stages[turn % 3][threadIdx.x ^ 1];
  }
  for (int step = 16; step; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  if (threadIdx.x == 0) y[blockIdx.x] = total;
}

template <Mistake MISTAKE>
__global__ void in_a_register(const float* x, float* y, int cols) {
  float total;
  if (MISTAKE == NONE || blockIdx.x != 1) total = x[blockIdx.x * (long long)cols];
  else if (cols == 1) total = x[1];
  for (int col = 1; col < cols; ++col) total += x[blockIdx.x * (long long)cols + col];
  y[blockIdx.x] = total;
}

template <Mistake MISTAKE>
__global__ void in_local_memory(const float* x, float* y, int cols) {
  float bins[8];
  if (MISTAKE == NONE)
    for (float& bin : bins) bin = 0;
  for (int col = 0; col < cols; ++col) bins[col * cols % 7] += x[blockIdx.x * (long long)cols + col];
  float total = 0;
  for (float bin : bins) total += bin;
  y[blockIdx.x] = total;
}
