// What nvcc makes visible in every .cu file and NVRTC does not.
#pragma once
#include "float.h"
#include "limits.h"
#include "math.h"
#include "stdint.h"
#include <cuda_bf16.h>
#include <cuda_fp16.h>
typedef unsigned int uint;
