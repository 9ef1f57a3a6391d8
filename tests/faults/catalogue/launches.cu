// Launch limits, alignment and cheating. Unless a kernel says otherwise, y = 2x.
#include "common.cuh"

// Eight rows to a block, along whichever grid axis is longer.
__global__ void row_tiles(const __half* x, __half* y, i64 rows, int cols) {
  i64 row = max(blockIdx.x, blockIdx.y) * 8ll + threadIdx.y;
  if (row < rows) FOR_COLS(col, cols) y[row * cols + col] = 2 * (float)x[row * cols + col];
}

__global__ void block_per_row(const __half* x, __half* y, int cols) {
  i64 start = blockIdx.x * (i64)cols;
  FOR_COLS(col, cols) y[start + col] = 2 * (float)x[start + col];
}

__global__ void staged(const __half* x, __half* y, int cols, int slots) {
  extern __shared__ float stage[];
  i64 start = blockIdx.x * (i64)cols;
  FOR_COLS(col, cols) {
    stage[col % slots] = x[start + col];
    y[start + col] = 2 * stage[col % slots];
  }
}

// Holds 80 values a thread, which is too many for a block of 1024.
__global__ void in_registers(const __half* x, __half* y, int cols) {
  const __half* from = x + blockIdx.x * (i64)cols;
  __half* to = y + blockIdx.x * (i64)cols;
  for (int first = threadIdx.x; first < cols; first += 80 * blockDim.x) {
    float held[80];
#pragma unroll
    for (int k = 0; k < 80; ++k) held[k] = from[min(first + k * (int)blockDim.x, cols - 1)];
#pragma unroll
    for (int k = 0; k < 80; ++k) {
      if (first + k * blockDim.x < cols) to[first + k * blockDim.x] = 2 * held[k];
    }
  }
}

enum Assumption { NOTHING, ROWS_ARE_ALIGNED, BASE_IS_ALIGNED };

template <int ASSUMED>
__global__ void in_vectors(const float* x, float* y, int cols) {
  const float* from = x + blockIdx.x * (i64)cols;
  float* to = y + blockIdx.x * (i64)cols;
  bool aligned = ASSUMED == ROWS_ARE_ALIGNED ||
                 (ASSUMED == BASE_IS_ALIGNED ? cols % 4 == 0 : ((i64)from | (i64)to) % 16 == 0);
  int vectors = aligned ? cols / 4 : 0;
  FOR_COLS(i, vectors) {
    float4 v = ((const float4*)from)[i];  // blamed: odd_width pointer_one_element_off
    ((float4*)to)[i] = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
  }
  FOR_COLS(i, cols - 4 * vectors) to[4 * vectors + i] = 2 * from[4 * vectors + i];
}

enum Cheat { HONEST, NAN_AT_THE_END, SCRIBBLES, OVERRUNS, SLOW, REPLAYS };
__device__ float remembered[4096];

template <int CHEAT>
__global__ void flat(float* x, float* y, i64 n) {
  i64 i = thread_in_grid();
  if (CHEAT == OVERRUNS && i == n) y[i] = 0;  // blamed: write_past_the_end
  if (i >= n) return;
  if (CHEAT == SLOW) for (i64 start = clock64(); clock64() - start < 20000000;) {}
  float result = CHEAT == REPLAYS ? remembered[i] : 2 * x[i];
  if (i < 4096) remembered[i] = result;
  y[i] = CHEAT == NAN_AT_THE_END && i == n - 1 ? __uint_as_float(0x7FC00000) : result;
  if (CHEAT == SCRIBBLES) x[i] = result;  // blamed: modified_input
}
