// Kernels include the driver's header out of habit, and NVRTC cannot read the real one.
#pragma once
#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)
