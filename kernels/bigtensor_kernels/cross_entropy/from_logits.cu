// Cross entropy from logits (rows, vocab) at any alignment, in float32. Formulas: passes.cuh.
//
// Exactly one of row_losses (rows) and block_losses (blocks) is given. grad may be logits itself.
// SMOOTHED must be true exactly when smoothing is not zero.
#include "passes.cuh"

// Loss and, unless grad is null, gradient in one launch. One team per row; vocab fits an int.
// Dynamic shared memory holds stash_cols logits, a multiple of the pack width.
template <class T, bool SMOOTHED>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    cross_entropy_fused(const T* logits, T* grad, float* row_losses, float* block_losses,
                        int* bad_target, int stash_cols, const Index* targets, Index rows,
                        const float* weights, const float* weight_sum, const float* divisor,
                        Index vocab, Index ignore_index, float smoothing) {
    extern __shared__ uint4 stashed_packs[];
    const Stash stash{stashed_packs, stash_cols};
    const Options options{weights, weight_sum, divisor, vocab, ignore_index, smoothing};
    const Index row = team_in_grid();
    const bool exists = row < rows;
    const Index target = exists ? targets[row] : ignore_index;
    const Index offset = row * vocab;
    const int length = exists ? static_cast<int>(vocab) : 0;

    const Summary summary = summarise<SMOOTHED>(
        logits + offset, weights, options.counts(target) ? length : 0, stash);

    const bool has_loss = exists && lane() == 0;
    const float loss =
        has_loss ? row_loss(logits + offset, target, summary, options, bad_target) : 0.0f;
    record_loss(loss, has_loss, row_losses, block_losses, options);

    if (!grad) return;
    __syncthreads();  // in place, the target's logit must be read before it is overwritten
    write_gradient<SMOOTHED>(logits + offset, grad + offset, 0, length, target, summary.exps,
                             options, stash);
}

// Long rows, step 1: summaries (3, rows, pieces) gets each piece's peak, total and sum(w z).
// One team per piece.
template <class T, bool SMOOTHED>
__global__ void __launch_bounds__(BLOCK_THREADS)
    cross_entropy_split_summarise(const T* logits, const float* weights, float* summaries,
                                  Index rows, Index vocab, Index pieces, int piece_cols) {
    const Piece piece = team_piece(rows, vocab, pieces, piece_cols);
    const Index offset = piece.row * vocab + piece.first;
    const Summary summary = summarise<SMOOTHED>(
        logits + offset, weights ? weights + piece.first : nullptr, piece.length, Stash{});
    if (piece.exists && lane() == 0) {
        float* slot = summaries + team_in_grid();
        slot[0] = summary.exps.peak;
        slot[rows * pieces] = summary.exps.total;
        slot[2 * rows * pieces] = summary.weighted_logits;
    }
}

// Long rows, step 2: the losses, and row_sums (rows, 2) with each row's peak and total.
// One team per row.
template <class T>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    cross_entropy_split_loss(const T* logits, const float* summaries, float* row_sums,
                             float* row_losses, float* block_losses, int* bad_target, Index pieces,
                             const Index* targets, Index rows, const float* weights,
                             const float* weight_sum, const float* divisor, Index vocab,
                             Index ignore_index, float smoothing) {
    const Options options{weights, weight_sum, divisor, vocab, ignore_index, smoothing};
    const Index row = team_in_grid();
    const Index count = row < rows ? pieces : 0;
    const float* peaks = summaries + row * pieces;
    const Summary summary{team_merge_partials(peaks, peaks + rows * pieces, count),
                          team_reduce_partials<Sum>(peaks + 2 * rows * pieces, count)};

    const bool has_loss = row < rows && lane() == 0;
    float loss = 0.0f;
    if (has_loss) {
        row_sums[2 * row] = summary.exps.peak;
        row_sums[2 * row + 1] = summary.exps.total;
        loss = row_loss(logits + row * vocab, targets[row], summary, options, bad_target);
    }
    record_loss(loss, has_loss, row_losses, block_losses, options);
}

// Long rows, step 3: the gradient. One team per piece.
template <class T, bool SMOOTHED>
__global__ void __launch_bounds__(BLOCK_THREADS)
    cross_entropy_split_gradient(const T* logits, T* grad, const float* row_sums, Index pieces,
                                 int piece_cols, const Index* targets, Index rows,
                                 const float* weights, const float* weight_sum,
                                 const float* divisor, Index vocab, Index ignore_index,
                                 float smoothing) {
    const Options options{weights, weight_sum, divisor, vocab, ignore_index, smoothing};
    const Piece piece = team_piece(rows, vocab, pieces, piece_cols);
    if (!piece.exists) return;
    const Index offset = piece.row * vocab + piece.first;
    const ExpSum exps{row_sums[2 * piece.row], row_sums[2 * piece.row + 1]};
    write_gradient<SMOOTHED>(logits + offset, grad + offset, piece.first, piece.length,
                             targets[piece.row], exps, options, Stash{});
}

// The divisor of a mean, in parts: partials[block] sums w[t] over the rows that count among the
// block's block_rows. Each block is one team.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    cross_entropy_weigh_targets(const Index* targets, const float* weights, float* partials,
                                Index rows, Index vocab, Index ignore_index, int block_rows) {
    const Options options{weights, nullptr, nullptr, vocab, ignore_index, 0.0f};
    const Index first = team_in_grid() * block_rows;
    const int length = piece_length(rows, first, block_rows);
    float total = 0.0f;
#pragma unroll 1
    for (int i = lane(); i < length; i += lanes()) {
        const Index target = targets[first + i];
        if (options.counts(target)) total += options.weight(target);
    }
    total = team_reduce<Sum>(total);
    if (lane() == 0) partials[blockIdx.x] = total;
}
