// Vectors of the processor's width, and the arithmetic that networks need on them. Host only.
#include <utility>

namespace rl {

// A product's tile is 6 rows of WIDE vectors, which fills the registers without spilling.
#if defined(__AVX512F__)
enum { LANES = 16, WIDE = 4 };
#elif defined(__AVX__)
enum { LANES = 8, WIDE = 2 };
#elif defined(__aarch64__)
enum { LANES = 4, WIDE = 4 };
#else
enum { LANES = 4, WIDE = 2 };
#endif
typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int Integers __attribute__((vector_size(4 * LANES)));
typedef float Unaligned __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

RL_INLINE Vector load(const float* from) { return *(const Unaligned*)from; }
RL_INLINE void store(float* to, Vector x) { *(Unaligned*)to = x; }
RL_INLINE Vector splat(float x) { return x - Vector{}; }
// A NaN in `x` stays.
RL_INLINE Vector at_least(Vector x, Vector low) { return low > x ? low : x; }
RL_INLINE Vector at_most(Vector x, Vector high) { return high < x ? high : x; }
RL_INLINE Vector clipped(Vector x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }
RL_INLINE Vector only(Integers mask, Vector x) { return (Vector)(mask & (Integers)x); }

RL_INLINE float total(Vector x) {
  float sum = 0;
  for (int k = 0; k < LANES; ++k) sum += x[k];
  return sum;
}

// The launcher defines the fraction, from the coefficients in activations.py.
RL_INLINE Vector tanh(Vector x) {
  x = clipped(x, -RL_SATURATION, RL_SATURATION);
  const Vector q = x * x;
  return x * (RL_ABOVE) / (RL_BELOW);
}

// 2^k exp(r), with Taylor's series for |r| <= ln(2) / 2. Within 2e-7 between exp(-87) and exp(88).
RL_INLINE Vector exp(Vector x) {
  x = clipped(x, -87.0f, 88.0f);
  const Vector shifted = x * 1.44269504f + 12582912.0f, k = shifted - 12582912.0f;  // rounds to a whole number
  const Vector r = (x - k * 0.693359375f) + k * 2.12194440e-4f;
  const Vector tail = 1.0f / 24 + r * (1.0f / 120 + r * (1.0f / 720 + r * (1.0f / 5040)));
  const Vector series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * tail)));
  return series * (Vector)((((Integers)shifted + 127) & 255) << 23);
}

// k ln(2) + 2 atanh((m - 1) / (m + 1)), with m near 1. For positive, normal x.
RL_INLINE Vector log(Vector x) {
  const Integers k = ((Integers)x - 0x3f3504f3) >> 23;
  const Vector m = (Vector)((Integers)x - k * (1 << 23)), s = (m - 1.0f) / (m + 1.0f), q = s * s;
  const Vector series = 2.0f + q * (2.0f / 3 + q * (2.0f / 5 + q * (2.0f / 7 + q * (2.0f / 9))));
  return __builtin_convertvector(k, Vector) * 0.693147181f + s * series + (x - x);  // x - x keeps a NaN
}

#if defined(__clang__)
#define RL_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RL_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Integers{__VA_ARGS__})
#endif

// Transposes a square by swapping its off-diagonal blocks of SPAN, then those of half that size, and so on.
template <int SPAN, int... K>
RL_INLINE void swap_blocks(Vector* rows, std::integer_sequence<int, K...> lanes) {
  RL_UNROLL
  for (int r = 0; r < LANES; ++r) {
    if (r & SPAN) continue;
    const Vector a = rows[r], b = rows[r | SPAN];
    rows[r] = RL_SHUFFLE(a, b, (K & SPAN ? LANES + K - SPAN : K)...);
    rows[r | SPAN] = RL_SHUFFLE(a, b, (K & SPAN ? LANES + K : K + SPAN)...);
  }
  if constexpr (SPAN > 1) swap_blocks<SPAN / 2>(rows, lanes);
}

