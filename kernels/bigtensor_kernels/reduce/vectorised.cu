#include "../_common/sweep.cuh"

// out[row, piece] = Op over that piece of x[row, :], or Op's identity if the piece is empty.
//
// x is (rows, cols) at any alignment; out is (rows, pieces). One team per piece. Accumulates in
// float32, in an order fixed by the shape and alignment.
template <class In, class Out, class Op>
__global__ void __launch_bounds__(BLOCK_THREADS)
    reduce_vectorised(const In* x, Out* out, Index rows, Index cols, Index pieces, int piece_cols) {
    const Piece piece = team_piece(rows, cols, pieces, piece_cols);
    const Index offset = piece.row * cols + piece.first;
    const In* source = x + offset;

    float result = Op::identity();
    sweep<4>(
        source, piece.length,
        [&](auto width, int col) {
            return load_aligned<decltype(width)::value, Reuse::once>(source + col);
        },
        [&](auto width, int, auto pack) {
            float combined = pack[0];
#pragma unroll
            for (int i = 1; i < decltype(width)::value; ++i) {
                combined = Op::combine(combined, pack[i]);
            }
            result = Op::combine(result, combined);
        });

    result = team_reduce<Op>(result);
    if (piece.exists && lane() == 0) out[team_in_grid()] = from_float<Out>(result);
}
