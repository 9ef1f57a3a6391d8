// y = softmax(x + mask) over keys, in float32. A row that is all -inf gives NaN.
//
// x and y are (batch, heads, queries, keys), mask is (batch, 1, queries, keys), each at any
// alignment; y may be x. A block takes one tile of x, and the tile of the mask that goes with it.
// HELD needs rows that fit a team's registers. V1 and V2 differ only in how a block finds its tile.
#include "forward_direct.cuh"
#include "forward_rows.cuh"

// `place` is (tile in its band, group of heads, band and group of batches).
template <class Offset, bool HELD, class T, class Mask>
__device__ __forceinline__ void softmax_tile(const T* x, const Mask* mask, T* y, const Plan& plan,
                                             LongRows long_rows, uint3 place) {
    const Offset batches = plan.batches, heads = plan.heads;
    const Offset queries = plan.queries, keys = plan.keys;
    unsigned in_head = take_coordinate(place.z, plan.bands) * plan.band_tiles + place.x;
    if (in_head >= plan.head_tiles) return;  // the last band may be short
    const int piece = HELD ? 0 : take_coordinate(in_head, plan.pieces);
    const Offset batch = static_cast<Offset>(place.z) * plan.tile_batches;
    const Offset head = static_cast<Offset>(place.y) * plan.tile_heads;
    const Offset query = static_cast<Offset>(in_head) * plan.tile_queries;
    const Offset first = static_cast<Offset>(piece) * plan.tile_keys;

    const int cols = HELD ? plan.tile_keys : piece_length(keys, first, plan.tile_keys);
    const int mask_rows = piece_length(batches, batch, plan.tile_batches) *
                          piece_length(queries, query, plan.tile_queries);
    const int rows = mask_rows * piece_length(heads, head, plan.tile_heads);
    const Offset first_row = (batch * heads + head) * queries + query;
    const Offset offset = first_row * keys + first;
    const Offset mask_offset = (batch * queries + query) * keys + first;

    // Alignment is known only here, so the launch provides for a tile in any case.
    if (!HELD && plan.pieces == 1 && rows <= blockDim.y && suits_direct<T>(cols) &&
        rows_are_packed(cols, x, mask, y)) {
        const int row = threadIdx.y;
        if (row >= rows) return;
        const Mask* row_mask = mask + mask_offset + plan.mask_row(row) * cols;
        softmax_direct(x + offset + row * cols, row_mask, y + offset + row * cols, cols);
        return;
    }

    const Tile<T> scores(x + offset, rows * cols);
    const Tile<Mask> masks(mask + mask_offset, mask_rows * cols, scores.end_of_lines());
    load_tiles(scores, masks);
    if constexpr (HELD) {
        if (rows_are_packed(cols, x, mask)) {
            softmax_held<PACK_WIDTH<T>>(scores, masks, plan, rows);
        } else if (cols >= RUN_OF<T>) {
            softmax_held<RUN_OF<T>>(scores, masks, plan, rows);
        } else {
            softmax_held<1>(scores, masks, plan, rows);
        }
        scores.write_to(y + offset);
    } else {
        const LongRow long_row = long_rows.at(first_row, piece, plan.pieces);
        softmax_swept(scores, masks, y + offset, plan, rows, cols, long_row);
    }
}

// V1: the grid is 3-D and offsets are 32-bit, so x must have fewer than 2^31 elements, and heads
// and batch must fit grid axes y and z.
template <class T, class Mask, bool HELD>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    softmax_mask_v1(const T* x, const Mask* mask, T* y, Plan plan, Index* workspace, Stage stage) {
    const LongRows long_rows{workspace, HELD ? Stage{WHOLE} : stage};
    long_rows.for_blocks(
        [&](uint3 block) { softmax_tile<int, HELD>(x, mask, y, plan, long_rows, block); });
}

// V2: the grid is 1-D and offsets are 64-bit.
template <class T, class Mask, bool HELD>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    softmax_mask_v2(const T* x, const Mask* mask, T* y, Plan plan, Index* workspace, Stage stage) {
    const LongRows long_rows{workspace, HELD ? Stage{WHOLE} : stage};
    long_rows.for_blocks([&](uint3 block) {
        const unsigned tile = take_coordinate(block.x, plan.band_tiles);
        const unsigned head_group = take_coordinate(block.x, plan.head_groups);
        const uint3 place = make_uint3(tile, head_group, block.x);
        softmax_tile<Index, HELD>(x, mask, y, plan, long_rows, place);
    });
}
