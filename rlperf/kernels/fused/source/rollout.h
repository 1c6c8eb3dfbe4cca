// Drawing actions from a network's head, [size, ROW], with noise that the caller supplies.
#include <chrono>

namespace rl {

// By the inverse of the cumulative distribution, from uniform noise.
inline void draw_categorical(float* head, index size, const float* noise, float* actions, float* log_probs, index rows) {
  for (index r = 0; r < rows; r += LANES) {
    const index bytes = 4 * smaller(LANES, rows - r);
    log_softmax(head + r, size);
    Vector uniform = {}, below = {}, action = {}, log_prob = load(head + r);
    __builtin_memcpy(&uniform, noise + r, bytes);
    for (index k = 1; k < size; ++k) {
      below += exp(load(head + (k - 1) * ROW + r));
      const Vector candidate = load(head + k * ROW + r);
      const Integers taken = (uniform >= below) & (candidate > -87.0f);  // rounding never picks the impossible
      action = taken ? splat(k) : action;
      log_prob = taken ? candidate : log_prob;
    }
    __builtin_memcpy(actions + r, &action, bytes);
    __builtin_memcpy(log_probs + r, &log_prob, bytes);
  }
}

// From standard normal noise.
inline void draw_gaussian(const float* head, index size, const float* log_std, const float* noise, float* actions,
                          float* log_probs, index rows) {
  for (index r = 0; r < rows; ++r) log_probs[r] = 0;
  for (index k = 0; k < size; ++k) {
    const float std = __builtin_expf(log_std[k]);
    for (index r = 0; r < rows; ++r) {
      const float z = noise[r * size + k];
      actions[r * size + k] = head[k * ROW + r] + std * z;
      log_probs[r] -= 0.5f * z * z + log_std[k] + RL_HALF_LOG_TWO_PI;
    }
  }
}

inline double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace rl
