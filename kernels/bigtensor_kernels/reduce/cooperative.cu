// Leaves out libcu++, which would take most of the compile time.
#define _CG_LIMIT_INCLUDED_DEPENDENCIES
#include <cooperative_groups.h>

#include "accumulate.cuh"

// Calls job(number) in every team, for numbers that cover [0, count). Whole blocks take each turn,
// so a job may use barriers, but a number may be past the end.
template <class Job>
__device__ __forceinline__ void for_jobs_in_grid(Index count, Job job) {
    const Index teams = static_cast<Index>(gridDim.x) * blockDim.y;
#pragma unroll 1
    for (Index first = team_in_grid() - threadIdx.y; first < count; first += teams) {
        job(first + threadIdx.y);
    }
}

// out[row] = Op over x[row, :], in one cooperative launch.
//
// x is (rows, cols) at any alignment. Teams stride over the pieces, leave their results in
// partials (rows, pieces), wait for the whole grid, then stride over the rows. Rows of one piece
// need no second step, and partials is then null. Accumulates in float32, in an order fixed by the
// shape, the alignment and the card.
template <class In, class Out, class Op>
__global__ void __launch_bounds__(BLOCK_THREADS)
    reduce_cooperative(const In* x, Out* out, float* partials, Index rows, Index cols, Index pieces,
                       int piece_cols) {
    for_jobs_in_grid(rows * pieces, [&](Index number) {
        const Piece piece = numbered_piece(number, rows, cols, pieces, piece_cols);
        const Index offset = piece.row * cols + piece.first;
        const float result = team_reduce<Op>(lane_reduce<Op, 4>(x + offset, piece.length));
        if (!piece.exists || lane() != 0) return;
        if (partials) {
            partials[number] = result;
        } else {
            out[number] = from_float<Out>(result);
        }
    });
    if (!partials) return;

    cooperative_groups::this_grid().sync();
    for_jobs_in_grid(rows, [&](Index row) {
        const bool exists = row < rows;
        const float result = team_reduce_partials<Op>(partials + row * pieces, exists ? pieces : 0);
        if (exists && lane() == 0) out[row] = from_float<Out>(result);
    });
}
