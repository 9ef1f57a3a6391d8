// Cross entropy from logits (rows, vocab) at any alignment, in float32: the loss and, unless grad
// is null, the gradient. Formulas: formulas.cuh.
//
// grad may be logits itself. Exactly one of row_losses (rows, pieces) and block_losses (blocks) is
// given, and takes parts that add up to the losses. A block takes one tile.
#include "held_rows.cuh"
#include "swept_rows.cuh"

// Blocks that share a row spend long with no load in flight, so each has L2 fetch a later one's
// piece meanwhile.
template <class T>
__device__ __forceinline__ void prefetch_piece(const T* logits, unsigned number, const Cut& cut,
                                               const Index* targets, Index ignore_index) {
    const TilePlace place(number, cut);
    if (place.first_row >= cut.rows || targets[place.first_row] == ignore_index) return;
    const T* piece = logits + place.first_row * cut.cols + place.first_col;
    constexpr int LINE = CACHE_LINE_BYTES / sizeof(T);
    for_strides<1>(thread_in_block() * LINE, place.cols, threads_in_block() * LINE, [&](int col) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(piece + col)));
    });
}

// For rows of any length. `pieces_ahead` is zero unless they are cut.
template <class T>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    cross_entropy_swept(const T* logits, T* grad, float* row_losses, float* block_losses,
                        int* bad_target, Cut cut, const Index* targets, const float* weights,
                        const float* weight_sum, const float* divisor, Index ignore_index,
                        float smoothing, unsigned pieces_ahead, Index* workspace, Stage stage) {
    const LongRows long_rows{workspace, stage};
    long_rows.for_blocks([&](uint3 block) {
        const TilePlace place(block.x, cut);
        const int rows = place.rows, cols = place.cols;
        const Index offset = place.first_row * cut.cols + place.first_col;
        const Index* own_targets = targets + place.first_row;

        // A row on its own is not read unless it counts. With no gradient to write, only the
        // target's piece needs to hear from the others.
        LongRow long_row = long_rows.at(place.first_row, place.piece, cut.pieces);
        bool is_read = true;
        if (rows == 1) {
            is_read = counts(*own_targets, cut.cols, ignore_index);
            if (!is_read) {
                long_row.step = WHOLE;
                if (stage.step == PUBLISH) return;
            } else if (!grad && column_in_piece(*own_targets, place.first_col, cols) < 0) {
                long_row.step = PUBLISH;
                if (stage.step == FINISH) return;
            }
        }

        const Tile<T> tile(logits + offset, rows * cols);
        const Tile<Index> tile_targets(own_targets, rows, tile.end_of_lines());
        if (is_read) tile.start_packs();
        tile_targets.start_packs();
        const Options options(weights, weight_sum, divisor, cut.cols, ignore_index, smoothing);
        if (pieces_ahead) {
            prefetch_piece(logits, block.x + pieces_ahead, cut, targets, ignore_index);
        }
        finish_tiles(tile, tile_targets);

        float loss = 0.0f;
        for_rows(rows, [&](int row, bool exists) {
            const Index target = exists ? *tile_targets.at(row) : ignore_index;
            T* row_grad = grad ? grad + offset + row * cols : nullptr;
            const float part =
                swept_piece(tile.at(row * cols), row_grad, place.first_col, exists ? cols : 0,
                            target, long_row, bad_target, options);
            if (!exists || lane() != 0) return;
            if (row_losses) row_losses[(place.first_row + row) * cut.pieces + place.piece] = part;
            loss += part;
        });
        if (block_losses) record_block_loss(loss, block_losses + block.x, options);
    });
}

// For rows that fit a team's registers, and are not empty.
template <class T>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    cross_entropy_held(const T* logits, T* grad, float* row_losses, float* block_losses,
                       int* bad_target, Cut cut, const Index* targets, const float* weights,
                       const float* weight_sum, const float* divisor, Index ignore_index,
                       float smoothing) {
    const int vocab = cut.tile_cols;
    const Index first_row = static_cast<Index>(blockIdx.x) * cut.tile_rows;
    const int rows = piece_length(cut.rows, first_row, cut.tile_rows);
    const Index offset = first_row * vocab;

    const Tile<T> tile(logits + offset, rows * vocab);
    const Tile<Index> tile_targets(targets + first_row, rows, tile.end_of_lines());
    tile.start_packs();
    tile_targets.start_packs();
    const Options options(weights, weight_sum, divisor, unsigned(vocab), ignore_index, smoothing);
    finish_tiles(tile, tile_targets);

    const Index* own = tile_targets.at(0);
    if (row_losses) row_losses += first_row;
    float loss;
    if (rows_are_packed(vocab, logits)) {
        loss = held_rows<PACK_WIDTH<T>>(tile, own, rows, grad, row_losses, bad_target, options);
    } else if (vocab >= RUN_OF<T>) {
        loss = held_rows<RUN_OF<T>>(tile, own, rows, grad, row_losses, bad_target, options);
    } else {
        loss = held_rows<1>(tile, own, rows, grad, row_losses, bad_target, options);
    }
    if (grad) tile.write_to(grad + offset);
    if (block_losses) record_block_loss(loss, block_losses + blockIdx.x, options);
}

// The divisor of a mean, in parts: partials[block] sums w[t] over the rows that count among the
// block's block_rows. Each block is one team.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    cross_entropy_weigh_targets(const Index* targets, const float* weights, float* partials,
                                int* bad_target, Index rows, Index vocab, Index ignore_index,
                                int block_rows) {
    constexpr int IN_FLIGHT = 8;
    const Index first = team_in_grid() * block_rows;
    const int length = piece_length(rows, first, block_rows);
    float total = 0.0f;
    bool has_bad_target = false;
#pragma unroll 1
    for (int i = lane(); i < length; i += IN_FLIGHT * lanes()) {
        Index loaded[IN_FLIGHT];
#pragma unroll
        for (int turn = 0; turn < IN_FLIGHT; ++turn) {
            const int row = i + turn * lanes();
            loaded[turn] = row < length ? targets[first + row] : ignore_index;
        }
#pragma unroll
        for (const Index target : loaded) {
            if (counts(target, vocab, ignore_index)) total += weights ? weights[target] : 1.0f;
            has_bad_target |= target != ignore_index && !in_vocab(target, vocab);
        }
    }
    if (has_bad_target) report_bad_target(bad_target);
    total = team_reduce<Sum>(total);
    if (lane() == 0) partials[blockIdx.x] = total;
}
