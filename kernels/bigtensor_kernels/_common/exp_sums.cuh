// Sums of exponentials that cannot overflow, for softmax and cross entropy.
#pragma once

#include "teams.cuh"

// The largest value, ignoring NaN, which reaches the result through the sum instead.
struct Peak {
    static __device__ float identity() { return -infinity(); }
    static __device__ float combine(float a, float b) { return fmaxf(a, b); }
};

constexpr float LOG2_E = 1.4426950408889634f;

// 2^x in one instruction. Results below 2^-126 become zero.
__device__ __forceinline__ float exp2_flushing(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

__device__ __forceinline__ float exp_flushing(float x) { return exp2_flushing(x * LOG2_E); }

// scale * exp(x), by way of the square root so that nothing is flushed before it is scaled up.
__device__ __forceinline__ float scaled_exp(float scale, float x) {
    const float root = exp2_flushing(x * (0.5f * LOG2_E));
    return scale * root * root;
}

// What to subtract before exponentiating. While every value seen is -inf, subtracting the peak
// would give NaN; subtracting zero gives the zeros that a later finite value needs.
__device__ __forceinline__ float shift_for(float peak) { return peak == -infinity() ? 0.0f : peak; }

// Stands for the sum of exp(z) over some values z: total is the sum of exp(z - shift_for(peak)).
struct ExpSum {
    float peak;
    float total;

    __device__ float total_under(float higher_peak) const {
        return total * exp_flushing(peak - shift_for(higher_peak));
    }
};

__device__ __forceinline__ ExpSum team_merge(ExpSum own) {
    const float peak = team_reduce<Peak>(own.peak);
    return {peak, team_reduce<Sum>(own.total_under(peak))};
}

// Merges the ExpSums that an earlier launch left for the pieces of this team's row.
__device__ __forceinline__ ExpSum team_merge_partials(const float* peaks, const float* totals,
                                                      Index count) {
    const float peak = team_reduce_partials<Peak>(peaks, count);
    float total = 0.0f;
#pragma unroll 1
    for (Index i = lane(); i < count; i += lanes()) {
        total += ExpSum{peaks[i], totals[i]}.total_under(peak);
    }
    return {peak, team_reduce<Sum>(total)};
}
