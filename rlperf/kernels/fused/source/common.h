// These sources keep to the C++ that both Metal and a host compiler accept: no library, no doubles,
// no globals, and values in place of references and pointers, which Metal ties to an address space.
// Conditions are `pick` and `&` or `|`, never branches, so that the host's loops vectorise.

#if defined(__METAL_VERSION__)
#define RL_INLINE inline
#define RL_INDEPENDENT
#elif defined(__clang__)
#define RL_INLINE inline __attribute__((always_inline))
#define RL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#define RL_UNROLL _Pragma("unroll")
#else
#define RL_INLINE inline __attribute__((always_inline))
#define RL_INDEPENDENT _Pragma("GCC ivdep")
#define RL_UNROLL _Pragma("GCC unroll 16")
#endif

namespace rl {

#if defined(__METAL_VERSION__)
#define RL_MATH(function) metal::function
#define RL_TABLE constant
typedef unsigned index;
RL_INLINE float pick(int condition, float yes, float no) { return condition ? yes : no; }
RL_INLINE int bits_of(float x) { return as_type<int>(x); }
RL_INLINE float from_bits(int bits) { return as_type<float>(bits); }
#else
#define RL_MATH(function) __builtin_##function##f
#define RL_TABLE static const
typedef long index;
// Bit k says whether values[k] is 0, for up to 64 of them.
RL_INLINE unsigned long zeros_among(const int* values, index count) {
  unsigned long bits = 0;
  index k = 0;
#if defined(__AVX2__)
  typedef int Eight __attribute__((vector_size(32), aligned(4), may_alias));
  typedef float Signs __attribute__((vector_size(32)));
  if (count >= 64)
    for (; k < 64; k += 8) bits |= (unsigned long)__builtin_ia32_movmskps256((Signs)(*(const Eight*)(values + k) == 0)) << k;
#endif
  for (; k < (count < 64 ? count : 64); ++k) bits |= (unsigned long)(values[k] == 0) << k;
  return bits;
}
RL_INLINE int bits_of(float x) {
  int bits;
  __builtin_memcpy(&bits, &x, 4);
  return bits;
}
RL_INLINE float from_bits(int bits) {
  float x;
  __builtin_memcpy(&x, &bits, 4);
  return x;
}
// `condition` is 0 or 1. By mask, because GCC turns some ?: into branches that it cannot vectorise.
RL_INLINE float pick(int condition, float yes, float no) {
  return from_bits((bits_of(yes) & -condition) | (bits_of(no) & ~-condition));
}
#endif

RL_INLINE float magnitude(float x) { return RL_MATH(fabs)(x); }
RL_INLINE float with_sign_of(float size, float x) { return RL_MATH(copysign)(size, x); }

}  // namespace rl
