#include "../_common/sweep.cuh"
#include "../_common/tree.cuh"

// Stands for sum + lost, where lost gathers what rounding dropped from sum. This is Neumaier's form
// of Kahan's method, which also holds when a term is larger than the sum so far.
struct Compensated {
    float sum;
    float lost;

    __device__ void add(float term) {
        const float rounded = sum + term;
        lost += fabsf(sum) >= fabsf(term) ? (sum - rounded) + term : (term - rounded) + sum;
        sum = rounded;
    }

    // Once sum is infinite, lost holds inf - inf, which must not turn it into NaN.
    __device__ float correction() const { return fabsf(sum) < infinity() ? lost : 0.0f; }

    static __device__ Compensated combine(Compensated a, Compensated b) {
        a.add(b.sum);
        return {a.sum, a.lost + b.lost};
    }
};

// The sum of each piece of x[row, :], compensated within lanes and between them.
//
// x is (rows, cols) at any alignment. One team per piece. Rows of one piece are rounded into out
// (rows). Otherwise out is float32 (rows, pieces, 2) and takes each sum beside its correction, for
// another launch to add up.
template <class In, class Out>
__global__ void __launch_bounds__(BLOCK_THREADS)
    reduce_kahan(const In* x, Out* out, Index rows, Index cols, Index pieces, int piece_cols) {
    const Piece piece = team_piece(rows, cols, pieces, piece_cols);
    const Index offset = piece.row * cols + piece.first;
    const In* source = x + offset;

    Compensated total = {0.0f, 0.0f};
    sweep<4>(
        source, piece.length,
        [&](auto width, int col) {
            return load_aligned<decltype(width)::value, Evict::first>(source + col);
        },
        [&](auto width, int, auto pack) {
#pragma unroll
            for (int i = 0; i < decltype(width)::value; ++i) total.add(pack[i]);
        });

    total = tree_reduce<Compensated>(total);
    if (!piece.exists || lane() != 0) return;
    if (pieces == 1) {
        out[piece.row] = from_float<Out>(total.sum + total.correction());
    } else {
        out[2 * team_in_grid()] = from_float<Out>(total.sum);
        out[2 * team_in_grid() + 1] = from_float<Out>(total.correction());
    }
}