// `from` is [rows, columns], both rounded up to whole vectors.
inline void transpose(float* to, index to_row, const float* from, index from_row, index rows, index columns) {
  for (index i = 0; i < rows; i += LANES)
    for (index j = 0; j < columns; j += LANES) {
      Vector square[LANES];
      RL_UNROLL
      for (int r = 0; r < LANES; ++r) square[r] = load(from + (i + r) * from_row + j);
      swap_blocks<LANES / 2>(square, std::make_integer_sequence<int, LANES>());
      RL_UNROLL
      for (int r = 0; r < LANES; ++r) store(to + (j + r) * to_row + i, square[r]);
    }
}

// A matrix whose rows are whole vectors, `stride` floats apart.
template <class Float>
struct Rows {
  Float* at;
  index stride;
};

struct Unchanged {
  RL_INLINE Vector operator()(Vector sum, const float*) const { return sum; }
};

// c = a b, plus c if `accumulate`, or else plus each row's `bias` if there is one.
// a is [rows, depth] with any strides; b and c have `columns`, rounded up to whole vectors.
// Each vector of the result goes through `finish`, which also gets the place that it is for.
struct Product {
  Rows<float> c;
  bool accumulate;
  const float *bias, *a;
  index a_row, a_step;
  Rows<const float> b;
  index rows, depth, columns;

  template <int ROWS, int VECTORS, class Finish>
  __attribute__((noinline)) index tiles(index row, index end, index column, Finish finish) const {
    const Product p = *this;  // so that the stores cannot alias it
    for (; row + ROWS <= end; row += ROWS) {
      Vector sums[ROWS][VECTORS];
      float* to = p.c.at + row * p.c.stride + column;
      RL_UNROLL
      for (int r = 0; r < ROWS; ++r) {
        const Vector start = splat(p.bias ? p.bias[row + r] : 0.0f);
        RL_UNROLL
        for (int v = 0; v < VECTORS; ++v) sums[r][v] = p.accumulate ? load(to + r * p.c.stride + v * LANES) : start;
      }
      const float *left = p.a + row * p.a_row, *right = p.b.at + column;
      index k = p.depth;
      do {
        Vector line[VECTORS];
        RL_UNROLL
        for (int v = 0; v < VECTORS; ++v) line[v] = load(right + v * LANES);
        RL_UNROLL
        for (int r = 0; r < ROWS; ++r) {
          const Vector factor = splat(left[r * p.a_row]);
          RL_UNROLL
          for (int v = 0; v < VECTORS; ++v) sums[r][v] += factor * line[v];
        }
        left += p.a_step, right += p.b.stride;
      } while (--k);
      RL_UNROLL
      for (int r = 0; r < ROWS; ++r) {
        RL_UNROLL
        for (int v = 0; v < VECTORS; ++v) {
          float* const place = to + r * p.c.stride + v * LANES;
          store(place, finish(sums[r][v], place));
        }
      }
    }
    return row;
  }

  // A tile needs eight sums or more, or each multiply-add waits for the one before. So few rows take many columns.
  template <class Finish = Unchanged>
  void run(Finish finish = {}) const {
    index at = 0;
    for (; rows == 1 && at + 7 * LANES < columns; at += 8 * LANES) tiles<1, 8>(0, rows, at, finish);
    for (; rows == 2 && at + 3 * LANES < columns; at += 4 * LANES) tiles<2, 4>(0, rows, at, finish);
    const index in_fives = rows % 6 == 4 && rows > 4 ? rows - 10 : rows;  // as 64 and 256 end
    for (; at + (WIDE - 1) * LANES < columns; at += WIDE * LANES) {
      index row = tiles<6, WIDE>(0, in_fives, at, finish);
      if (row + 5 <= rows) row = tiles<5, WIDE>(row, rows, at, finish);
      if (row + 4 <= rows) row = tiles<4, WIDE>(row, rows, at, finish);
      if (row + 2 <= rows) row = tiles<2, WIDE>(row, rows, at, finish);
      if (row < rows) tiles<1, WIDE>(row, rows, at, finish);
    }
    for (; at < columns; at += LANES) tiles<1, 1>(tiles<2, 1>(tiles<8, 1>(0, rows, at, finish), rows, at, finish), rows, at, finish);
  }
};

}  // namespace rl
