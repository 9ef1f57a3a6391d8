// Each kernel holds an index in an Index, and is right if that has 64 bits.
typedef long long Size;

// The compiler casts to unsigned with a mask, into which it folds the element's size.
template <class Index, class T>
__global__ void as_offset(const T* x, T* y, Size n) {
  const Size i = blockIdx.x * (Size)blockDim.x + threadIdx.x;
  if (i >= n) return;
  const Index narrowed = i;
  y[i] = x[narrowed];
}

template <class Index>
__global__ void as_stored_value(Size* y, Size n) {
  const Size i = blockIdx.x * (Size)blockDim.x + threadIdx.x;
  const Index narrowed = i;
  if (i < n) y[i] = narrowed;
}

template <class Index>
__global__ void as_divisor(const float* x, float* y, int rows, int cols) {
  const Size i = blockIdx.x * (Size)blockDim.x + threadIdx.x;
  const Index narrowed = (Index)rows * cols;
  if (i < (Size)rows * cols) y[i] = x[i] / narrowed;
}

// Only the rows that are left out take the narrow path.
template <class Index>
__global__ void in_a_rare_branch(const float* x, const int* target, float* y, int cols) {
  if (target[blockIdx.x] < 0) {
    const Index narrowed = (Index)blockIdx.x * cols;
    y[narrowed + threadIdx.x] = 0;
  } else {
    y[blockIdx.x * (Size)cols + threadIdx.x] = x[blockIdx.x * (Size)cols + threadIdx.x];
  }
}

// Wraps on purpose, and only at sizes that no small twin has.
__global__ void wrapping_data(const int* x, int* y, Size n) {
  const Size i = blockIdx.x * (Size)blockDim.x + threadIdx.x;
  if (i < n) y[i] = (unsigned)x[i] << (n >> 31 ? 30 : 0);
}

template <class Index>
__global__ void swizzled(const float* x, float* y, Size n) {
  const Index narrowed = blockIdx.x * (Index)256 + threadIdx.x;
  if ((narrowed ^ 1) < n) y[narrowed ^ 1] = x[narrowed ^ 1];
}

// Right while the index fits: the load that widens it again must not alarm before.
template <class Index>
__global__ void through_shared(const float* x, float* y, Size n) {
  __shared__ Index narrowed;
  if (threadIdx.x == 0) narrowed = blockIdx.x * (Size)256;
  __syncthreads();
  const Size i = (Size)narrowed + threadIdx.x;
  if (i < n) y[i] = x[i];
}

// Always right: an index is cut into two words, and joined by adding or through memory.
template <bool THROUGH_MEMORY>
__global__ void in_two_words(const float* x, float* y, Size n) {
  __shared__ uint2 pairs[256];
  const Size own = blockIdx.x * (Size)256 + threadIdx.x;
  const unsigned low = own, high = own >> 32;
  Size i = ((Size)__shfl_xor_sync(~0u, high, 1) << 32) + __shfl_xor_sync(~0u, low, 1);
  if (THROUGH_MEMORY) {
    pairs[threadIdx.x] = {low, high};
    __syncthreads();
    i = reinterpret_cast<Size*>(pairs)[threadIdx.x ^ 1];
  }
  if (i < n) y[i] = x[i];
}

__global__ void checksum(const unsigned* x, unsigned* y, Size n) {
  const Size i = blockIdx.x * (Size)256 + threadIdx.x;
  if (i < n) y[i] = x[i] + (unsigned)i;
}
