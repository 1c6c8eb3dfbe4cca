// MLX's operations on one number, for a traced env. They have no branches and call no library, so they vectorise.
// The polynomials are minimax fits. Each function is within a few roundings of the true value.
namespace rl { namespace op {

#define RL_INFINITY from_bits(0x7f800000)
#define RL_NAN from_bits(0x7fc00000)
typedef unsigned long ulong;

template <class Whole>
RL_INLINE Whole select(int condition, Whole yes, Whole no) { return no ^ ((yes ^ no) & Whole(-condition)); }
RL_INLINE float select(int condition, float yes, float no) { return pick(condition, yes, no); }
// A NaN in either stays.
template <class Number>
RL_INLINE Number minimum(Number a, Number b) { return select((b < a) | (b != b), b, a); }
template <class Number>
RL_INLINE Number maximum(Number a, Number b) { return select((b > a) | (b != b), b, a); }

// The sign of a remainder is the divisor's. An env that is due for a reset may divide by anything.
template <class Whole>
RL_INLINE Whole divisor(Whole a, Whole b) {
  const int overflows = (b == Whole(-1)) & (a < 0) & (a == Whole(ulong(1) << (8 * sizeof(Whole) - 1)));
  return select((b == 0) | overflows, Whole(1), b);
}
template <class Whole>
RL_INLINE Whole quotient(Whole a, Whole b) { return a / divisor(a, b); }
template <class Whole>
RL_INLINE int is_rounded_up(Whole a, Whole b) { return (a % divisor(a, b) != 0) & ((a ^ b) < 0); }
template <class Whole>
RL_INLINE Whole floor_divide(Whole a, Whole b) { return quotient(a, b) - is_rounded_up(a, b); }
template <class Whole>
RL_INLINE Whole remainder(Whole a, Whole b) { return a % divisor(a, b) + (b & Whole(-is_rounded_up(a, b))); }
RL_INLINE float floor_divide(float a, float b) { return RL_MATH(floor)(a / b); }
RL_INLINE float remainder(float a, float b) {
  const float left = RL_MATH(fma)(-floor_divide(a, b), b, a);
  return pick((left != 0.0f) & ((left < 0.0f) != (b < 0.0f)), left + b, left);
}

// From the end if it is negative; and never outside.
RL_INLINE int place(int index, int size) {
  return maximum(minimum(select(index < 0, int(unsigned(index) + unsigned(size)), index), size - 1), 0);
}

// 2^k times x, in two steps, so that it can underflow and overflow.
RL_INLINE float scaled(float x, int k) { return x * from_bits(((k >> 1) + 127) << 23) * from_bits((k - (k >> 1) + 127) << 23); }
// exp(r) - 1, for |r| <= ln(2) / 2.
RL_INLINE float near_expm1(float r) {
  return r + r * r * (0.5f + r * (1.666653807e-1f + r * (4.166626672e-2f + r * (8.367239248e-3f + r * 1.394758514e-3f))));
}

struct Exponential {
  int k;
  float part;  // it is 2^k (1 + part)
};

RL_INLINE Exponential split_exp(float x) {
  x = clipped(x, -105.0f, 90.0f);
  const float shifted = x * 1.44269504f + RL_ROUNDING, k = shifted - RL_ROUNDING;
  const int whole = ((bits_of(shifted) & 511) ^ 256) - 256;
  return {whole, near_expm1((x - k * 0.693359375f) + k * 2.12194440e-4f)};
}

RL_INLINE float exp(float x) {
  const Exponential e = split_exp(x);
  return scaled(1.0f + e.part, e.k);
}

RL_INLINE float expm1(float x) {
  const Exponential e = split_exp(x);
  return pick(e.k == 0, e.part, scaled(1.0f + e.part, e.k) - 1.0f);
}

RL_INLINE float tanh(float x) {
  const float t = expm1(2.0f * minimum(magnitude(x), 10.0f));
  return with_sign_of(t / (t + 2.0f), x);
}

RL_INLINE float sinh(float x) {
  const float t = expm1(magnitude(x));
  return with_sign_of(0.5f * (t + pick(t > 1e9f, 1.0f, t / (t + 1.0f))), x);
}

RL_INLINE float cosh(float x) { return 0.5f * (exp(x) + exp(-x)); }
RL_INLINE float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }

struct Logarithm {
  float k, part;  // it is k ln(2) + part
};

// By 2 atanh((m - 1) / (m + 1)), with m near 1.
RL_INLINE Logarithm split_log(float x) {
  const int is_tiny = x < 1e-30f, bits = bits_of(pick(is_tiny, x * 16777216.0f, x)) & 0x7fffffff, k = (bits - 0x3f3504f3) >> 23;
  const float m = from_bits(bits - k * (1 << 23)), s = (m - 1.0f) / (m + 1.0f), q = s * s;
  const float part = s * (2.0f + q * (2.0f / 3 + q * (2.0f / 5 + q * (2.0f / 7 + q * (2.0f / 9)))));
  const float edge = pick(x == 0.0f, -RL_INFINITY, pick(x > 0.0f, x, RL_NAN));
  return {float(k - 24 * is_tiny), pick((x > 0.0f) & (x < RL_INFINITY), part, edge)};
}

RL_INLINE float log(float x) {
  const Logarithm l = split_log(x);
  return l.k * 0.693147181f + l.part;
}

RL_INLINE float log2(float x) {
  const Logarithm l = split_log(x);
  return l.k + l.part * 1.44269504f;
}

RL_INLINE float log1p(float x) {
  const float sum = 1.0f + x;
  return pick((sum == 1.0f) | (x == RL_INFINITY), x, log(sum) * (x / (sum - 1.0f)));
}

RL_INLINE float logaddexp(float a, float b) {
  return maximum(a, b) + pick(a == b, 0.693147181f, log1p(exp(-magnitude(a - b))));
}

// y log2|x| is kept in two parts, or its rounding would grow with the result's exponent.
RL_INLINE float power(float x, float y) {
  const Logarithm l = split_log(magnitude(x));
  const float high = y * l.k, low = RL_MATH(fma)(y, l.k, -high) + y * (l.part * 1.44269504f);
  const float sum = y * (l.k + l.part * 1.44269504f), whole = RL_MATH(rint)(sum);
  const int is_plain = magnitude(sum) < 160.0f, is_whole = RL_MATH(rint)(y) == y;
  const float plain = scaled(1.0f + near_expm1(((high - whole) + low) * 0.693147181f), int(pick(is_plain, whole, 0.0f)));
  const float size = pick(is_plain, plain, pick(sum < 0.0f, 0.0f, sum * RL_INFINITY));
  const float flipped = pick(is_whole & (RL_MATH(rint)(0.5f * y) != 0.5f * y), with_sign_of(size, x), size);
  return pick((y == 0.0f) | (x == 1.0f) | ((x == -1.0f) & (magnitude(y) == RL_INFINITY)), 1.0f, pick((x < 0.0f) & (x > -RL_INFINITY) & !is_whole, RL_NAN, flipped));
}

RL_INLINE float arctan2(float y, float x) {
  const float a = magnitude(y), b = magnitude(x);
  const float t = pick(a == b, float(a != 0.0f), pick(a < b, a, b) / pick(a < b, b, a)), q = t * t;
  const float tail = -7.580575975e-2f + q * (4.355351182e-2f + q * (-1.658116583e-2f + q * 2.974585556e-3f));
  const float small = t + t * q * (-3.333316697e-1f + q * (1.999413718e-1f + q * (-1.421420892e-1f + q * (1.067893936e-1f + q * tail))));
  const float angle = pick(a > b, 0.5f * RL_PI - small, small);
  return with_sign_of(pick(bits_of(x) < 0, RL_PI - angle, angle), y);
}

RL_INLINE float other_leg(float x) { return RL_MATH(sqrt)((1.0f - x) * (1.0f + x)); }

}}  // namespace rl::op
