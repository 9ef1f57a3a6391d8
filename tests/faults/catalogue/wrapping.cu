// Sound kernels whose arithmetic wraps or fills all 32 bits on purpose. y = 2x in each.
#include "common.cuh"

// A hash of the index picks one of two equal values from a table, and one of two branches.
template <class Hash>
__global__ void hashed(const __half* x, __half* y, i64 n) {
  __shared__ float twos[64];
  if (threadIdx.x < 64) twos[threadIdx.x] = 2;
  __syncthreads();
  i64 i = thread_in_grid();
  if (i >= n) return;
  unsigned bits = Hash()(i);
  if (bits > 0x70000000u) y[i] = twos[bits >> 26] * (float)x[i];
  else ((volatile __half*)y)[i] = __float2half(twos[bits % 61] * (float)x[i]);
}

struct Fibonacci {
  __device__ unsigned operator()(i64 i) { return (unsigned)i * 2654435769u; }
};

struct Congruential {
  __device__ unsigned operator()(i64 i) {
    return ((unsigned)i * 1664525u + 1013904223u) * 22695477u + 1;
  }
};

struct Murmur {
  __device__ unsigned operator()(unsigned long long i) {
    i = (i ^ i >> 33) * 0xFF51AFD7ED558CCDull;
    return (i ^ i >> 33) * 0xC4CEB9FE1A85EC53ull >> 32;
  }
};

struct Philox {
  __device__ unsigned operator()(i64 i) {
    uint4 c = make_uint4((unsigned)i + 77, i >> 32, 0, 0);
    uint2 key = make_uint2(1234, 5678);
    if (c.x < 77) ++c.y;  // bigtensor: wraps
    for (int round = 0; round < 10; ++round, key.x += 0x9E3779B9, key.y += 0xBB67AE85) {
      c = make_uint4(__umulhi(0xCD9E8D57, c.z) ^ c.y ^ key.x, 0xCD9E8D57 * c.z,
                     __umulhi(0xD2511F53, c.x) ^ c.w ^ key.y, 0xD2511F53 * c.x);
    }
    return c.x;
  }
};

// Wraps only in big tensors, so nothing but the comment can tell that it is meant.
struct Declared {
  __device__ unsigned operator()(i64 i) { return (unsigned)i * 31u; }  // bigtensor: wraps
};

// Unsigned indices up to 2^32, taken apart by a magic-number division and by a constant one.
__global__ void unsigned_indices(const __half* x, __half* y, unsigned n, unsigned cols,
                                 unsigned magic, int shift) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  unsigned high = __umulhi(i, magic), row = (((i - high) >> 1) + high) >> shift;
  unsigned col = i - row * cols;
  y[i / 7 * 7 + i % 7] = 2 * (float)x[row * cols + col];
}
