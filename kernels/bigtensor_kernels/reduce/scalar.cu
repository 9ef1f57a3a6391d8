// The reductions that load one element at a time.
//
// out[row, piece] = Op over that piece of x[row, :], or Op's identity if the piece is empty.
// x is (rows, cols) at any alignment; out is (rows, pieces). One team per piece. Accumulates in
// float32, in an order fixed by the shape.
#include "../_common/packs.cuh"
#include "../_common/tree.cuh"

// Op over every lanes()-th element of source[0, length), loading ITEMS of them before using any.
template <class Op, int ITEMS, class T>
__device__ __forceinline__ float strided_reduce(const T* source, int length) {
    float result = Op::identity();
#pragma unroll 1
    for (int first = lane(); first < length; first += ITEMS * lanes()) {
        // A column past the end reads the first again, so that no branch comes between the loads.
        T items[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const int col = first + i * lanes();
            items[i] = source[col < length ? col : first];
        }
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            if (first + i * lanes() < length) result = Op::combine(result, to_float(items[i]));
        }
    }
    return result;
}

// Lanes are combined by a halving tree in shared memory, with a barrier at each level.
template <class In, class Out, class Op>
__global__ void __launch_bounds__(BLOCK_THREADS)
    reduce_shared_tree(const In* x, Out* out, Index rows, Index cols, Index pieces,
                       int piece_cols) {
    const Piece piece = team_piece(rows, cols, pieces, piece_cols);
    const Index offset = piece.row * cols + piece.first;

    const float result = tree_reduce<Op>(strided_reduce<Op, 1>(x + offset, piece.length));
    if (piece.exists && lane() == 0) out[team_in_grid()] = from_float<Out>(result);
}

// Lanes are combined by shuffles within each warp, then through one shared slot per warp. With
// ITEMS > 1, each has that many loads in flight.
template <class In, class Out, class Op, int ITEMS>
__global__ void __launch_bounds__(BLOCK_THREADS)
    reduce_warp_shuffle(const In* x, Out* out, Index rows, Index cols, Index pieces,
                        int piece_cols) {
    const Piece piece = team_piece(rows, cols, pieces, piece_cols);
    const Index offset = piece.row * cols + piece.first;

    const float result = team_reduce<Op>(strided_reduce<Op, ITEMS>(x + offset, piece.length));
    if (piece.exists && lane() == 0) out[team_in_grid()] = from_float<Out>(result);
}
