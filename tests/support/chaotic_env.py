"""A chaotic env whose steps a test can edit."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Lorenz(gym.Env):
    """A chaotic env. `edit` takes the step's number and its five values, and may change those in place."""

    metadata = {"render_modes": ["rgb_array"]}
    render_mode = "rgb_array"
    action_space = spaces.Discrete(3)

    def __init__(self, edit=None, reordered=False, dtype=np.float64, length=200, dt=0.02):
        self.edit, self.reordered, self.dtype, self.length, self.dt = edit, reordered, dtype, length, dt
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,), dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.t = self.np_random.uniform(1, 9, 3).astype(self.dtype), 0
        return self.state.copy(), {}

    def step(self, action):
        (x, y, z), dt = self.state, self.dt / 4
        for _ in range(4):
            dy = 28 * x - x * z - y if self.reordered else x * (28 - z) - y
            x, y, z = x + dt * (10 * (y - x) + int(action) - 1), y + dt * dy, z + dt * (x * y - 8 / 3 * z)
        self.state, self.t = np.array([x, y, z], self.dtype), self.t + 1
        result = [self.state.copy(), -abs(float(x)), False, self.t >= self.length, {}]
        if self.edit:
            self.edit(self.t, result)
        return tuple(result)

    def render(self):
        return np.full((2, 2, 3), self.t % 7, np.uint8)


def adding(amount, place, steps):
    def edit(t, result):
        if t in steps and place == "observation":
            result[0][2] += amount
        elif t in steps:
            result[1] += amount

    return edit
