namespace rl {

#define RL_PI 3.14159265358979f

RL_INLINE float clipped(float x, float low, float high) {
  return pick(x < low, low, pick(x > high, high, x));
}

// An observation, or a continuous action. Its size is part of its type, so a wrong one does not compile.
template <int SIZE>
struct Values {
  float at[SIZE];
};

template <class... Numbers>
RL_INLINE Values<sizeof...(Numbers)> values(Numbers... numbers) {
  return {{float(numbers)...}};
}

#define RL_ROUNDING 12582912.0f  // adding it rounds to a whole number, which is then in the lowest bits

// x - k pi, with pi in two parts.
RL_INLINE float less_half_turns(float x, float k) {
  return RL_MATH(fma)(k, 8.742278e-8f, RL_MATH(fma)(k, -RL_PI, x));
}

// Into [-pi, pi].
RL_INLINE float wrapped(float angle) { return less_half_turns(angle, 2.0f * RL_MATH(rint)(angle * (0.5f / RL_PI))); }

struct Direction {
  float sine, cosine;
};

// By minimax polynomials on [-pi/2, pi/2]; within 2e-7 for angles up to a million.
RL_INLINE Direction direction(float angle) {
  const float shifted = angle * (1.0f / RL_PI) + RL_ROUNDING;
  const float x = less_half_turns(angle, shifted - RL_ROUNDING), q = x * x;
  const int sign = int(unsigned(bits_of(shifted)) << 31);
  const float sine = x + x * q * (-1.666665981e-1f + q * (8.333069102e-3f + q * (-1.980957566e-4f + q * 2.605270230e-6f)));
  const float even = 4.166663800e-2f + q * (-1.388836575e-3f + q * (2.475986207e-5f + q * -2.604016225e-7f));
  return {from_bits(bits_of(sine) ^ sign), from_bits(bits_of(1.0f + q * (-0.5f + q * even)) ^ sign)};
}

// The finaliser of MurmurHash3. envs/portable.py draws the same numbers.
RL_INLINE unsigned scrambled(unsigned x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

typedef unsigned Random;

// A counter-based generator: a draw depends only on the key, the env, its episode and `draw`.
RL_INLINE Random episode_bits(unsigned key0, unsigned key1, unsigned env, unsigned episode) {
  return scrambled((scrambled(env ^ key0) + episode * 0x9e3779b9u) ^ key1);
}

RL_INLINE Random step_bits(Random episode, unsigned elapsed) { return scrambled(episode + (elapsed + 1) * 0x85ebca6bu); }

RL_INLINE float uniform(Random bits, unsigned draw, float low, float high) {
  const int top = int(scrambled(bits + draw * 0x9e3779b9u) >> 8);
  return low + (high - low) * (float(top) * (1.0f / 16777216));
}

}  // namespace rl
