#include "../_common/packs.cuh"
#include "../_common/teams.cuh"

// dx = y * (dy - sum(dy * y)) along each row, in float32.
//
// All three are (rows, keys); dx may be y or dy. One team holds one piece of a row in registers,
// PACKS packs of N elements per lane. N > 1 needs every row to be 16-byte aligned.
//
// A row that is one piece takes one launch, with both workspaces null. For longer rows one launch
// fills piece_dots (rows, pieces), and another, given their sums as row_dots, writes dx.
template <class T, int N, int PACKS>
__global__ void __launch_bounds__(MAX_BLOCK_THREADS)
    softmax_backward(const T* y, const T* dy, T* dx, float* piece_dots, const float* row_dots,
                     Index rows, Index keys, Index pieces) {
    const Piece piece = team_piece(rows, keys, pieces, lanes() * PACKS * N);
    const Index offset = piece.row * keys + piece.first;
    y += offset;
    dy += offset;
    dx += offset;
    const auto column = [](int pack) { return (pack * lanes() + lane()) * N; };

    Pack<T, N> probs[PACKS] = {};
    Pack<T, N> upstream[PACKS] = {};
#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        if (column(p) < piece.length) {
            probs[p] = load_aligned<N>(y + column(p));
            upstream[p] = load_aligned<N>(dy + column(p));
        }
    }

    float dot = 0.0f;
    if (row_dots) {
        dot = row_dots[piece.row];
    } else {
#pragma unroll
        for (int p = 0; p < PACKS; ++p) {
#pragma unroll
            for (int i = 0; i < N; ++i) dot += probs[p][i] * upstream[p][i];
        }
        dot = team_reduce<Sum>(dot);
    }

    if (piece_dots) {
        if (piece.exists && lane() == 0) piece_dots[team_in_grid()] = dot;
        return;
    }

#pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        float gradient[N];
#pragma unroll
        for (int i = 0; i < N; ++i) gradient[i] = probs[p][i] * (upstream[p][i] - dot);
        if (column(p) < piece.length) store_aligned(dx + column(p), gradient);
    }
}
