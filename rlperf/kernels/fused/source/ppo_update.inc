// One gradient step for each minibatch of n rows. The weights are the actor's, log_std, then the critic's.
//
// A minibatch is cut into shards by its size alone, and their gradients are added in order,
// so the weights come out the same on any number of threads.
const rl::index shards = rl::smaller(rl::ceil_div(n, rl::CHUNK), 16);
const rl::index passes = shared ? shards : 2 * shards;  // through one network, for one shard
const rl::index parts = rl::smaller(rl::ceil_div(size, 2560) * 2, rl::MAX_TASKS);
rl::Team team(rl::smaller(passes, 3 * n * minibatches * size / rl::WORK_PER_THREAD));
rl::Networks actors({actor, actor_depth, activation}, true), critics({critic, critic_depth, activation}, true);
rl::Floats gradients(shards * size);
float* const gradient = gradients.data();  // the first shard's, and then the sum
rl::Sums sums[rl::MAX_TASKS], norms[rl::MAX_TASKS];

std::vector<rl::Standardisation> standard(minibatches);
const rl::index groups = rl::smaller(minibatches, 16);
team.run(groups, [&](rl::index group, rl::index) {
  for (rl::index m = group; m < minibatches; m += groups) standard[m] = rl::standardisation(advantages, order + m * n, n);
});

for (rl::index m = 0; m < minibatches; ++m) {
  team.run(passes, [&](rl::index task, rl::index thread) {
    const bool is_actor = task < shards, is_critic = shared || !is_actor;
    const rl::index shard = task % shards, begin = rl::part_start(shard, shards, n), end = rl::part_start(shard + 1, shards, n);
    rl::Network& network = is_actor ? actors[thread] : critics[thread];
    rl::Loss loss{actions, log_probs, advantages, returns, float(clip), float(value_coef),
                  float(entropy_coef), 1.0f / n, standard[m].mean, standard[m].scale};
    float* const own = gradient + shard * size;
    for (rl::index k = log_std; is_actor && k < log_std + action_size; ++k) own[k] = 0;
    for (rl::index start = begin; start < end; start += rl::CHUNK) {
      const rl::index rows = rl::smaller(rl::CHUNK, end - start);
      const unsigned* chosen = order + m * n + start;
      for (rl::index r = rows; r < rl::smaller(2 * rl::CHUNK, end - start); ++r) {
        __builtin_prefetch(obs + chosen[r] * network.inputs());
        if (is_critic) __builtin_prefetch(returns + chosen[r]);
        if (is_actor) __builtin_prefetch(advantages + chosen[r]), __builtin_prefetch(log_probs + chosen[r]), __builtin_prefetch(actions + chosen[r]);
      }
      float* head = network.forward(weights, obs, chosen, rows);
      if (is_critic) loss.value(head + (network.outputs() - 1) * rl::ROW, chosen, rows);
      if (is_actor && continuous) loss.gaussian(head, action_size, weights + log_std, own + log_std, chosen, rows);
      if (is_actor && !continuous) loss.categorical(head, action_size, chosen, rows);
      network.backward(weights, own, start > begin, rows);
    }
    for (int k = 0; k < rl::GRAD_NORM; ++k) sums[task].of[k] += rl::total(loss.sums[k]);
  });

  team.run(parts, [&](rl::index part, rl::index) {
    rl::Vector squares = {};
    for (rl::index i = rl::part_start(part, parts, size), end = rl::part_start(part + 1, parts, size); i < end; i += rl::LANES) {
      rl::Vector sum = rl::load(gradient + i);
      for (rl::index shard = 1; shard < shards; ++shard) sum += rl::load(gradient + shard * size + i);
      sum *= rl::load(trainable + i);
      rl::store(gradient + i, sum);
      squares += sum * sum;
    }
    norms[part].of[0] = rl::total(squares);
  });
  double squared_norm = 0;
  for (rl::index part = 0; part < parts; ++part) squared_norm += norms[part].of[0];
  const double norm = __builtin_sqrt(squared_norm), allowed = max_grad_norm / (norm + 1e-6);
  sums[0].of[rl::GRAD_NORM] += norm * n;

  team.run(parts, [&](rl::index part, rl::index) {
    rl::adam(weights, moments, moments + size, gradient, trainable, rl::part_start(part, parts, size),
             rl::part_start(part + 1, parts, size), updates + m + 1, learning_rate, allowed > 1 ? 1 : allowed);
  });
}

for (int k = 0; k < rl::DIAGNOSTICS; ++k) {
  diagnostics[k] = 0;
  for (rl::index task = 0; task < passes; ++task) diagnostics[k] += sums[task].of[k] / (n * minibatches);
}
