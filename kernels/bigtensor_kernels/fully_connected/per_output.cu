// out = activation(w @ x + bias), with each output given to one thread or one block.
//
// w is (outputs, inputs); bias may be null; pointers may have any alignment. Products are float32.
// A thread may add up billions of them one after another, so it does that in float64.
#include "../_common/tree.cuh"
#include "activation.cuh"

// The part of w[row, :] @ x in columns first, first + step, ...
template <class T>
__device__ __forceinline__ float strided_dot(const T* w, const T* x, Index row, Index inputs,
                                             int first, int step) {
    const Index offset = row * inputs;
    double dot = 0.0;
#pragma unroll 4
    for (Index col = first; col < inputs; col += step) {
        dot += to_float(w[offset + col]) * to_float(x[col]);
    }
    return static_cast<float>(dot);
}

// Teams have one lane, whose accumulator stays in a register.
template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    fully_connected_thread_per_output(const T* w, const T* x, const T* bias, T* out, Index outputs,
                                      Index inputs, int activation) {
    const Index row = team_in_grid();
    if (row >= outputs) return;
    out[row] = finish(strided_dot(w, x, row, inputs, 0, 1), bias, row, activation);
}

// The block is 1-D, with any number of threads up to BLOCK_THREADS. The grid strides over outputs.
template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    fully_connected_block_per_output(const T* w, const T* x, const T* bias, T* out, Index outputs,
                                     Index inputs, int activation) {
#pragma unroll 1
    for (Index row = blockIdx.x; row < outputs; row += gridDim.x) {
        const float dot = tree_reduce<Sum>(strided_dot(w, x, row, inputs, lane(), lanes()));
        if (lane() == 0) out[row] = finish(dot, bias, row, activation);
    }
}
