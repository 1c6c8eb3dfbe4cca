// One network on n rows.
const rl::Layers own(layers, depth, activation);
rl::Team team(n * own.multiply_adds() / rl::WORK_PER_THREAD);
rl::Networks networks(own, false);
const rl::index tasks = rl::smaller(rl::ceil_div(n, 2 * rl::CHUNK), rl::MAX_TASKS);
team.run(tasks, [&](rl::index task, rl::index thread) {
  rl::Network& network = networks[thread];
  const rl::index end = rl::part_start(task + 1, tasks, n);
  for (rl::index row = rl::part_start(task, tasks, n); row < end; row += rl::CHUNK) {
    const rl::index rows = rl::smaller(rl::CHUNK, end - row);
    const float* head = network.forward(weights, obs + row * obs_size, nullptr, rows);
    for (rl::index k = 0; k < head_size; ++k)
      for (rl::index r = 0; r < rows; ++r) heads[(row + r) * head_size + k] = head[k * rl::ROW + r];
  }
});
