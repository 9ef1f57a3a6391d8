// The arithmetic of cross entropy from logits, and its two passes over a piece of a row.
//
// With logits z, class weights w (ones if absent), target t and smoothing s, let
//     hard = (1 - s) w[t]        soft = s / vocab        mass = hard + soft sum(w)
// Then, with lse = log(sum(exp(z))),
//     loss = hard (lse - z[t]) + soft (lse sum(w) - sum(w z))
//     dloss/dz = mass softmax(z) - hard onehot(t) - soft w
// A mean divides both by the sum of w[t] over the rows that are not ignored.
#pragma once

#include "../_common/exp_sums.cuh"
#include "../_common/sweep.cuh"
#include "targets.cuh"

// What the caller chose. Each pointer may be null.
struct Options {
    const float* weights;     // (vocab)
    const float* weight_sum;  // needed only for smoothing with weights
    const float* divisor;     // needed only for a mean
    Index vocab;
    Index ignore_index;
    float smoothing;

    __device__ bool counts(Index target) const {
        return target != ignore_index && in_vocab(target, vocab);
    }
    __device__ float weight(Index target) const { return weights ? weights[target] : 1.0f; }
    __device__ float hard(Index target) const { return (1.0f - smoothing) * weight(target); }
    __device__ float soft() const { return smoothing / static_cast<float>(vocab); }
    __device__ float total_weight() const {
        return weight_sum ? *weight_sum : static_cast<float>(vocab);
    }
    __device__ float divide(float value) const { return divisor ? value / *divisor : value; }
};

struct Summary {
    ExpSum exps;
    float weighted_logits;  // sum(w z), gathered only when smoothing
};

// The leading `cols` logits of a row, kept in shared memory between the passes so that L2 has to
// hold only the rest. Used only when the block is one team, whose reductions are the barrier
// between writing and reading it.
struct Stash {
    uint4* packs;
    int cols;
};

// The first pass: an online log-sum-exp, which rescales the running total as the peak rises.
// Every thread of the block must call it.
template <bool SMOOTHED, class T>
__device__ __forceinline__ Summary summarise(const T* logits, const float* weights, int length,
                                             Stash stash) {
    ExpSum own{-infinity(), 0.0f};
    float weighted_logits = 0.0f;
    sweep<4>(
        logits, length,
        [&](auto width, int col) { return load_aligned<decltype(width)::value>(logits + col); },
        [&](auto width, int col, auto z) {
            constexpr int N = decltype(width)::value;
            if constexpr (N > 1) {
                if (col < stash.cols) stash.packs[col / N] = z.chunk(0);
            }
            float peak = own.peak;
#pragma unroll
            for (int i = 0; i < N; ++i) peak = fmaxf(peak, z[i]);
            const float shift = shift_for(peak);
            float total = 0.0f;
#pragma unroll
            for (int i = 0; i < N; ++i) total += exp_flushing(z[i] - shift);
            own = {peak, own.total_under(peak) + total};

            if constexpr (SMOOTHED) {
#pragma unroll
                for (int i = 0; i < N; ++i) {
                    weighted_logits += weights ? weights[col + i] * z[i] : z[i];
                }
            }
        });
    return {team_merge(own), SMOOTHED ? team_reduce<Sum>(weighted_logits) : 0.0f};
}

// The loss of one row: zero if it is ignored, NaN if its target is out of range.
template <class T>
__device__ __forceinline__ float row_loss(const T* logits, Index target, Summary summary,
                                          const Options& options, int* bad_target) {
    if (target == options.ignore_index) return 0.0f;
    if (!in_vocab(target, options.vocab)) {
        report_bad_target(bad_target);
        return not_a_number();
    }
    const float peak = summary.exps.peak;
    const float log_total = logf(summary.exps.total);
    const float loss = options.hard(target) * ((peak - to_float(logits[target])) + log_total);
    if (options.smoothing == 0.0f) return loss;
    const float weight = options.total_weight();
    return loss + options.soft() * ((peak * weight - summary.weighted_logits) + log_total * weight);
}

// Writes each row's loss, or else the block's share of their sum or mean. Only a team's first lane
// has a loss; all other threads pass zero. Every thread of the block must call it.
__device__ __forceinline__ void record_loss(float loss, bool has_loss, float* row_losses,
                                            float* block_losses, const Options& options) {
    if (block_losses) {
        loss = block_reduce<Sum>(loss);
        if (thread_in_block() == 0) block_losses[blockIdx.x] = options.divide(loss);
    } else if (has_loss) {
        row_losses[team_in_grid()] = loss;
    }
}

// The second pass, over the piece that starts at column `first`; grad may be logits. It runs
// backwards, to meet the logits that were read last while L2 still has them.
template <bool SMOOTHED, class T>
__device__ __forceinline__ void write_gradient(const T* logits, T* grad, Index first, int length,
                                               Index target, ExpSum exps, const Options& options,
                                               Stash stash) {
    if (!options.counts(target)) {
        sweep<1>(
            grad, length, [](auto, int) { return 0; },
            [&](auto width, int col, int) {
                const float zeros[decltype(width)::value] = {};
                store_aligned(grad + col, zeros);
            });
        return;
    }

    const float hard = options.divide(options.hard(target));
    const float soft = SMOOTHED ? options.divide(options.soft()) : 0.0f;
    const float scale = (SMOOTHED ? hard + soft * options.total_weight() : hard) / exps.total;
    const float shift = shift_for(exps.peak);
    const int target_col = column_in_piece(target, first, length);
    const float* weights = options.weights ? options.weights + first : nullptr;

    sweep<4, Direction::backwards>(
        logits, length,
        [&](auto width, int col) {
            constexpr int N = decltype(width)::value;
            if constexpr (N > 1) {
                if (col < stash.cols) {
                    Pack<T, N> z;
                    z.set_chunk(0, stash.packs[col / N]);
                    return z;
                }
            }
            return load_aligned<N>(logits + col);
        },
        [&](auto width, int col, auto z) {
            constexpr int N = decltype(width)::value;
            float gradient[N];
#pragma unroll
            for (int i = 0; i < N; ++i) {
                gradient[i] = scaled_exp(scale, z[i] - shift);
                if constexpr (SMOOTHED) gradient[i] -= weights ? soft * weights[col + i] : soft;
            }
            if (target_col >= col && target_col < col + N) {
#pragma unroll
                for (int i = 0; i < N; ++i) {
                    if (col + i == target_col) gradient[i] -= hard;
                }
            }
            store_anywhere(grad + col, gradient);
        });
}
