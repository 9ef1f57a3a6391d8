#include "accumulate.cuh"

// out[row, piece] = Op over that piece of x[row, :], or Op's identity if the piece is empty.
//
// x is (rows, cols) at any alignment; out is (rows, pieces). One team per piece, each lane with
// IN_FLIGHT 16-byte loads outstanding. Accumulates in float32, in an order fixed by the shape and
// alignment.
template <class In, class Out, class Op, int THREADS, int IN_FLIGHT>
__global__ void __launch_bounds__(THREADS)
    reduce_vectorised(const In* x, Out* out, Index rows, Index cols, Index pieces, int piece_cols) {
    const Piece piece = team_piece(rows, cols, pieces, piece_cols);
    const Index offset = piece.row * cols + piece.first;

    const float result = team_reduce<Op>(lane_reduce<Op, IN_FLIGHT>(x + offset, piece.length));
    if (piece.exists && lane() == 0) out[team_in_grid()] = from_float<Out>(result);
}
