// A lane's share of a reduction, from 16-byte loads.
#pragma once

#include "../_common/sweep.cuh"

template <class Op, class T, int N>
__device__ __forceinline__ float pack_reduce(const Pack<T, N>& pack) {
    float combined = pack[0];
#pragma unroll
    for (int i = 1; i < N; ++i) combined = Op::combine(combined, pack[i]);
    return combined;
}

// Op over the elements of source[0, length) that a sweep deals to this lane.
template <class Op, int IN_FLIGHT, class T>
__device__ __forceinline__ float lane_reduce(const T* source, int length) {
    float result = Op::identity();
    sweep<IN_FLIGHT>(
        source, length,
        [&](auto width, int col) {
            return load_aligned<decltype(width)::value, Evict::first>(source + col);
        },
        [&](auto, int, auto pack) { result = Op::combine(result, pack_reduce<Op>(pack)); });
    return result;
}
