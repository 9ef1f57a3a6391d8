// The forward pass on the rows of a tile.
#pragma once

#include "../_common/held_row.cuh"
#include "../_common/long_rows.cuh"
#include "../_common/swept_row.cuh"
#include "plan.cuh"

// Turns the scores into probabilities where they are.
template <int N, class T, class Mask>
__device__ __forceinline__ void softmax_held(const Tile<T>& scores, const Tile<Mask>& masks,
                                             const Plan& plan, int rows) {
    const int cols = plan.tile_keys;
    for_rows(rows, [&](int row, bool exists) {
        T* row_scores = scores.at(row * cols);
        const Mask* row_masks = masks.at(plan.mask_row(row) * cols);
        HeldRow<T, N> held(cols);
        const ExpSum sum = held.exponentiate([&](int col) {
            return read_tile<N>(row_scores + col) + read_tile<N, IS_PACKED<T, N>>(row_masks + col);
        });
        __syncwarp();  // a spare team may still be reading this row
        if (exists) held.write(row_scores, sum.inverse_total());
    });
}

// Writes to y, unless the tile is a piece that is left for another launch.
template <class T, class Mask>
__device__ __forceinline__ void softmax_swept(const Tile<T>& scores, const Tile<Mask>& masks,
                                              T* y, const Plan& plan, int rows, int cols,
                                              const LongRow& long_row) {
    constexpr int N = PACK_WIDTH<T>;
    for_rows(rows, [&](int row, bool exists) {
        T* row_scores = scores.at(row * cols);
        const Mask* row_masks = masks.at(plan.mask_row(row) * cols);
        // How far the mask lies past a 16-byte boundary wherever the scores lie on one. If it does,
        // its packs reach on to the next boundary, which must still be within the row.
        const int skew = (shared_address(row_masks) -
                          shared_address(row_scores) * (sizeof(Mask) / sizeof(T))) % PACK_BYTES;
        const SweptRow<T> swept(row_scores, exists ? cols : 0, skew ? N : 0);
        const auto pack = [&](int col) {
            return read_tile<N>(row_scores + col) + read_skewed<N>(row_masks + col, skew);
        };
        const auto loose = [&](int col) {
            return read_tile<1>(row_scores + col) + read_tile<1>(row_masks + col);
        };

        ExpSum sum;
        if (long_row.step != FINISH) {
            swept.for_columns([&](int col) { sum.add(pack(col).values); },
                              [&](int col) { sum.add(loose(col).values); });
            sum = team_merge(sum);
        }
        if (!long_row.widen(sum)) return;

        const float shift = shift_for(sum.peak), scale = sum.inverse_total();
        T* row_y = y + row * cols;
        swept.for_columns(
            [&](int col) { store_anywhere(row_y + col, scaled_exps(pack(col), shift, scale)); },
            [&](int col) { store_anywhere(row_y + col, scaled_exps(loose(col), shift, scale)); });
    });
}
