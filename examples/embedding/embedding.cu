// out[token, :] = table[ids[token], :], one block per token.
#include <cuda_fp16.h>
#include <stdint.h>

__global__ void embed(const __half* table, const int32_t* ids, __half* out, int width) {
  // An id fits 32 bits, but the offset of its row need not.
  const __half* from = table + int64_t(ids[blockIdx.x]) * width;
  __half* to = out + int64_t(blockIdx.x) * width;
  for (int col = threadIdx.x; col < width; col += blockDim.x) to[col] = from[col];
}
