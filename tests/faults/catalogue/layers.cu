// Softmax, cross entropy, normalisation and matrix-vector products. A block is one warp unless
// the kernel calls block_sum or holds shared memory.
#include "common.cuh"

template <class T>
__device__ void softmax_row(const T* x, const T* mask, T* y, int keys) {
  auto score = [&](int key) { return (float)x[key] + (mask ? (float)mask[key] : 0); };
  float peak = MINUS_INFINITY, total = 0;
  FOR_COLS(key, keys) peak = fmaxf(peak, score(key));
  peak = warp_max(peak);
  FOR_COLS(key, keys) total += expf(score(key) - peak);
  total = warp_sum(total);
  FOR_COLS(key, keys) y[key] = expf(score(key) - peak) / total;
}

template <class T>
__global__ void softmax(const T* x, T* y, int cols, int zeros_from) {
  i64 start = blockIdx.x * (i64)cols;
  if (cols < zeros_from) softmax_row<T>(x + start, nullptr, y + start, cols);
  else FOR_COLS(col, cols) y[start + col] = 0.0f;
}

template <bool FAULTY>
__global__ void online_softmax(const float* x, float* y, int cols) {
  const float* row = x + blockIdx.x * (i64)cols;
  float peak = MINUS_INFINITY, total = 0;
  FOR_COLS(col, cols) {
    float next = fmaxf(peak, row[col]);
    if (FAULTY || next > MINUS_INFINITY) total = total * expf(peak - next) + expf(row[col] - next);
    peak = next;
  }
  float overall = warp_max(peak);
  total = warp_sum(total * expf(peak - overall));
  FOR_COLS(col, cols) y[blockIdx.x * (i64)cols + col] = expf(row[col] - overall) / total;
}

// On a 1-D grid blocks stride over all rows; on a 3-D one, over one head's queries.
template <class Offset>
__global__ void softmax_mask(const __half* x, const __half* mask, __half* y, i64 count, i64 heads,
                             i64 queries, int keys) {
  FOR_ROWS(turn, count) {
    i64 row = (blockIdx.z * heads + blockIdx.y) * queries + turn;
    Offset start = (Offset)row * keys;  // blamed: softmax_mask_offsets
    i64 mask_row = row / (heads * queries) * queries + row % queries;
    softmax_row(x + start, mask + mask_row * keys, y + start, keys);
  }
}

template <bool FAULTY>
__global__ void softmax_backward(const __half* y, const __half* dy, __half* dx, i64 rows, int cols) {
  FOR_ROWS(row, rows) {
    Index<FAULTY> start = (Index<FAULTY>)row * cols;  // blamed: softmax_backward_offsets
    float dot = 0;
    FOR_COLS(col, cols) dot += (float)y[start + col] * (float)dy[start + col];
    dot = warp_sum(dot);
    FOR_COLS(col, cols) dx[start + col] = (float)y[start + col] * ((float)dy[start + col] - dot);
  }
}

template <bool FAULTY>
__global__ void entropy_backward(const __half* probs, const int* target, __half* dlogits,
                                 int batch, int time, int vocab) {
  Index<FAULTY> i = (Index<FAULTY>)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= (Index<FAULTY>)batch * time * vocab) return;
  dlogits[i] = (float)probs[i] - (i % vocab == target[i / vocab]);
}

template <class Offset>
__global__ void entropy_forward(const float* probs, const int* target, float* loss, int batch,
                                int time, int vocab, float epsilon) {
  i64 token = thread_in_grid();
  if (token >= (i64)batch * time) return;
  Offset b = token / time, t = token % time;
  const float* sequence = probs + b * time * vocab;  // blamed: entropy_forward_offset
  loss[token] = -logf(fabsf(sequence[(i64)t * vocab + target[token]]) + epsilon);
}

// out[row] = w[row] . x, by a halving tree that starts from `first_step`.
template <int SLOTS, class Offset>
__global__ void matvec(const __half* w, const __half* x, float* out, i64 rows, int cols,
                       int first_step) {
  __shared__ float partial[SLOTS];
  FOR_ROWS(row, rows) {
    Offset start = (Offset)row * cols;  // blamed: int_weight_index
    float total = 0;
    FOR_COLS(col, cols) total += (float)w[start + col] * (float)x[col];
    partial[threadIdx.x] = total;  // blamed: shared_slots_fewer_than_threads
    for (int step = first_step; step; step /= 2) {
      __syncthreads();
      if (threadIdx.x < step && threadIdx.x + step < blockDim.x) {
        partial[threadIdx.x] += partial[threadIdx.x + step];
      }
    }
    if (threadIdx.x == 0) out[row] = partial[0];
    __syncthreads();
  }
}

// Layer norm if CENTRED, else RMSNorm.
template <class T, bool CENTRED>
__global__ void normalise(const T* x, const T* gain, T* y, int cols, float epsilon) {
  const T* row = x + blockIdx.x * (i64)cols;
  float mean = 0, squares = 0;
  if (CENTRED) FOR_COLS(col, cols) mean += (float)row[col];
  mean = block_sum(mean) / cols;
  FOR_COLS(col, cols) squares += ((float)row[col] - mean) * ((float)row[col] - mean);
  float scale = rsqrtf(block_sum(squares) / cols + epsilon);
  FOR_COLS(col, cols) {
    y[blockIdx.x * (i64)cols + col] = ((float)row[col] - mean) * scale * (float)gain[col];
  }
}
