// Refuses a discrete action that is none of the choices, before any state has changed.
if (Env::CHOICES > 0) {
  int strays = 0;
  for (rl::index i = first; i < last; ++i) {
    const float action = actions[i];
    strays += 1 - ((action == 0.0f) | (action == 1.0f) | (action == float(Env::CHOICES - 1)));
  }
  static_assert(Env::CHOICES <= 3, "the test above lists the choices");
  if (strays) return 1;
}
