// How teams take the rows of a tile from shared memory: in packs where those are 16-byte aligned,
// and otherwise element by element.
#pragma once

#include "tiles.cuh"

// Whether all rows of `cols` elements that start at these addresses can be read in packs.
template <class T, class... Others>
__device__ __forceinline__ bool rows_are_packed(int cols, const T* first, const Others*... others) {
    return (cols % PACK_WIDTH<T> | bytes_past(first, PACK_BYTES) |
            (bytes_past(others, PACK_BYTES) | ... | 0)) == 0;
}

// A run of N elements is 16-byte aligned if it is as long as a pack, and otherwise lies anywhere.
template <class T, int N>
constexpr bool IS_PACKED = N == PACK_WIDTH<T>;

template <int N>
struct Run {
    float values[N];

    __device__ float operator[](int i) const { return values[i]; }
};

template <int N>
__device__ __forceinline__ Run<N> operator+(Run<N> sum, const Run<N>& other) {
#pragma unroll
    for (int i = 0; i < N; ++i) sum.values[i] += other[i];
    return sum;
}

template <class T, int N>
__device__ __forceinline__ Run<N> widened(const Pack<T, N>& pack) {
    Run<N> run;
#pragma unroll
    for (int i = 0; i < N; ++i) run.values[i] = pack[i];
    return run;
}

template <int N, class T>
__device__ __forceinline__ Pack<T, N> read_chunks(const T* items) {
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < N / PACK_WIDTH<T>; ++i) {
        pack.set_chunk(i, reinterpret_cast<const uint4*>(items)[i]);
    }
    return pack;
}

template <int N, bool PACKED, class T>
__device__ __forceinline__ Run<N> read_tile(const T* items) {
    if constexpr (PACKED) {
        return widened(read_chunks<N>(items));
    } else {
        Run<N> run;
#pragma unroll
        for (int i = 0; i < N; ++i) run.values[i] = to_float(items[i]);
        return run;
    }
}

template <int N, class T>
__device__ __forceinline__ Run<N> read_tile(const T* items) {
    return read_tile<N, IS_PACKED<T, N>>(items);
}

// Whole packs that lie `skew` bytes past a 16-byte boundary, cut from the chunks around them.
template <int N, class T>
__device__ __forceinline__ Run<N> read_skewed(const T* items, int skew) {
    if (skew == 0) return read_tile<N, true>(items);
    constexpr int WORDS = Pack<T, N>::WORDS;
    auto chunks = read_chunks<N + PACK_WIDTH<T>>(items - skew / sizeof(T));
    unsigned* words = chunks.words;
    const auto either = [](bool first, unsigned a, unsigned b) { return first ? a : b; };
#pragma unroll
    for (int i = 0; i < WORDS + 2; ++i) words[i] = either(skew & 8, words[i + 2], words[i]);
#pragma unroll
    for (int i = 0; i < WORDS + 1; ++i) words[i] = either(skew & 4, words[i + 1], words[i]);
    Pack<T, N> pack;
#pragma unroll
    for (int i = 0; i < WORDS; ++i) {
        pack.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skew);
        if constexpr (sizeof(T) == 4) pack.words[i] = words[i];
    }
    return widened(pack);
}

template <int N, class T>
__device__ __forceinline__ void write_tile(T* items, const Run<N>& run) {
    if constexpr (IS_PACKED<T, N>) {
        *reinterpret_cast<uint4*>(items) = rounded_chunk<T>(run.values);
    } else {
#pragma unroll
        for (int i = 0; i < N; ++i) items[i] = from_float<T>(run[i]);
    }
}

// Calls use(row, true) in some team for each row in [0, rows). Whole warps take each turn, so `use`
// may reduce over its team: a spare team gets use(rows - 1, false), beside that row's owner.
template <class Use>
__device__ __forceinline__ void for_rows(int rows, Use use) {
#pragma unroll 1
    for (int row = threadIdx.y; __any_sync(0xffffffffu, row < rows); row += blockDim.y) {
        use(min(row, rows - 1), row < rows);
    }
}

// Deals the runs of N columns in [0, length) to the lanes, and calls use(col) for each.
template <int N, class Use>
__device__ __forceinline__ void for_columns(int length, Use use) {
    for_strides<N == 1 ? 4 : 1>(lane() * N, length, lanes() * N, use);
}
