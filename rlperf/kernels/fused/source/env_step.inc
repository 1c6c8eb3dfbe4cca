// One step of each env, with its autoreset. envs/fused.py defines Env, SAME_STEP and the RL_EACH macros.
// state is [variables, n]. clock is [2, n]: steps in this episode (-1 if a reset is due), and episodes begun.
// On the CPU next_state is state and next_clock is clock: a lane reads all of its own before it writes.
#define RL_READ(variable, row) now.variable = state[(row) * n + i];
#define RL_WRITE(variable, row) next_state[(row) * n + i] = next.variable;
#define RL_TAKE(k) action.at[k] = actions[Env::ACTIONS * i + (k)];
#define RL_SHOW(k) obs[Env::OBS * i + (k)] = seen.at[k];
#define RL_SHOW_FINAL(k) final_obs[Env::OBS * i + (k)] = seen.at[k];

RL_INDEPENDENT
for (rl::index i = first; i < last; ++i) {
  Env::State now;
  RL_EACH_VARIABLE(RL_READ)
  const int elapsed = clock[i];
#if RL_DISCRETE
  const Env::Action action = int(actions[i]);
#else
  Env::Action action;
  RL_EACH_ACTION(RL_TAKE)
#endif
#if RL_DRAWS
  const rl::Random episode = rl::episode_bits(unsigned(key0), unsigned(key1), unsigned(i), unsigned(clock[n + i]));
  const Env::Outcome outcome = Env::advance(now, action, rl::step_bits(episode, unsigned(elapsed)));
#else
  const Env::Outcome outcome = Env::advance(now, action);
#endif

  const int due = elapsed < 0;
  const int ended = (1 - due) & (outcome.terminated != 0);
  const int timed_out = (1 - due) & (elapsed + 1 >= int(time_limit));
  const int restart = SAME_STEP ? due | ended | timed_out : due;
  const Env::State next = outcome.state;
  RL_EACH_VARIABLE(RL_WRITE)
  next_clock[i] = ((elapsed + 1) | -(ended | timed_out)) & (restart - 1);  // 0 if restarted, else -1 if over
#if defined(__METAL_VERSION__)
  next_clock[n + i] = clock[n + i];
#endif
  rewards[i] = rl::pick(due, 0.0f, outcome.reward);
  terminated[i] = ended;
  truncated[i] = timed_out;
  const Env::Observation seen = Env::observe(next);
  RL_EACH_OBS(RL_SHOW)
#if SAME_STEP
  RL_EACH_OBS(RL_SHOW_FINAL)
  done[i] = ended | timed_out;
#endif
}

// Few envs restart in a step, so they are picked out, and the loop above computes no start.
#if defined(__METAL_VERSION__)
for (rl::index i = first; i < last && next_clock[i] == 0; ++i) {
#else
for (rl::index block = first; block < last; block += 64)
  for (unsigned long restarted = rl::zeros_among(next_clock + block, last - block); restarted; restarted &= restarted - 1) {
    const rl::index i = block + __builtin_ctzl(restarted);
#endif
    const unsigned episode = unsigned(clock[n + i]);
    next_clock[n + i] = int(episode + 1);
    const Env::State next = Env::start(rl::episode_bits(unsigned(key0), unsigned(key1), unsigned(i), episode));
    RL_EACH_VARIABLE(RL_WRITE)
    const Env::Observation seen = Env::observe(next);
    RL_EACH_OBS(RL_SHOW)
  }
