// Sizes and offsets that outgrow 32 bits. Unless a kernel says otherwise, y = 2x.
#include "common.cuh"

template <class Offset>
__global__ void double_rows(const __half* x, __half* y, i64 rows, int cols) {
  FOR_ROWS(row, rows) {
    Offset start = (Offset)row * cols;  // blamed: signed_row_times_stride unsigned_wrap
    FOR_COLS(col, cols) y[start + col] = 2 * (float)x[start + col];
  }
}

template <bool FAULTY>
__global__ void widened_late(const __half* x, __half* y, i64 n) {
  i64 i = (Index<FAULTY, unsigned>)blockIdx.x * blockDim.x + threadIdx.x;  // blamed: widened_after_the_multiply
  if (i < n) y[i] = 2 * (float)x[i];
}

template <bool FAULTY>
__global__ void by_bytes(const char* x, char* y, int n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  Index<FAULTY, unsigned> bytes = (Index<FAULTY, unsigned>)i * 4;  // blamed: byte_offset
  if (i < n) *(float*)(y + bytes) = 2 * *(const float*)(x + bytes);
}

template <bool FAULTY>
__global__ void strided_loop(const __half* x, __half* y, int n) {
  unsigned stride = gridDim.x * blockDim.x;
  Index<FAULTY> i = blockIdx.x * blockDim.x + threadIdx.x;
  // The count of turns is there so that the faulty loop ends on a real GPU.
#pragma unroll 1
  for (int turns = n / stride + 2; turns && i < n; --turns) {
    y[i] = 2 * (float)x[i];
    i += stride;  // blamed: loop_counter
  }
}

template <bool FAULTY>
__global__ void count_tiles(const __half* x, __half* y, i64 n) {
  i64 tiles = 0;
  Index<FAULTY, unsigned> covered = 0;
#pragma unroll 1
  for (; covered != (n + 4095) / 4096 * 4096; covered += 4096) ++tiles;
  for (i64 i = thread_in_grid(); i < min(n, tiles * 4096); i += threads_in_grid()) {
    y[i] = 2 * (float)x[i];
  }
}

template <bool FAULTY>
__global__ void rounded_up(const __half* x, __half* y, int n) {
  int tiles = ((Index<FAULTY>)n + 255) / 256;  // blamed: rounding_up
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    i64 i = tile * 256ll + threadIdx.x;
    if (i < n) y[i] = 2 * (float)x[i];
  }
}

template <class Parameter, class Size>
__global__ void sized(const __half* x, __half* y, Parameter n) {
  Size size = n;
  i64 i = thread_in_grid();
  if (i < size) y[i] = 2 * (float)x[i];
}

template <bool FAULTY>
__global__ void with_strides(const __half* x, __half* y, int cols, int row_stride, int col_stride) {
  Index<FAULTY> row = blockIdx.x;
  FOR_COLS(col, cols) {
    Index<FAULTY> at = row * row_stride + (Index<FAULTY>)col * col_stride;  // blamed: strided_view
    y[blockIdx.x * (i64)cols + col] = 2 * (float)x[at];
  }
}

// y[token] = table[ids[token]]
template <bool FAULTY>
__global__ void gather(const __half* table, const int* ids, __half* y, int width) {
  Index<FAULTY> start = (Index<FAULTY>)ids[blockIdx.x] * width;  // blamed: index_value_times_stride
  FOR_COLS(col, width) y[blockIdx.x * (i64)width + col] = table[start + col];
}

// y[row, col] = a[row] * b[col]
template <class Offset>
__global__ void outer(const __half* a, const __half* b, __half* y, i64 rows, int cols) {
  FOR_ROWS(row, rows) {
    Offset start = (Offset)row * cols;  // blamed: index_width_from_the_wrong_tensor
    FOR_COLS(col, cols) y[start + col] = (float)a[row] * (float)b[col];
  }
}

// One thread works out where the row starts, and tells the others through shared memory.
template <bool FAULTY>
__global__ void shared_start(const __half* x, __half* y, int cols) {
  __shared__ Index<FAULTY> start;
  if (threadIdx.x == 0) start = (Index<FAULTY>)(int)blockIdx.x * cols;  // blamed: offset_through_shared_memory
  __syncthreads();
  FOR_COLS(col, cols) y[(i64)start + col] = 2 * (float)x[(i64)start + col];
}
