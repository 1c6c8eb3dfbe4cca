// Generalised advantage estimation over [steps, n], from the last step back.
// On the CPU advantages may be rewards and returns may be values: each entry is read before it is written.
#define RL_ENDS(at) ((terminated[at] != 0) | (truncated[at] != 0))
#define RL_STEP(at, later)                                                                               \
  const float estimate =                                                                                 \
      rl::advantage(rewards[at], values[at], next_values[at], terminated[at] != 0, float(gamma), float(decay), later); \
  returns[at] = estimate + values[at];                                                                   \
  advantages[at] = estimate;

// Few lanes: each runs back in time on its own, with its carry in a register.
// Many: only the last row does, and the rest go row by row, which vectorises.
const rl::index by_row = last - first < 4 ? 0 : steps - 1;
for (rl::index i = first; i < last; ++i) {
  float carry = 0.0f;
  for (rl::index t = steps; t > by_row; --t) {
    if (RL_ENDS((t - 1) * n + i)) carry = 0.0f;  // a select would lengthen the chain from step to step
    RL_STEP((t - 1) * n + i, carry)
    carry = estimate;
  }
}
#define RL_ROW(from, count)                                                                   \
  RL_INDEPENDENT                                                                              \
  for (rl::index k = 0; k < (count); ++k) {                                                   \
    const rl::index at = (t - 1) * n + (from) + k;                                            \
    RL_STEP(at, rl::pick(RL_ENDS(at), 0.0f, advantages[at + n]))                              \
  }
// A row goes from its end too: one unbroken walk down through memory is what the processor prefetches best.
// GCC's vector loops take 32 lanes or more at a time here, so blocks of 16 have their own.
for (rl::index t = by_row; t > 0; --t) {
  rl::index end = last;
  for (; end - first >= 64; end -= 64) { RL_ROW(end - 64, 64) }
  for (; end - first >= 16; end -= 16) { RL_ROW(end - 16, 16) }
  RL_ROW(first, end - first)
}
