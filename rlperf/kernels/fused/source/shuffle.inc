// For each epoch, the n `rows` in a random order, repeated up to its length.
const rl::index tasks = rl::smaller(epochs, rl::MAX_TASKS);
rl::Team team(rl::smaller(tasks, n * epochs / 65536));
team.run(tasks, [&](rl::index task, rl::index) {
  for (rl::index epoch = task; epoch < epochs; epoch += tasks) {
    unsigned* shuffled = order + epoch * length;
    unsigned long long counter = seeds[epoch];
    for (rl::index i = 0; i < n; ++i) {  // Fisher and Yates's shuffle, with SplitMix64
      unsigned long long bits = counter += 0x9e3779b97f4a7c15;
      bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
      bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
      const rl::index j = (unsigned __int128)(bits ^ bits >> 31) * (i + 1) >> 64;
      shuffled[i] = shuffled[j];
      shuffled[j] = rows[i];
    }
    for (rl::index i = n; i < length; ++i) shuffled[i] = shuffled[i - n];
  }
});
