namespace rl {

// `later` is the next step's advantage, or 0 at an episode's end.
// Selects, not products with 0, so that a NaN beyond an episode's end stays there.
RL_INLINE float advantage(float reward, float value, float next_value, int terminated, float gamma,
                          float decay, float later) {
  const float error = reward + pick(terminated, 0.0f, gamma * next_value) - value;
  return error + decay * later;
}

}  // namespace rl
