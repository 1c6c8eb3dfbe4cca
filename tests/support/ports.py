"""Ports of Gymnasium's envs, right and wrong."""

import time

import gymnasium as gym
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv


def cartpole(num_envs=64, **changes):
    """Gymnasium's NumPy CartPole, with any attributes changed."""
    env = CartPoleVectorEnv(num_envs)
    vars(env).update(changes)
    return env


class Slippery(gym.Env):
    """It starts in one place. Its costs go to a fake clock."""

    now = 0.0
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)

    def __init__(self, cost=1, slip=0.2, draws=1, prize=1.0, fails_at=None):
        self.cost, self.slip, self.draws, self.prize, self.fails_at = cost, slip, draws, prize, fails_at
        time.perf_counter = lambda: Slippery.now

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 4
        return self.place, {}

    def step(self, action):
        Slippery.now += 1e-4 * self.cost
        has_slipped = self.slip and self.np_random.random(self.draws)[-1] < self.slip
        self.place += 1 if bool(action) != bool(has_slipped) else -1
        if self.place == self.fails_at:
            raise KeyError("no such place")
        return self.place, self.prize * (self.place == 8), self.place in (0, 8), False, {}
