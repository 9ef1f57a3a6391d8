#include "../_common/sweep.cuh"
#include "targets.cuh"

// losses[row] = -log(probs[row, targets[row]]), or NaN if the target is out of range.
// probs is (rows, vocab). One thread per row: teams have one lane.
template <class T>
__global__ void __launch_bounds__(BLOCK_THREADS)
    cross_entropy_probs_forward(const T* probs, const Index* targets, float* losses,
                                int* bad_target, Index rows, Index vocab) {
    const Index row = team_in_grid();
    if (row >= rows) return;
    const Index target = targets[row];
    if (!in_vocab(target, vocab)) {
        report_bad_target(bad_target);
        losses[row] = not_a_number();
        return;
    }
    const Index offset = row * vocab + target;
    losses[row] = -logf(to_float(probs[offset]));
}

template <class T, int N>
struct Operands {
    Pack<T, N> dlogits;
    Pack<T, N> probs;
};

// dlogits += (probs - onehot(targets)) * dlosses[row], in float32, rounded once.
//
// probs and dlogits are (rows, vocab), each at any alignment. One team per piece of a row, each
// lane with IN_FLIGHT packs of both outstanding. A row whose target is out of range is left as it
// was.
template <class T, int THREADS, int IN_FLIGHT>
__global__ void __launch_bounds__(THREADS)
    cross_entropy_probs_backward(const T* probs, const Index* targets, const float* dlosses,
                                 T* dlogits, int* bad_target, Index rows, Index vocab, Index pieces,
                                 int piece_cols) {
    const Piece piece = team_piece(rows, vocab, pieces, piece_cols);
    if (!piece.exists) return;
    const Index target = targets[piece.row];
    if (!in_vocab(target, vocab)) {
        if (lane() == 0) report_bad_target(bad_target);
        return;
    }
    const int target_col = column_in_piece(target, piece.first, piece.length);
    const float dloss = dlosses[piece.row];
    const Index offset = piece.row * vocab + piece.first;
    probs += offset;
    dlogits += offset;

    sweep<IN_FLIGHT>(
        dlogits, piece.length,
        [&](auto width, int col) {
            constexpr int N = decltype(width)::value;
            return Operands<T, N>{load_aligned<N>(dlogits + col), load_anywhere<N>(probs + col)};
        },
        [&](auto width, int col, const auto& operands) {
            constexpr int N = decltype(width)::value;
            float sums[N];
#pragma unroll
            for (int i = 0; i < N; ++i) {
                const float onehot = col + i == target_col ? 1.0f : 0.0f;
                sums[i] = operands.dlogits[i] + (operands.probs[i] - onehot) * dloss;
            }
            store_aligned(dlogits + col, sums);
        });
}
