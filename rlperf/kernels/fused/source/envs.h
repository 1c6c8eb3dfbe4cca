// The physics of Gymnasium's classic-control envs. envs/dynamics.py has the same in MLX.
namespace rl {

// An env uses the first STATE and OBS of these. CHOICES is 0 where the action is continuous.
struct State {
  float a, b, c, d;
};
struct Observation {
  float a, b, c, d, e, f;
};
struct Outcome {
  State state;
  float reward;
  int terminated;
};

RL_INLINE State either(int condition, State x, State y) {
  return {pick(condition, x.a, y.a), pick(condition, x.b, y.b), pick(condition, x.c, y.c),
          pick(condition, x.d, y.d)};
}

RL_INLINE State uniform_state(unsigned bits, float bound) {
  return {uniform_draw(bits, 0, -bound, bound), uniform_draw(bits, 1, -bound, bound),
          uniform_draw(bits, 2, -bound, bound), uniform_draw(bits, 3, -bound, bound)};
}

// Position, velocity, pole angle, angular velocity.
struct CartPole {
  enum { STATE = 4, OBS = 4, CHOICES = 2 };
  static RL_INLINE State start(unsigned bits) { return uniform_state(bits, 0.05f); }
  static RL_INLINE Observation observe(State s) { return {s.a, s.b, s.c, s.d, 0.0f, 0.0f}; }
  static RL_INLINE Outcome advance(State s, float action) {
    const float per_mass = 1.0f / 1.1f, pole_moment = 0.05f, dt = 0.02f, tilt_limit = RL_PI / 15;
    const Direction pole = direction(s.c);
    const float push = (pick(action > 0.5f, 10.0f, -10.0f) + pole_moment * s.d * s.d * pole.sine) * per_mass;
    const float inertia = 2.0f / 3 - pole_moment * per_mass * pole.cosine * pole.cosine;
    const float spin_up = (9.8f * pole.sine - pole.cosine * push) / inertia;
    const float speed_up = push - pole_moment * per_mass * spin_up * pole.cosine;
    const State next = {s.a + dt * s.b, s.b + dt * speed_up, s.c + dt * s.d, s.d + dt * spin_up};
    return {next, 1.0f, (next.a < -2.4f) | (next.a > 2.4f) | (next.c < -tilt_limit) | (next.c > tilt_limit)};
  }
};

// Angle from upright, angular velocity.
struct Pendulum {
  enum { STATE = 2, OBS = 3, CHOICES = 0 };
  static RL_INLINE State start(unsigned bits) {
    return {uniform_draw(bits, 0, -RL_PI, RL_PI), uniform_draw(bits, 1, -1.0f, 1.0f), 0.0f, 0.0f};
  }
  static RL_INLINE Observation observe(State s) {
    const Direction rod = direction(s.a);
    return {rod.cosine, rod.sine, s.b, 0.0f, 0.0f, 0.0f};
  }
  static RL_INLINE Outcome advance(State s, float action) {
    const float angle = wrapped(s.a), torque = clipped(action, -2.0f, 2.0f), dt = 0.05f;
    const float cost = angle * angle + 0.1f * s.b * s.b + 0.001f * torque * torque;
    const float spin = clipped(s.b + dt * (15.0f * direction(angle).sine + 3.0f * torque), -8.0f, 8.0f);
    return {{angle + dt * spin, spin, 0.0f, 0.0f}, -cost, 0};
  }
};

// Position, velocity.
struct Valley {
  static RL_INLINE State start(unsigned bits) { return {uniform_draw(bits, 0, -0.6f, -0.4f), 0.0f, 0.0f, 0.0f}; }
  static RL_INLINE Observation observe(State s) { return {s.a, s.b, 0.0f, 0.0f, 0.0f, 0.0f}; }
  static RL_INLINE State roll(State s, float thrust) {
    const float speed = clipped(s.b + thrust - 0.0025f * direction(3.0f * s.a).cosine, -0.07f, 0.07f);
    const float position = clipped(s.a + speed, -1.2f, 0.6f);
    return {position, pick((position <= -1.2f) & (speed < 0.0f), 0.0f, speed), 0.0f, 0.0f};
  }
};

struct MountainCar {
  enum { STATE = 2, OBS = 2, CHOICES = 3 };
  static RL_INLINE State start(unsigned bits) { return Valley::start(bits); }
  static RL_INLINE Observation observe(State s) { return Valley::observe(s); }
  static RL_INLINE Outcome advance(State s, float action) {
    const State next = Valley::roll(s, 0.001f * (action - 1.0f));
    return {next, -1.0f, (next.a >= 0.5f) & (next.b >= 0.0f)};
  }
};

struct MountainCarContinuous {
  enum { STATE = 2, OBS = 2, CHOICES = 0 };
  static RL_INLINE State start(unsigned bits) { return Valley::start(bits); }
  static RL_INLINE Observation observe(State s) { return Valley::observe(s); }
  static RL_INLINE Outcome advance(State s, float action) {
    const State next = Valley::roll(s, 0.0015f * clipped(action, -1.0f, 1.0f));
    const int arrived = (next.a >= 0.45f) & (next.b >= 0.0f);
    return {next, 100.0f * float(arrived) - 0.1f * action * action, arrived};
  }
};

// Shoulder angle, elbow angle, and their velocities.
struct Acrobot {
  enum { STATE = 4, OBS = 6, CHOICES = 3 };
  static RL_INLINE State start(unsigned bits) { return uniform_state(bits, 0.1f); }
  static RL_INLINE Observation observe(State s) {
    const Direction shoulder = direction(s.a), elbow = direction(s.b);
    return {shoulder.cosine, shoulder.sine, elbow.cosine, elbow.sine, s.c, s.d};
  }
  // Sutton and Barto's equations, with unit masses, lengths and inertias folded in.
  static RL_INLINE State slope(State s, float torque) {
    const Direction shoulder = direction(s.a), elbow = direction(s.b);
    const float per_inertia = 1.0f / (3.5f + elbow.cosine), coupling = 1.25f + 0.5f * elbow.cosine;
    const float lower = 4.9f * (shoulder.sine * elbow.cosine + shoulder.cosine * elbow.sine);
    const float upper = lower + 14.7f * shoulder.sine - elbow.sine * s.d * (0.5f * s.d + s.c);
    const float drive = torque + coupling * per_inertia * upper - 0.5f * s.c * s.c * elbow.sine - lower;
    const float elbow_spin_up = drive / (1.25f - coupling * coupling * per_inertia);
    return {s.c, s.d, -(coupling * elbow_spin_up + upper) * per_inertia, elbow_spin_up};
  }
  static RL_INLINE State along(State s, State rate, float dt) {
    return {s.a + dt * rate.a, s.b + dt * rate.b, s.c + dt * rate.c, s.d + dt * rate.d};
  }
  static RL_INLINE Outcome advance(State s, float action) {
    const float torque = action - 1.0f, dt = 0.2f;
    const State k1 = slope(s, torque);
    const State k2 = slope(along(s, k1, dt / 2), torque);
    const State k3 = slope(along(s, k2, dt / 2), torque);
    const State k4 = slope(along(s, k3, dt), torque);
    const State raw = along(s, along(along(k1, k4, 1.0f), along(k2, k3, 1.0f), 2.0f), dt / 6);
    const State next = {wrapped(raw.a), wrapped(raw.b), clipped(raw.c, -4 * RL_PI, 4 * RL_PI),
                        clipped(raw.d, -9 * RL_PI, 9 * RL_PI)};
    const int up = -direction(next.a).cosine - direction(next.a + next.b).cosine > 1.0f;
    return {next, float(up) - 1.0f, up};
  }
};

}  // namespace rl
