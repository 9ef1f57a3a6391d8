// The forward pass on an aligned row of some kilobytes, which goes straight from global memory to a
// team's registers. That spares it the trip through shared memory, and a second exponential.
#pragma once

#include "../_common/exp_sums.cuh"
#include "../_common/tile_rows.cuh"

// What a lane holds as float32 must fit the 64 registers that the largest block allows.
constexpr int DIRECT_PACKS = 4;

// Whether each lane of whole warps gets at least one pack of a row, and no more than it can hold.
template <class T>
__device__ __forceinline__ bool suits_direct(int cols) {
    const int step = lanes() * PACK_WIDTH<T>;
    return lanes() >= WARP_THREADS && cols >= step && cols <= DIRECT_PACKS * step;
}

template <class T, class Mask>
__device__ __forceinline__ void softmax_direct(const T* x, const Mask* mask, T* y, int cols) {
    constexpr int N = PACK_WIDTH<T>;
    const auto column = [](int pack) { return (pack * lanes() + lane()) * N; };

    // In place of a pack past the end, a lane takes its first again. That cannot change the peak,
    // and with no branch around the loads they are all in flight at once.
    Run<N> z[DIRECT_PACKS];
    float peak = -infinity();
#pragma unroll
    for (int pack = 0; pack < DIRECT_PACKS; ++pack) {
        const int col = column(pack) < cols ? column(pack) : column(0);
        z[pack] = widened(load_aligned<N>(x + col)) + widened(load_aligned<N>(mask + col));
#pragma unroll
        for (const float value : z[pack].values) peak = fmaxf(peak, value);
    }
    peak = team_reduce<Peak>(peak);

    const float shift = shift_for(peak);
    float total = 0.0f;
#pragma unroll
    for (int pack = 0; pack < DIRECT_PACKS; ++pack) {
        float pack_total = 0.0f;
#pragma unroll
        for (float& value : z[pack].values) pack_total += value = exp_flushing(value - shift);
        total += column(pack) < cols ? pack_total : 0.0f;
    }

    const float scale = ExpSum{peak, team_reduce<Sum>(total)}.inverse_total();
#pragma unroll
    for (int pack = 0; pack < DIRECT_PACKS; ++pack) {
#pragma unroll
        for (float& value : z[pack].values) value *= scale;
        if (column(pack) < cols) store_aligned(y + column(pack), z[pack].values);
    }
}
