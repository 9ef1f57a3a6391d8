// y = softmax(x + mask) over keys, in float32. A row that is all -inf gives NaN.
//
// x and y are (batch, heads, queries, keys), mask is (batch, 1, queries, keys); y may be x. A team
// holds one piece of a row in registers, PACKS packs of N elements per lane. N > 1 needs every row
// of every tensor to be 16-byte aligned. V1 and V2 differ only in how a team finds its piece.
//
// A row that is one piece takes one launch, with both workspaces null. Longer rows take three:
//   1. with piece_sums (2, rows, pieces), to record each piece's peak and total;
//   2. softmax_mask_merge, to make row_sums (rows, 2) from them;
//   3. with row_sums, to write y.
#include "../_common/exp_sums.cuh"
#include "../_common/packs.cuh"

template <class Offset>
struct Place {
    Offset slot;  // in the workspace: the piece's number in step 1, the row's in step 3
    Offset offset;
    Offset mask_offset;
    int length;  // zero for a spare team
};

template <int N, int PACKS, class T, class Mask, class Offset>
__device__ __forceinline__ void softmax_piece(const T* x, const Mask* mask, T* y, float* piece_sums,
                                              const float* row_sums, Index rows, Offset pieces,
                                              Place<Offset> place) {
    x += place.offset;
    y += place.offset;
    mask += place.mask_offset;
    const auto column = [](int pack) { return (pack * lanes() + lane()) * N; };

    // A pack past the end is the piece's first pack again, which cannot change the peak and is left
    // out of the total. With no branch around the loads, they are all in flight at once.
    float z[PACKS][N];
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        const int col = column(p) < place.length ? column(p) : 0;
        const auto scores = load_aligned<N>(x + col);
        const auto masks = load_aligned<N>(mask + col);
#pragma unroll
        for (int i = 0; i < N; ++i) z[p][i] = scores[i] + masks[i];
    }

    float peak = -infinity();
    if (row_sums) {
        peak = row_sums[2 * static_cast<Index>(place.slot)];
    } else {
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
#pragma unroll
            for (int i = 0; i < N; ++i) peak = fmaxf(peak, z[p][i]);
        }
        peak = team_reduce<Peak>(peak);
    }

    const float shift = shift_for(peak);
    float total = 0.0f;
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
#pragma unroll
        for (int i = 0; i < N; ++i) z[p][i] = exp_flushing(z[p][i] - shift);
        float pack_total = z[p][0];
#pragma unroll
        for (int i = 1; i < N; ++i) pack_total += z[p][i];
        total += column(p) < place.length ? pack_total : 0.0f;
    }
    total = row_sums ? row_sums[2 * static_cast<Index>(place.slot) + 1] : team_reduce<Sum>(total);

    if (piece_sums) {
        if (place.length > 0 && lane() == 0) {
            piece_sums[place.slot] = peak;
            piece_sums[rows * pieces + place.slot] = total;
        }
        return;
    }

    // In place, a spare team may read a row that its owner is overwriting, but it stores nothing.
    const float scale = __fdividef(1.0f, total);
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
#pragma unroll
        for (int i = 0; i < N; ++i) z[p][i] *= scale;
        if (column(p) < place.length) store_aligned(y + column(p), z[p]);
    }
}

// V1: the grid is (query tiles * pieces, heads, batch) and offsets are 32-bit, so x must have
// fewer than 2^31 elements, and heads and batch must fit grid axes y and z.
template <class T, class Mask, int N, int PACKS>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    softmax_mask_v1(const T* x, const Mask* mask, T* y, float* piece_sums, const float* row_sums,
                    Index rows, int queries, int keys, int pieces) {
    const int heads = gridDim.y;
    const int head = blockIdx.y;
    const int batch = blockIdx.z;
    const int tile = pieces == 1 ? blockIdx.x : blockIdx.x / pieces;
    const int piece = blockIdx.x - tile * pieces;
    // The tile size is a power of two, so even the last tile ends at or before 2^31 - 1.
    const int dealt_query = tile * blockDim.y + threadIdx.y;
    const int query = min(dealt_query, queries - 1);

    const int piece_keys = lanes() * PACKS * N;
    const int first = piece * piece_keys;
    const int row = (batch * heads + head) * queries + query;
    const int offset = row * keys + first;
    const int mask_offset = (batch * queries + query) * keys + first;
    const int length = dealt_query < queries ? piece_length(keys, first, piece_keys) : 0;
    const int slot = piece_sums ? row * pieces + piece : row;
    softmax_piece<N, PACKS>(x, mask, y, piece_sums, row_sums, rows, pieces,
                            Place<int>{slot, offset, mask_offset, length});
}

// Splits the fastest-varying coordinate, which runs over `extent`, off a flat index.
__device__ __forceinline__ Index take_coordinate(Index& flat, Index extent) {
    if (extent == 1) return 0;
    const Index rest = flat / extent;
    const Index coordinate = flat - rest * extent;
    flat = rest;
    return coordinate;
}

// V2: the grid is 1-D and offsets are 64-bit. Teams are dealt, fastest first, over the
// 2^tile_bits queries of a tile, heads, pieces, tiles and batch. The heads that share a mask row
// therefore run together, and it is fetched from memory once.
template <class T, class Mask, int N, int PACKS>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    softmax_mask_v2(const T* x, const Mask* mask, T* y, float* piece_sums, const float* row_sums,
                    Index rows, Index batches, Index heads, Index queries, Index keys, Index pieces,
                    int tile_bits) {
    Index flat = team_in_grid() >> tile_bits;
    const Index query_in_tile = team_in_grid() - (flat << tile_bits);
    const Index head = take_coordinate(flat, heads);
    const Index piece = take_coordinate(flat, pieces);
    const Index tile = take_coordinate(flat, ((queries - 1) >> tile_bits) + 1);
    const Index dealt_query = (tile << tile_bits) + query_in_tile;
    const bool exists = flat < batches && dealt_query < queries;
    const Index batch = min(flat, batches - 1);
    const Index query = min(dealt_query, queries - 1);

    const int piece_keys = lanes() * PACKS * N;
    const Index first = piece * piece_keys;
    const Index row = (batch * heads + head) * queries + query;
    const Index offset = row * keys + first;
    const Index mask_offset = (batch * queries + query) * keys + first;
    const int length = exists ? piece_length(keys, first, piece_keys) : 0;
    const Index slot = piece_sums ? row * pieces + piece : row;
    softmax_piece<N, PACKS>(x, mask, y, piece_sums, row_sums, rows, pieces,
                            Place<Index>{slot, offset, mask_offset, length});
}

// row_sums[row] = (peak, total) of the whole row, from those of its pieces. One team per row.
extern "C" __global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    softmax_mask_merge(const float* piece_sums, float* row_sums, Index rows, Index pieces) {
    const Index row = team_in_grid();
    const float* peaks = piece_sums + row * pieces;
    const ExpSum sum = team_merge_partials(peaks, peaks + rows * pieces, row < rows ? pieces : 0);
    if (row < rows && lane() == 0) {
        row_sums[2 * row] = sum.peak;
        row_sums[2 * row + 1] = sum.total;
    }
}
