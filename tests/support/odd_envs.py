"""Envs of the kinds that people really have. Their costs go to a fake clock, if they are given one."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from tests.support.toy_envs import Counting


class Masked(Counting):
    """Two of five moves are legal. An illegal one raises, or ends the game."""

    def __init__(self, where="info", illegal="raise", length=9, **settings):
        super().__init__(length, terminates=True, **settings)
        self.where, self.illegal = where, illegal
        if where == "method":
            self.action_masks = self.legal
        if where == "obs":
            self.observation_space = spaces.Dict(at=self.observation_space, action_mask=spaces.MultiBinary(5))

    def legal(self):
        return np.roll([True, True, False, False, False], 2 * self.index)

    def dressed(self, obs):
        mask = self.legal().astype(np.int8)
        if self.where == "obs":
            return {"at": obs, "action_mask": mask}, {}
        return obs, {"action_mask": mask} if self.where == "info" else {}

    def reset(self, **options):
        return self.dressed(super().reset(**options)[0])

    def step(self, action):
        legal = self.legal()[action]
        if not legal and self.illegal == "raise":
            raise ValueError("illegal move")
        obs, reward, terminated, truncated, _ = super().step(action)
        obs, info = self.dressed(obs)
        return obs, reward, terminated or not legal, truncated, info


class Team(Counting):
    """A flag for each of two agents, of which the first is done early."""

    def __init__(self, length=50, flags=tuple, **settings):
        super().__init__(length, **settings)
        self.flags = flags

    def step(self, action):
        obs, _, _, over, info = super().step(action)
        return obs, (1.0, 2.0), self.flags((self.index > 3, over)), self.flags((False, False)), info


class Shifting(Counting):
    """From its step `after` on, each step has another action space."""

    def __init__(self, after=0, in_place=False, **settings):
        super().__init__(7, **settings)
        self.after, self.in_place = after, in_place

    def step(self, action):
        assert action in self.action_space
        if len(self.actions) >= self.after:
            start = 10 * len(self.actions) + 10
            if self.in_place:
                self.action_space.start = np.int64(start)
            else:
                self.action_space = spaces.Discrete(3, start=start)
        return super().step(action)


class _Many:
    """Episodes of 3. It declares no autoreset mode; `resets` is "same", "next" or "never"."""

    def __init__(self, num_envs=4, resets="same", reward=1.0, per_env_spaces=False):
        self.num_envs, self.resets, self.reward, self.real_steps = num_envs, resets, reward, 0
        self.observation_space, self.action_space = spaces.Box(0, 99, (2,)), spaces.Discrete(2)
        if not per_env_spaces:
            self.observation_space = batch_space(self.observation_space, num_envs)
            self.action_space = batch_space(self.action_space, num_envs)

    def reset(self, *, seed=None, options=None):
        self.t = np.zeros(self.num_envs, int)
        return np.zeros((self.num_envs, 2), np.float32), {}

    def step(self, actions):
        assert np.shape(actions) == (self.num_envs,)
        idle = self.t >= 3
        self.real_steps += int((~idle).sum())
        self.t = np.where(idle & (self.resets == "next"), 0, self.t + 1)
        done = self.t >= 3
        if self.resets == "same":
            self.t[done] = 0
        obs = np.zeros((self.num_envs, 2), np.float32)
        return obs, self.reward * ~idle, done, np.zeros_like(done), {}


class Undeclared(_Many, gym.vector.VectorEnv):
    metadata = {}


class Batched(_Many, gym.Env):
    pass
