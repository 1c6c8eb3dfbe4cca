// One step of each env, with its autoreset. The launcher defines Env and SAME_STEP.
// state is [STATE, n]. clock is [2, n]: steps in this episode (-1 if a reset is due), and episodes begun.
// On the CPU next_state is state and next_clock is clock: a lane reads all of its own before it writes.
#define RL_STORE(rows, seen)                       \
  rows[Env::OBS * i] = seen.a;                     \
  rows[Env::OBS * i + 1] = seen.b;                 \
  if (Env::OBS > 2) rows[Env::OBS * i + 2] = seen.c; \
  if (Env::OBS > 3) rows[Env::OBS * i + 3] = seen.d; \
  if (Env::OBS > 4) rows[Env::OBS * i + 4] = seen.e; \
  if (Env::OBS > 5) rows[Env::OBS * i + 5] = seen.f;

const int time_limit = int(settings[1]);
const unsigned key0 = settings[2], key1 = settings[3];
RL_INDEPENDENT
for (rl::index i = first; i < last; ++i) {
  const bool wide = Env::STATE > 2;
  const rl::State now = {state[i], state[n + i], wide ? state[2 * n + i] : 0.0f, wide ? state[3 * n + i] : 0.0f};
  const int elapsed = clock[i], episode = clock[n + i];
  const rl::Outcome outcome = Env::advance(now, actions[i]);

  const int due = elapsed < 0;
  const int ended = (1 - due) & outcome.terminated;
  const int timed_out = (1 - due) & (elapsed + 1 >= time_limit);
  const int restart = SAME_STEP ? due | ended | timed_out : due;
  const rl::State fresh = Env::start(rl::episode_bits(key0, key1, unsigned(i), unsigned(episode)));
  const rl::State next = rl::either(restart, fresh, outcome.state);

  next_state[i] = next.a;
  next_state[n + i] = next.b;
  if (wide) next_state[2 * n + i] = next.c;
  if (wide) next_state[3 * n + i] = next.d;
  next_clock[i] = ((elapsed + 1) | -(ended | timed_out)) & (restart - 1);  // 0 if restarted, else -1 if over
  next_clock[n + i] = int(unsigned(episode) + unsigned(restart));
  rewards[i] = rl::pick(due, 0.0f, outcome.reward);
  terminated[i] = ended;
  truncated[i] = timed_out;
  const rl::Observation seen = Env::observe(next);
  RL_STORE(obs, seen)
#if SAME_STEP
  const rl::Observation last_seen = Env::observe(outcome.state);
  RL_STORE(final_obs, last_seen)
  done[i] = ended | timed_out;
#endif
}
