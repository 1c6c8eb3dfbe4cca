"""What a rollout holds, and what the three ways to collect one share."""

import math
import time
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from rlperf.kernels.arrays import host_array
from rlperf.targets.autoreset import Autoreset


class Rollout(NamedTuple):
    """Time-major: `[T, N, ...]`. The next `collect` may overwrite its arrays."""

    all_obs: np.ndarray  # [T + 1, N, size]: the last row is where the next rollout starts
    actions: np.ndarray  # as drawn, before any clipping
    log_probs: np.ndarray
    rewards: np.ndarray
    next_obs: np.ndarray  # at an episode's end, its true final observation
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray  # False where NEXT_STEP spent the call on a reset

    @property
    def obs(self) -> np.ndarray:
        return self.all_obs[:-1]


def space_sizes(envs: Any) -> tuple[int, int, bool]:
    """The observation size, the action size, and whether actions are continuous."""
    if not isinstance(envs, gym.vector.VectorEnv):
        raise TypeError("training needs a vector env: use rlperf.kernels.make_vec or gymnasium.make_vec")
    observations, actions = envs.single_observation_space, envs.single_action_space
    if not isinstance(observations, gym.spaces.Box):
        kind = type(observations).__name__
        raise ValueError(f"training needs Box observations, not {kind}; wrap the env in FlattenObservation")
    if isinstance(actions, gym.spaces.Discrete):
        return math.prod(observations.shape), int(actions.n), False
    if isinstance(actions, gym.spaces.Box):
        return math.prod(observations.shape), math.prod(actions.shape), True
    raise ValueError(f"training needs Discrete or Box actions, not {type(actions).__name__}")


def split_monitor(envs: Any) -> tuple[Any, Any]:
    """The env, and the monitor around it that can take a rollout whole, if there is one.

    A subclass of the monitor may do more in `step`, so it counts as any other wrapper.
    """
    return (envs.env, envs) if "record_rollout" in vars(type(envs)) else (envs, None)


class Collector:
    """Collects rollouts; episodes run on from one to the next. `seconds` adds up where the time goes."""

    method: str

    def __init__(self, envs: Any, networks: Any) -> None:
        self.obs_size, self.action_size, self.continuous = space_sizes(envs)
        self.envs, self.networks, self.autoreset = envs, networks, Autoreset(envs)
        self.autoreset.warn_if_assumed(
            'if that is wrong, each first step is dropped from training. Set its metadata["autoreset_mode"]'
        )
        self.inner, self.monitor = split_monitor(envs)
        self.obs = np.zeros((envs.num_envs, self.obs_size), np.float32)
        self.resetting = np.zeros(envs.num_envs, bool)  # the envs whose next call NEXT_STEP spends on a reset
        self.seconds = dict.fromkeys(["env", "policy", "monitor"], 0.0)

    @property
    def mode(self) -> AutoresetMode:
        return AutoresetMode[self.autoreset.mode]

    def reset(self, seed: int | None) -> None:
        self.obs[:], self.resetting[:] = self._rows(self.envs.reset(seed=seed)[0]), False

    def collect(self, steps: int) -> Rollout:
        raise NotImplementedError

    def warm_up(self, steps: int) -> None:
        """Compile what `collect` runs, and leave the envs as they are."""

    def _rows(self, obs: Any) -> np.ndarray:
        return host_array(obs).reshape(-1, self.obs_size)

    def blank(self, steps: int) -> Rollout:
        shape = steps, len(self.obs)
        obs = np.zeros((steps + 1, *self.obs.shape), np.float32)
        is_next_step = self.mode is AutoresetMode.NEXT_STEP and not self.autoreset.is_assumed
        next_obs = obs[1:] if is_next_step else np.zeros_like(obs[1:])
        actions = np.zeros((*shape, self.action_size) if self.continuous else shape, np.float32)
        log_probs, rewards = np.zeros((2, *shape), np.float32)
        terminated, truncated = np.zeros((2, *shape), bool)
        return Rollout(
            obs, actions, log_probs, rewards, next_obs, terminated, truncated, np.ones(shape, bool)
        )

    def _for_env(self, actions: np.ndarray) -> np.ndarray:
        space = self.envs.single_action_space
        if self.continuous:
            return actions.reshape(-1, *space.shape).clip(space.low, space.high).astype(space.dtype)
        return actions.astype(np.int64).ravel() + space.start

    def _finish(self, rollout: Rollout) -> np.ndarray:
        """Mark the calls that were resets. Returns where episodes ended."""
        done = rollout.terminated | rollout.truncated
        self.obs[:] = rollout.all_obs[-1]
        if self.mode is AutoresetMode.NEXT_STEP:
            rollout.valid[0], rollout.valid[1:] = ~self.resetting, ~done[:-1]
            self.resetting[:] = done[-1]
        return done

    def _finish_whole(self, rollout: Rollout, seconds: float, env_share: float) -> Rollout:
        """For a rollout that went round the monitor, which now gets it all at once."""
        self.seconds["env"] += seconds * env_share
        self.seconds["policy"] += seconds * (1 - env_share)
        done = self._finish(rollout)
        if self.monitor is not None:
            start = time.perf_counter()
            actions = self._for_env(rollout.actions)
            self.monitor.record_rollout(actions, rollout.rewards, done, rollout.valid, seconds * env_share)
            self.seconds["monitor"] += time.perf_counter() - start
        return rollout
