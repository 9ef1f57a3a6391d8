// A halving tree in shared memory, for teams of any size and values of any type.
#pragma once

#include "teams.cuh"

// Combines `value` over each team, in a fixed order. Only lane 0 gets the result. Every thread of
// the block, which has at most BLOCK_THREADS, must call it.
template <class Op, class Value>
__device__ __forceinline__ Value tree_reduce(Value value) {
    __shared__ Value slots[BLOCK_THREADS];
    Value* own = slots + thread_in_block();
    *own = value;
    for (int live = lanes(); live > 1;) {
        const int kept = (live + 1) / 2;
        __syncthreads();
        if (lane() + kept < live) *own = value = Op::combine(value, own[kept]);
        live = kept;
    }
    __syncthreads();  // or the next call could overwrite a slot that lane 0 has yet to read
    return value;
}
