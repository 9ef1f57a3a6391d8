// Float64 arithmetic for references, and the comparison. _reference/host_engine.py is the
// readable statement of each.
#include "elements.cuh"

__global__ void encode(void* out, const void* wide, i64 count, Format format) {
  FOR_EACH(i, count) store_bits(out, i, format.bytes, narrow(((const u64*)wide)[i], format));
}

__global__ void decode(void* wide, const void* bits, i64 count, Format format) {
  FOR_EACH(i, count) ((u64*)wide)[i] = widen(load_bits(bits, i, format.bytes), format);
}

__global__ void jitter(double* out, const double* values, const double* absolute, i64 count,
                       double relative, u64 key) {
  FOR_EACH(i, count) {
    double value = values[i], reach = relative * fabs(value) + (absolute ? absolute[i] : 0);
    double moved = value + reach * signed_unit(scramble(key, i));
    out[i] = isfinite(moved) ? moved : value;
  }
}

enum Fold { ADD, MAXIMUM, MINIMUM };

__device__ inline double combine(int fold, double a, double b) {
  if (fold == ADD) return a + b;
  return a != a || (fold == MAXIMUM ? a > b : a < b) ? a : b;  // NaN wins, as in NumPy
}

// Folds (outer, length, inner) to (outer, segments, inner). `lanes` adjacent threads, a power of
// two up to 32, share each result. The launch has at least one thread for every lane.
__global__ void fold_segments(double* out, const double* in, unsigned results, unsigned length,
                              unsigned inner, unsigned segment, unsigned segments, unsigned lanes,
                              int fold) {
  u64 thread = blockIdx.x * (u64)blockDim.x + threadIdx.x;
  unsigned result = thread >> (__ffs(lanes) - 1), lane = threadIdx.x & (lanes - 1);
  double infinity = __longlong_as_double(0x7FF0000000000000);
  double value = fold == ADD ? 0 : fold == MAXIMUM ? -infinity : infinity;
  if (result < results) {
    unsigned line = result / inner, begin = line % segments * segment;
    const double* first = in + (i64)(line / segments) * length * inner + result % inner;
    unsigned end = min(begin + segment, length);
#pragma unroll 8
    for (unsigned k = begin + lane; k < end; k += lanes) {
      value = combine(fold, value, first[(i64)k * inner]);
    }
  }
  for (unsigned step = lanes / 2; step; step /= 2) {
    value = combine(fold, value, __shfl_xor_sync(~0u, value, step));
  }
  if (result < results && lane == 0) out[result] = value;
}

struct Rule {
  double ulps, absolute, relative, gain, smallest_normal, largest, epsilon;
  u64 poison;
  Format format;
};

struct Tally {
  Mismatches wrong, unwritten;
  u64 worst_share;  // a double's bits, which order as it does since it is not negative
  u64 zeros_would_fail;
};

__global__ void compare(const void* got_bits, const void* wide, const double* conditioning,
                        bool* bad, i64 count, Rule rule, Tally* total) {
  const double infinity = __longlong_as_double(0x7FF0000000000000);
  Mismatches wrong = {}, unwritten = {};
  double worst = 0;
  bool visible = false;
  FOR_EACH(i, count) {
    u64 bits = load_bits(got_bits, i, rule.format.bytes), wanted = ((const u64*)wide)[i];
    bool failed, poisoned = bits == rule.poison;
    if (rule.format.kind >= SIGNED) {
      failed = bits != narrow(wanted, rule.format);
      poisoned = failed && (poisoned || (rule.format.bytes == 1 && bits == 0xFF));
      visible |= wanted != 0;
      if (failed && !poisoned) worst = infinity;
    } else {
      if (rule.ulps == 0) wanted = widen(narrow(wanted, rule.format), rule.format);
      double expected = __longlong_as_double(wanted), size = fabs(expected);
      double got = __longlong_as_double(widen(bits, rule.format));
      double binade = __longlong_as_double(
          __double_as_longlong(fmax(size, rule.smallest_normal)) & 0x7FF0000000000000);
      double allowed = rule.ulps * rule.epsilon * binade + rule.absolute + rule.relative * size +
                       (conditioning ? rule.gain * conditioning[i] : 0);
      bool overflowed = isinf(got) && got * expected > 0 && size + allowed > rule.largest;
      bool same = got == expected || (isnan(got) && isnan(expected)) || overflowed;
      double error = fabs(got - expected);
      if (!(error < infinity)) error = infinity, allowed = isfinite(allowed) ? allowed : 1;
      visible |= !(size <= allowed) || !isfinite(expected);
      failed = poisoned || (!same && error > allowed);
      if (!same && !poisoned && error > worst * allowed) worst = error / allowed;
    }
    if (poisoned) unwritten.note(i);
    else if (failed) wrong.note(i);
    if (bad) bad[i] = failed;
  }
  wrong.add_to(&total->wrong);
  unwritten.add_to(&total->unwritten);
  for (int step = 16; step; step /= 2) worst = fmax(worst, __shfl_xor_sync(~0u, worst, step));
  visible = __any_sync(~0u, visible);
  if (threadIdx.x % 32) return;
  u64 worst_bits = __double_as_longlong(worst);
  if (worst_bits > *(volatile u64*)&total->worst_share) atomicMax(&total->worst_share, worst_bits);
  if (visible) total->zeros_would_fail = 1;
}
