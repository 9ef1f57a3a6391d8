// The value patterns. This file mirrors _inputs/patterns.py bit for bit; see there for why each
// pattern is shaped as it is.
#include "elements.cuh"

enum Formula {
  UNIFORM, POSITIVE, TINY, CANCELLING, MIRRORED, NEGATED_MIRROR, MASKED, RISING, INTEGERS, INDICES
};

struct Recipe {
  u64 key, line_length, line_stride, span;
  i64 low, also[4];
  int also_count, formula;
  Format format;
  float scale;
};

__device__ inline u64 position(const Recipe& recipe, u64 index) {
  u64 along = recipe.line_stride == 1 ? index : index / recipe.line_stride;
  return along < recipe.line_length ? along : along % recipe.line_length;
}

__device__ inline i64 integer_at(const Recipe& recipe, u64 index) {
  u64 bits = scramble(recipe.key, index);
  i64 anywhere = bits % recipe.span, choice = bits >> 60;
  if (recipe.formula == INTEGERS) return (u64)anywhere + recipe.low;
  if (choice < 4) return max((i64)recipe.span - 1 - choice, 0ll);
  if (choice == 4) return 0;
  if (choice < 14 || !recipe.also_count) return anywhere;
  int extra = (int)(bits >> 56) % recipe.also_count;
  return extra == 0 ? recipe.also[0] : extra == 1 ? recipe.also[1]
       : extra == 2 ? recipe.also[2] : recipe.also[3];
}

__device__ inline float mirrored(const Recipe& recipe, u64 index) {
  u64 at = position(recipe, index), last = recipe.line_length - 1;
  bool is_end = (at == 0 || at == last) && last > 1;
  bool reflected = 2 * at > last && at != last;
  u64 bits = scramble(recipe.key, reflected ? index - (2 * at - last) * recipe.line_stride : index);
  float magnitude = (int)(bits >> 62) + 1;
  bool negative = (bool)(bits & 1) != (reflected && recipe.formula == NEGATED_MIRROR);
  return negative && !is_end ? -magnitude : magnitude;
}

__device__ inline bool is_masked(const Recipe& recipe, u64 index) {
  u64 at = position(recipe, index), length = recipe.line_length, stride = recipe.line_stride;
  u64 line = index / (stride * length) * stride + index % stride;
  u64 kept = scramble(recipe.key ^ 1, line) % length, turn = line % 3;
  return turn == 2 ? at > kept : at < (turn == 0 ? length - 1 : kept);
}

__device__ inline float float_at(const Recipe& recipe, u64 index) {
  int formula = recipe.formula;
  if (formula == MIRRORED || formula == NEGATED_MIRROR) return mirrored(recipe, index);
  u64 bits = scramble(recipe.key, index);
  float unit = signed_unit(bits);
  if (formula == UNIFORM) return unit;
  if (formula == TINY) return unit * __uint_as_float((127 - 10 - (unsigned)(bits & 15)) << 23);
  if (formula == MASKED) return is_masked(recipe, index) ? __uint_as_float(0xFF800000) : unit;
  if (formula == RISING) {
    int bit_length = 64 - __clzll(recipe.line_length - 1 - position(recipe, index));
    return __fmul_rn(unit, (41 - bit_length) * 0.125f);
  }
  // Halving is exact, so a fused multiply-add rounds these as NumPy does.
  float gain = signed_unit(scramble(recipe.key ^ 1, index >> 20)) * 0.5f + 1.5f;
  float positive = __fmul_rn(unit * 0.5f + 1.0f, gain);
  if (formula == POSITIVE) return positive;
  return 2 * position(recipe, index) < recipe.line_length ? positive : -positive;
}

__device__ inline u64 bits_at(const Recipe& recipe, u64 index) {
  if (recipe.formula >= INTEGERS) return low_bytes(integer_at(recipe, index), recipe.format.bytes);
  return from_float(__fmul_rn(float_at(recipe, index), recipe.scale), recipe.format);
}

__global__ void fill(void* out, i64 count, Recipe recipe) {
  FOR_EACH(i, count) store_bits(out, i, recipe.format.bytes, bits_at(recipe, i));
}

__global__ void find_changed(const void* data, i64 count, Recipe recipe, Mismatches* total) {
  Mismatches changed = {};
  FOR_EACH(i, count) {
    if (load_bits(data, i, recipe.format.bytes) != bits_at(recipe, i)) changed.note(i);
  }
  changed.add_to(total);
}

// Wide values at `indices`, or with no indices at the run that begins at `start`.
__global__ void generate(void* out, i64 count, const i64* indices, i64 start, Recipe recipe) {
  FOR_EACH(i, count) {
    ((u64*)out)[i] = widen(bits_at(recipe, indices ? indices[i] : start + i), recipe.format);
  }
}
