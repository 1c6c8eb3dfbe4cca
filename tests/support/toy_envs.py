"""Small envs whose right answers are known."""

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

MODES = list(AutoresetMode)


class Counting(gym.Env):
    """The observation is the step's index and the reward is 1. Costs are charged to a fake clock."""

    metadata = {"render_modes": ["rgb_array", "human", "rgb_array_list"], "render_fps": 30}

    def __init__(self, length=3, *, terminates=False, clock=None, costs=None, render_mode=None):
        self.observation_space = gym.spaces.Box(0, np.inf, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(5)
        self.length, self.terminates, self.render_mode = length, terminates, render_mode
        self.clock, self.costs = clock, costs or {}
        self.index, self.closed, self.actions, self.resets = None, False, [], []
        self.spend("init")

    def spend(self, operation):
        if self.clock:
            self.clock.advance(self.costs.get(operation, 0))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.spend("reset")
        self.resets.append((seed, options))
        self.index = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.index < self.length, "stepped past the end of an episode"
        self.spend("step")
        self.actions.append(action)
        self.index += 1
        over = self.index == self.length
        obs = np.full(1, self.index, np.float32)
        return obs, 1.0, over and self.terminates, over and not self.terminates, {}

    def render(self):
        assert self.index is not None, "rendered before a reset"
        self.spend("render")
        return np.zeros((2, 2, 3), np.uint8)

    def close(self):
        self.spend("close")
        self.closed = True


def counting_vector(mode, lengths=(3, 3), copy=True, **kwargs):
    makers = [lambda length=length: Counting(length, **kwargs) for length in lengths]
    return SyncVectorEnv(makers, autoreset_mode=mode, copy=copy)


def play(env, episodes, action=0):
    for _ in range(episodes):
        env.reset()
        while not any((result := env.step(action))[2:4]):
            pass
    return result[4]
