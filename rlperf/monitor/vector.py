"""The monitor for a vector env."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from rlperf._files import PathLike
from rlperf.arrays.conversion import as_array
from rlperf.monitor.actions import PENDING_NUMBERS, rows_of
from rlperf.monitor.base import Monitor
from rlperf.monitor.outlets import Sink
from rlperf.targets.autoreset import ASSUMED, Autoreset


class VectorTrainMonitor(Monitor, VectorWrapper):
    """As `TrainMonitor`. The totals are over all sub-envs; an episode's own counters are arrays.

    `autoreset_mode` says how the env resets, for one that does not declare it.
    """

    def __init__(
        self,
        env: VectorEnv,
        sinks: Iterable[Sink] | None = None,
        *,
        every: int = 1,
        smoothing: int = 10,
        tensorboard_dir: PathLike | None = None,
        action_samples: int = 1000,
        autoreset_mode: AutoresetMode | str | None = None,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise TypeError("this is not a vector env; use TrainMonitor")
        VectorWrapper.__init__(self, env)
        self._copies = env.num_envs
        self._autoreset = Autoreset(env, autoreset_mode)
        self._autoreset.warn_if_assumed(
            'if that is wrong, so are the counts. Pass autoreset_mode="SameStep" or "NextStep"'
        )
        self.metadata = {**(env.metadata or {}), "autoreset_mode": AutoresetMode[self._autoreset.mode]}
        if self._autoreset.is_assumed or ASSUMED in self.metadata:
            self.metadata[ASSUMED] = self._autoreset.is_assumed
        self._configure(sinks, every, smoothing, tensorboard_dir, action_samples, env.single_action_space)

    def _start_episodes(self) -> None:
        self.episode_steps, self.episode_return = np.zeros(self.num_envs, np.int64), np.zeros(self.num_envs)
        self._ended = np.zeros(0, np.intp)  # the sub-envs that still show their finished episode

    def _with_counters(self, info: Any) -> Any:
        if isinstance(info, list):  # from DictInfoToList
            own = zip(info, self.episode_steps.tolist(), self.episode_return.tolist(), strict=True)
            return [
                {**one, "monitor": {"T": self.steps, "ep": self.episodes, "t": t, "G": gain}}
                for one, t, gain in own
            ]
        totals = np.empty((2, self.num_envs), np.int64)
        totals[0], totals[1] = self.steps, self.episodes
        masks = np.ones((5, self.num_envs), bool)  # Gymnasium wants one beside each key
        counters = {
            "T": totals[0],
            "ep": totals[1],
            "t": self.episode_steps.copy(),
            "G": self.episode_return.copy(),
            "_T": masks[0],
            "_ep": masks[1],
            "_t": masks[2],
            "_G": masks[3],
        }
        return {**info, "monitor": counters, "_monitor": masks[4]}

    @property
    def total_env_seconds(self) -> float:
        """All the time spent in the env's step and reset."""
        return self._pace.total_env_seconds

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask")  # now, because Gymnasium takes it out of the dict
        self._pace.start()
        start = time.perf_counter()
        obs, info = self.env.reset(seed=seed, options=options)
        self._pace.env_seconds += time.perf_counter() - start
        if mask is None:
            self._start_episodes()
        else:
            mask = np.asarray(mask)
            self._clear(mask)
            self._ended = self._ended[~mask[self._ended]]
        return obs, self._with_counters(info)

    def _clear(self, envs: np.ndarray) -> None:
        self.episode_steps[envs] = 0
        self.episode_return[envs] = 0

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._sample.size:
            self._offer(actions)
        start = time.perf_counter()
        obs, rewards, terminated, truncated, info = self.env.step(actions)
        gains, ends, cuts = as_array(rewards), as_array(terminated), as_array(truncated)
        self._pace.env_seconds += time.perf_counter() - start
        if gains.ndim > 1:  # a column, or a reward for each agent or objective
            gains = gains.reshape(self.num_envs, -1).sum(1)
        if ends.ndim > 1 or cuts.ndim > 1:
            done = np.logical_or(*(flags.reshape(self.num_envs, -1) for flags in (ends, cuts))).all(1)
        else:
            done = np.logical_or(ends, cuts)

        resetting = self._autoreset.resetting(self._ended, gains, done, info)
        if resetting is None:
            self._clear(self._ended)
        self.episode_steps += 1
        self.episode_return += gains
        self.steps += self.num_envs
        if resetting is not None:
            self._clear(resetting)
            self.steps -= len(resetting)
        self._ended = done.nonzero()[0]
        if len(self._ended):
            self._end_episodes(self.episode_return[self._ended], self.episode_steps[self._ended])
        return obs, rewards, terminated, truncated, self._with_counters(info)

    def record_rollout(
        self,
        actions: np.ndarray,
        rewards: np.ndarray,
        done: np.ndarray,
        valid: np.ndarray,
        env_seconds: float,
    ) -> None:
        """Count `[T, N]` steps that were taken in the wrapped env itself, as if each had gone through `step`.

        `actions` has T * N rows, and `valid` is false where a call only reset its env.
        """
        self._clear(self._ended)
        n, last = self.num_envs, len(done) - 1
        times, envs, (returns, lengths), unfinished = _episodes(
            done, (self.episode_return, rewards), (self.episode_steps, valid)
        )
        self.episode_return[:], self.episode_steps[:] = unfinished
        shown = times.searchsorted(last)
        self._ended = envs[shown:]
        self.episode_return[self._ended], self.episode_steps[self._ended] = returns[shown:], lengths[shown:]

        before, after = self.steps, self.steps + int(np.count_nonzero(valid))
        self._pace.env_seconds += env_seconds
        if self._window[0] + len(times) >= self.every:
            self._pace.per_step(after)  # the records of one rollout share its timings
        start = offered = 0
        while (stop := start + max(self.every - self._window[0], 1)) <= len(times):
            calls = int(times[stop - 1]) + 1
            self.steps = before + int(np.count_nonzero(valid[:calls]))
            if self._sample.size and calls > offered:
                self._offer(actions[offered * n : calls * n])
            self._pace.restart(after)
            self._end_episodes(returns[start:stop], lengths[start:stop])
            self._pace.restart(after)
            start, offered = stop, calls
        self.steps = after
        self._end_episodes(returns[start:], lengths[start:])
        if self._sample.size and offered <= last:
            self._offer(actions[offered * n :])

    def _offer(self, actions: Any) -> None:
        plain_tuple = isinstance(actions, tuple) and self.single_action_space.shape is not None
        rows = rows_of(list(actions) if plain_tuple else actions, self.num_envs)
        self._sample.pending.append(rows)
        if len(self._sample.pending) * max(rows.size, 16) > PENDING_NUMBERS:
            self._sample.thin()

    def _end_episodes(self, returns: np.ndarray, lengths: np.ndarray) -> None:
        while len(returns):
            count = min(max(self.every - self._window[0], 1), len(returns))  # up to the next record
            self._smooth_many(returns[:count])
            self._count_episodes(count, float(returns[:count].sum()), int(lengths[:count].sum()))
            returns, lengths = returns[count:], lengths[count:]

    def _smooth_many(self, returns: np.ndarray) -> None:
        singly = len(returns) if len(returns) < 16 else max(self.smoothing - self._smoothed_count, 0)
        for value in returns[:singly].tolist():
            self._smooth(value)
        if count := len(returns[singly:]):
            # `_smooth`, unrolled.
            kept = (1 - 1 / self.smoothing) ** np.arange(count, -1, -1)
            self.smoothed_return = float(
                kept[0] * self.smoothed_return + kept[1:] @ returns[singly:] / self.smoothing
            )

    def _raw_counters(self) -> dict[str, Any]:
        return super()._raw_counters() | {"ended": np.isin(np.arange(self.num_envs), self._ended)}

    def _apply_counters(self, values: dict[str, Any]) -> None:
        arrays: dict[str, Any] = {"t": np.array, "G": np.array, "ended": np.flatnonzero}
        super()._apply_counters({key: arrays[key](x) if key in arrays else x for key, x in values.items()})

    def close(self, **kwargs: Any) -> None:
        self._finish()
        self.env.close(**kwargs)


def _episodes(
    done: np.ndarray, *series: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """The time and env of each episode's end, in time's order, and sums over each episode of each series.

    A series is each env's sum so far, and its `[T, N]` terms. Last come the sums of the unfinished episodes.
    """
    steps, n = done.shape
    times, envs = np.divmod(np.flatnonzero(done), n)
    # An env's row is its sum so far, its terms, and a zero; a segment begins there and after each end.
    starts = np.concatenate([envs * (steps + 2) + times + 2, np.arange(n) * (steps + 2)])
    order = starts.argsort()
    segment = np.empty_like(order)
    segment[order] = np.arange(-1, len(order) - 1)  # the one that ends where each begins
    ended, unfinished = segment[: len(times)], np.append(segment[len(times) + 1 :], -1)
    sums = []
    for so_far, terms in series:
        rows = np.zeros((n, steps + 2), so_far.dtype)
        rows[:, 0], rows[:, 1:-1] = so_far, terms.T
        sums.append(np.add.reduceat(rows.ravel(), starts[order]))
    return times, envs, [x[ended] for x in sums], [x[unfinished] for x in sums]
