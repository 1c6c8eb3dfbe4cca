"""A rollout in any Gymnasium vector env, one call of `step` at a time."""

import time
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rlperf.kernels.arrays import host_array
from rlperf.kernels.rollout.collector import Collector, Rollout


class StepwiseCollector(Collector):
    method = "stepwise"

    def warm_up(self, steps: int) -> None:
        blank = self.blank(steps)
        self.networks.act(blank.obs[0])
        self._add_log_probs(blank)

    def collect(self, steps: int) -> Rollout:
        rollout, in_policy, in_calls = self.blank(steps), 0.0, 0.0
        obs, actions, _, rewards, next_obs, terminated, truncated, _ = rollout
        obs[0], done = self.obs, self.resetting
        monitored_before = self.monitor.total_env_seconds if self.monitor else 0.0
        for t in range(steps):
            start = time.perf_counter()
            actions[t] = drawn = self.networks.act(obs[t])
            in_policy += time.perf_counter() - start
            drawn = self._for_env(drawn)

            start = time.perf_counter()
            seen, *outcome, info = self.envs.step(drawn)
            seen, outcome = self._rows(seen), list(map(host_array, outcome))  # a lazy env works now
            in_calls += time.perf_counter() - start
            rewards[t], terminated[t], truncated[t] = map(self._per_env, outcome)
            next_obs[t] = obs[t + 1] = seen
            ended, done = done, terminated[t] | truncated[t]
            if self.autoreset.resetting(ended, rewards[t], done, info) is not None or not done.any():
                continue
            if self.mode is AutoresetMode.SAME_STEP:
                next_obs[t, done] = self._final_rows(info, done, seen)
            else:
                start = time.perf_counter()
                obs[t + 1, done] = self._rows(self.envs.reset(options={"reset_mask": done})[0])[done]
                in_calls += time.perf_counter() - start

        start = time.perf_counter()
        self._add_log_probs(rollout)
        self.seconds["policy"] += in_policy + time.perf_counter() - start
        in_env = self.monitor.total_env_seconds - monitored_before if self.monitor else in_calls
        self.seconds["env"] += in_env
        self.seconds["monitor"] += in_calls - in_env
        self._finish(rollout)
        return rollout

    def _per_env(self, values: np.ndarray) -> np.ndarray:
        if values.ndim < 2:
            return values
        if values.size != len(self.obs):
            raise ValueError(
                f"training needs one reward and one of each flag for a sub-env, and step gave {values.shape} "
                f"for {len(self.obs):,}; combine them in a wrapper"
            )
        return values.ravel()

    def _add_log_probs(self, rollout: Rollout) -> None:
        """In one batch, which is far cheaper than step by step."""
        actions = (
            rollout.actions.reshape(-1, self.action_size) if self.continuous else rollout.actions.ravel()
        )
        actions = actions if self.continuous else actions.astype(np.int32)
        rollout.log_probs.ravel()[:] = self.networks.log_prob(rollout.obs.reshape(-1, self.obs_size), actions)

    def _final_rows(self, info: Any, done: np.ndarray, seen: np.ndarray) -> np.ndarray:
        listed = isinstance(info, list)  # from DictInfoToList
        infos = [info[index] for index in np.flatnonzero(done)] if listed else [info]
        if not all("final_obs" in each for each in infos):
            if not self.autoreset.is_stated:  # it has been warned about
                return seen[done]
            raise ValueError(
                "under SAME_STEP, the env must give an episode's last observation in info['final_obs']"
            )
        if listed:
            return self._rows(np.stack([host_array(each["final_obs"]) for each in infos]))
        final = info["final_obs"]
        if isinstance(final, np.ndarray) and final.dtype == object:
            return self._rows(np.stack([host_array(obs) for obs in final[done]]))
        return self._rows(final)[done]
