// out = activation(w @ x + bias) in three launches, the baseline that fusing is measured against.
//
// w is (outputs, inputs); bias may be null; pointers may have any alignment. Products are float32.
// Atomics add a whole row of them one after another, in no fixed order, so dots (outputs) is
// float64.
#include "activation.cuh"

// dots = 0. One thread per output: teams have one lane.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    fully_connected_zero(double* dots, Index outputs) {
    if (team_in_grid() < outputs) dots[team_in_grid()] = 0.0;
}

// dots[row] += w[row, col] * x[col]. One thread per weight, and a block is a tile of blockDim.x
// rows by blockDim.y columns. Rows vary fastest, so that neighbours add to different addresses.
template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    fully_connected_multiply_add(const T* w, const T* x, double* dots, Index outputs, Index inputs,
                                 Index row_tiles) {
    const Index col_tile = blockIdx.x / row_tiles;
    const Index row = (blockIdx.x - col_tile * row_tiles) * blockDim.x + threadIdx.x;
    const Index col = col_tile * blockDim.y + threadIdx.y;
    if (row >= outputs || col >= inputs) return;
    const Index offset = row * inputs + col;
    atomicAdd(dots + row, static_cast<double>(to_float(w[offset]) * to_float(x[col])));
}

// out = activation(dots + bias). One thread per output: teams have one lane.
template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    fully_connected_activate(const double* dots, const T* bias, T* out, Index outputs,
                             int activation) {
    const Index row = team_in_grid();
    if (row < outputs) out[row] = finish(static_cast<float>(dots[row]), bias, row, activation);
}
