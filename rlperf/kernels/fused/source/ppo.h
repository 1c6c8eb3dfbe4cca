// PPO's loss on a chunk of rows, and its gradient. ppo/portable.py has the same in MLX, and names the diagnostics.
namespace rl {

struct alignas(128) Sums {
  double of[DIAGNOSTICS] = {};
};

RL_INLINE Vector gather(const float* column, index stride, const unsigned* order, index rows) {
  float values[LANES] = {};
  for (index r = 0; r < smaller(rows, LANES); ++r) values[r] = column[order[r] * stride];
  return load(values);
}

RL_INLINE Integers first_lanes(index count) {
  Integers lanes;
  for (int k = 0; k < LANES; ++k) lanes[k] = k;
  return lanes < int(count);
}

// Each of the three losses overwrites `head`, [size, ROW], with the loss's gradient there.
struct Loss {
  const float *actions, *log_probs, *advantages, *returns;
  float clip, value_coef, entropy_coef, share;  // share: 1 / rows in the minibatch
  float advantage_mean, advantage_scale;
  Vector sums[DIAGNOSTICS] = {};

  // The loss's gradient in the log-probability.
  RL_INLINE Vector surrogate(Vector log_prob, Vector entropy, const unsigned* order, index rows) {
    const Integers real = first_lanes(rows);
    const Vector advantage = (gather(advantages, 1, order, rows) - advantage_mean) * advantage_scale;
    const Vector log_ratio = only(real, log_prob - gather(log_probs, 1, order, rows)), ratio = exp(log_ratio);
    const Vector plain = ratio * advantage, limited = clipped(ratio, 1 - clip, 1 + clip) * advantage;
    sums[POLICY_LOSS] -= only(real, at_most(plain, limited));
    sums[ENTROPY] += only(real, entropy);
    sums[APPROX_KL] += ratio - 1.0f - log_ratio;
    sums[CLIP_FRACTION] += only((ratio - 1.0f > clip) | (1.0f - ratio > clip), splat(1));
    return only(real & ~(limited < plain), -plain * share);
  }

  void categorical(float* head, index size, const unsigned* order, index rows) {
    for (; rows > 0; rows -= LANES, head += LANES, order += LANES) {
      log_softmax(head, size);
      const Vector action = gather(actions, 1, order, rows);
      Vector entropy = {}, log_prob = {};
      for (index k = 0; k < size; ++k) {
        const Vector log_p = load(head + k * ROW);
        entropy -= exp(log_p) * log_p;
        log_prob += only(action == float(k), log_p);
      }
      const Vector gradient = surrogate(log_prob, entropy, order, rows);
      for (index k = 0; k < size; ++k) {
        const Vector log_p = load(head + k * ROW), p = exp(log_p), chosen = only(action == float(k), splat(1));
        store(head + k * ROW, gradient * (chosen - p) + entropy_coef * share * p * (log_p + entropy));
      }
    }
  }

  void gaussian(float* head, index size, const float* log_std, float* log_std_gradient, const unsigned* order, index rows) {
    for (; rows > 0; rows -= LANES, head += LANES, order += LANES) {
      Vector entropy = {}, log_prob = {};
      for (index k = 0; k < size; ++k) {
        const Vector error = gather(actions + k, size, order, rows) - load(head + k * ROW);
        const Vector z = error * __builtin_expf(-log_std[k]);
        store(head + k * ROW, z);
        log_prob -= 0.5f * z * z + log_std[k] + RL_HALF_LOG_TWO_PI;
        entropy += log_std[k] + 0.5f + RL_HALF_LOG_TWO_PI;
      }
      const Vector gradient = surrogate(log_prob, entropy, order, rows);
      for (index k = 0; k < size; ++k) {
        const Vector z = load(head + k * ROW);
        log_std_gradient[k] += total(only(first_lanes(rows), gradient * (z * z - 1.0f) - entropy_coef * share));
        store(head + k * ROW, gradient * z * __builtin_expf(-log_std[k]));
      }
    }
  }

  void value(float* head, const unsigned* order, index rows) {
    for (; rows > 0; rows -= LANES, head += LANES, order += LANES) {
      const Vector error = only(first_lanes(rows), load(head) - gather(returns, 1, order, rows));
      sums[VALUE_LOSS] += error * error;
      store(head, 2 * value_coef * share * error);
    }
  }
};

struct Standardisation {
  float mean, scale;
};

inline Standardisation standardisation(const float* column, const unsigned* order, index rows) {
  const double pivot = column[order[0]];  // or a large mean would swallow the variance
  double sum = 0, squares = 0;
  for (index r = 0; r < rows; ++r) {
    const double x = column[order[r]] - pivot;
    sum += x, squares += x * x;
  }
  const double variance = squares / rows - sum / rows * (sum / rows);
  return {float(pivot + sum / rows), float(1 / (__builtin_sqrt(variance < 0 ? 0 : variance) + 1e-8))};
}

// Adam's `step`-th step on the weights from `start` to `end`. A weight whose `trainable` is 0 stays, with its moments.
inline void adam(float* weights, float* means, float* squares, const float* gradient, const float* trainable,
                 index start, index end, double step, float rate, float scale) {
  const float stride = rate / (1 - __builtin_pow(0.9, step)), unbias = 1 / __builtin_sqrt(1 - __builtin_pow(0.999, step));
  RL_INDEPENDENT
  for (index i = start; i < end; ++i) {
    const float g = gradient[i] * scale;
    means[i] += trainable[i] * 0.1f * (g - means[i]);
    squares[i] += trainable[i] * 0.001f * (g * g - squares[i]);
    weights[i] -= trainable[i] * stride * means[i] / (__builtin_sqrtf(squares[i]) * unbias + 1e-5f);
  }
}

}  // namespace rl
