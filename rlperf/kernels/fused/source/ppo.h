// PPO's loss for one row, and its slope. ppo/portable.py has the same in MLX.
namespace rl {

struct ActorLoss {
  float clip, entropy_coef, share;  // share: 1 / rows in the minibatch
  double policy_loss = 0, entropy = 0, approx_kl = 0, clip_fraction = 0;

  // The loss's slope in the log-probability.
  float surrogate(float log_ratio, float advantage, float row_entropy) {
    const float ratio = std::exp(log_ratio);
    const float plain = ratio * advantage, limited = clipped(ratio, 1 - clip, 1 + clip) * advantage;
    policy_loss -= std::min(plain, limited);
    entropy += row_entropy;
    approx_kl += ratio - 1 - log_ratio;
    clip_fraction += std::abs(ratio - 1) > clip;
    return limited < plain ? 0.0f : -plain * share;
  }

  // These two overwrite `head` with the loss's slope there.
  void categorical(float* head, float* odds, index size, float action, float old_log_prob, float advantage) {
    const float top = *std::max_element(head, head + size);
    float total = 0, row_entropy = 0, log_prob = 0;
    for (index k = 0; k < size; ++k) total += odds[k] = std::exp(head[k] - top);
    const float log_total = top + std::log(total);
    for (index k = 0; k < size; ++k) {
      head[k] -= log_total;
      odds[k] /= total;
      row_entropy -= odds[k] * head[k];
      log_prob += pick(float(k) == action, head[k], 0.0f);
    }
    const float slope = surrogate(log_prob - old_log_prob, advantage, row_entropy);
    for (index k = 0; k < size; ++k)
      head[k] = slope * ((float(k) == action) - odds[k]) + entropy_coef * share * odds[k] * (head[k] + row_entropy);
  }

  void gaussian(float* head, const float* log_std, const float* per_std, float* log_std_slope, index size,
                const float* action, float old_log_prob, float advantage) {
    const float half_log_two_pi = 0.918938533f;
    float log_prob = 0, row_entropy = 0;
    for (index k = 0; k < size; ++k) {
      head[k] = (action[k] - head[k]) * per_std[k];
      log_prob -= 0.5f * head[k] * head[k] + log_std[k] + half_log_two_pi;
      row_entropy += log_std[k] + 0.5f + half_log_two_pi;
    }
    const float slope = surrogate(log_prob - old_log_prob, advantage, row_entropy);
    for (index k = 0; k < size; ++k) {
      log_std_slope[k] += slope * (head[k] * head[k] - 1) - entropy_coef * share;
      head[k] *= slope * per_std[k];
    }
  }
};

// Clips the gradient's norm, which it returns, and takes Adam's `step`-th step. `size` is padded.
inline float adam(float* weights, float* moments, const float* gradient, index size, double step, float rate,
                  float max_norm) {
  float squares[PAD] = {}, total = 0;
  for (index i = 0; i < size; i += PAD)
    for (int k = 0; k < PAD; ++k) squares[k] += gradient[i + k] * gradient[i + k];
  for (float square : squares) total += square;
  const float norm = std::sqrt(total), scale = std::min(max_norm / (norm + 1e-6f), 1.0f);
  const float stride = rate / (1 - std::pow(0.9, step)), unbias = 1 / std::sqrt(1 - std::pow(0.999, step));
  RL_INDEPENDENT
  for (index i = 0; i < size; ++i) {
    const float g = gradient[i] * scale;
    const float mean = moments[i] = 0.9f * moments[i] + 0.1f * g;
    const float square = moments[size + i] = 0.999f * moments[size + i] + 0.001f * g * g;
    weights[i] -= stride * mean / (std::sqrt(square) * unbias + 1e-5f);
  }
  return norm;
}

}  // namespace rl
