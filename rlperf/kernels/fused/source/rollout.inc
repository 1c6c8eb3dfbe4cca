// A policy plays n envs for some steps. Envs are independent, so each CHUNK of them plays through on its own.
// `step_envs` is the address of the env kernel's `lanes`. `obs` has its first step set, and `next_obs` is the same a step on.
// `seconds` gets what all threads together spent in the policy, and in the env.
const rl::Layers own(layers, depth, activation);
const rl::index tasks = rl::smaller(rl::ceil_div(n, rl::CHUNK), rl::MAX_TASKS);
rl::Team team(rl::smaller(tasks, n * steps * own.multiply_adds() / rl::WORK_PER_THREAD));
rl::Networks actors(own, false);
double spent[rl::MAX_TASKS][2] = {};

team.run(tasks, [&](rl::index task, rl::index thread) {
  rl::Network& actor = actors[thread];
  EnvArguments env = {};
  env.n = n, env.time_limit = time_limit, env.key0 = key0, env.key1 = key1;
  env.state = env.next_state = state, env.clock = env.next_clock = clock, env.done = done;
  double in_policy = 0, in_env = 0, mark = rl::now();
  const rl::index end = rl::part_start(task + 1, tasks, n);
  for (rl::index start = rl::part_start(task, tasks, n); start < end; start += rl::CHUNK) {
    const rl::index rows = rl::smaller(rl::CHUNK, end - start);
    for (rl::index t = 0; t < steps; ++t) {
      const rl::index at = t * n + start;
      float* head = actor.forward(weights, obs + at * obs_size, nullptr, rows);
      float* drawn = actions + at * width;
      if (continuous) {
        rl::draw_gaussian(head, action_size, weights + log_std, noise + at * width, drawn, log_probs + at, rows);
        for (rl::index r = 0; r < rows; ++r)
          for (rl::index k = 0; k < width; ++k)
            clipped_actions[(start + r) * width + k] = rl::clipped(drawn[r * width + k], lowest[k], highest[k]);
      } else {
        rl::draw_categorical(head, action_size, noise + at, drawn, log_probs + at, rows);
      }
      env.actions = continuous ? clipped_actions : actions + t * n;
      env.obs = next_obs + t * n * obs_size, env.final_obs = final_obs + t * n * obs_size;
      env.rewards = rewards + t * n, env.terminated = terminated + t * n, env.truncated = truncated + t * n;
      const double acted = rl::now();
      ((void (*)(const void*, rl::index, rl::index))step_envs)(&env, start, start + rows);
      in_policy += acted - mark;
      mark = rl::now();
      in_env += mark - acted;
    }
  }
  spent[task][0] = in_policy, spent[task][1] = in_env;
});
seconds[0] = seconds[1] = 0;
for (rl::index task = 0; task < tasks; ++task) seconds[0] += spent[task][0], seconds[1] += spent[task][1];
