namespace rl {

// Selects, not products with 0, so that a NaN beyond an episode's end stays there.
RL_INLINE float advantage(float reward, float value, float next_value, int terminated, int truncated,
                          float gamma, float decay, float later) {
  const float error = reward + pick(terminated, 0.0f, gamma * next_value) - value;
  return error + decay * pick(terminated | truncated, 0.0f, later);
}

}  // namespace rl
