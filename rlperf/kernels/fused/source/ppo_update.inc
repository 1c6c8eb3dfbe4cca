// One gradient step for each minibatch of n rows. The weights are the actor's, the critic's, then log_std.
// settings: n, minibatches, steps taken before, continuous, action size, layers, their inputs.
// coefficients: clip, value_coef, entropy_coef, max_grad_norm, learning rate.
const rl::index minibatches = settings[1], action_size = settings[4], obs_size = settings[6];
const bool continuous = settings[3];
rl::Network actor(settings + 6, settings[5], action_size, 0, n);
rl::Network critic(settings + 6, settings[5], 1, actor.offsets.back(), n);
rl::Backpropagation actor_back(actor), critic_back(critic);
const rl::index log_std = critic.offsets.back(), size = log_std + rl::padded(action_size);
rl::Floats gradient(size), x(rl::CHUNK * obs_size), per_action(action_size);
rl::ActorLoss loss{coefficients[0], coefficients[2], 1.0f / n};
double value_loss = 0, norms = 0;

for (rl::index m = 0; m < minibatches; ++m) {
  const unsigned* rows = order + m * n;
  double mean = 0, variance = 0;
  for (rl::index i = first; i < last; ++i) mean += advantages[rows[i]];
  mean /= n;
  for (rl::index i = first; i < last; ++i) variance += (advantages[rows[i]] - mean) * (advantages[rows[i]] - mean);
  const float per_spread = 1 / (std::sqrt(variance / n) + 1e-8);

  std::fill_n(gradient.data(), size, 0.0f);
  actor_back.load(weights);
  critic_back.load(weights);
  for (rl::index k = 0; continuous && k < action_size; ++k) per_action.data()[k] = std::exp(-weights[log_std + k]);
  for (rl::index start = first; start < last; start += rl::CHUNK) {
    const rl::index count = std::min<rl::index>(rl::CHUNK, last - start);
    for (rl::index r = 0; r < count; ++r) std::copy_n(obs + rows[start + r] * obs_size, obs_size, x.data() + r * obs_size);

    float* head = actor.forward(weights, x.data(), count);
    for (rl::index r = 0; r < count; ++r, head += rl::padded(action_size)) {
      const rl::index row = rows[start + r];
      const float advantage = (advantages[row] - mean) * per_spread;
      if (continuous)
        loss.gaussian(head, weights + log_std, per_action.data(), gradient.data() + log_std, action_size,
                      actions + row * action_size, log_probs[row], advantage);
      else
        loss.categorical(head, per_action.data(), action_size, actions[row], log_probs[row], advantage);
    }
    actor_back.run(gradient.data(), x.data(), count);

    float* value = critic.forward(weights, x.data(), count);
    for (rl::index r = 0; r < count; ++r, value += rl::PAD) {
      const float error = *value - returns[rows[start + r]];
      value_loss += error * error;
      *value = 2 * coefficients[1] * loss.share * error;
    }
    critic_back.run(gradient.data(), x.data(), count);
  }
  norms += rl::adam(weights, moments, gradient.data(), size, settings[2] + m + 1.0, coefficients[4], coefficients[3]);
}

const double sums[] = {loss.policy_loss, value_loss, loss.entropy, loss.approx_kl, loss.clip_fraction, norms * n};
for (int k = 0; k < 6; ++k) diagnostics[k] = sums[k] / (n * minibatches);
