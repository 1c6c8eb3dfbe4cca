"""What the two monitors share: totals, records, metrics, triggers and checkpoints."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from rlperf._checks import whole_number
from rlperf._files import PathLike
from rlperf.monitor import counters
from rlperf.monitor.actions import ActionSample
from rlperf.monitor.outlets import Outlets, Sink
from rlperf.monitor.pace import Pace
from rlperf.monitor.sinks import TensorBoardSink

# A counter's key in `get_counters` -> its attribute.
_ATTRIBUTES = {
    "T": "steps",
    "ep": "episodes",
    "t": "episode_steps",
    "G": "episode_return",
    "avg_G": "smoothed_return",
    "avg_G_count": "_smoothed_count",
    "window": "_window",
    "metrics": "_metrics",
    "periods": "_periods",
    "ended": "_ended",
}


def _counter(key: str) -> property:
    return property(lambda self: getattr(self, _ATTRIBUTES[key]), lambda self, x: self.set_counters({key: x}))


class Monitor:
    episode_steps: Any
    episode_return: Any
    _ended: Any
    _copies: int | None = None  # None for a single env

    def _configure(
        self,
        sinks: Iterable[Sink] | None,
        every: int,
        smoothing: int,
        tensorboard_dir: PathLike | None,
        action_samples: int,
        action_space: Any,
    ) -> None:
        self.every = whole_number("every", every)
        self.smoothing = whole_number("smoothing", smoothing)
        self.tensorboard_dir = tensorboard_dir
        self._outlets = Outlets(sinks)
        if tensorboard_dir is not None:
            self._outlets.sinks.append(TensorBoardSink(tensorboard_dir))
        size = whole_number("action_samples", action_samples, 0, 10**6)
        self._sample = ActionSample(size if _is_numeric(action_space) else 0, self._copies is not None)
        self.reset_global()

    def reset_global(self) -> None:
        """Set every counter back to zero."""
        self.steps = self.episodes = self._smoothed_count = 0
        self.smoothed_return = 0.0
        self._window = 0, 0.0, 0  # the episodes that no record has covered yet, their returns and lengths
        self._metrics: dict[str, tuple[float, int]] = {}
        self._recorded_metrics: dict[str, float] = {}
        self._periods: dict[str, int] = {}
        self._pace = Pace()
        self._sample.clear()
        self._start_episodes()

    def _start_episodes(self) -> None:
        raise NotImplementedError

    T, ep, t, G, avg_G = map(_counter, ["T", "ep", "t", "G", "avg_G"])

    @property
    def mean_reward(self) -> Any:
        """Per step of the current episode; NaN before its first."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.divide(self.episode_return, self.episode_steps)

    avg_r = mean_reward

    @property
    def step_seconds(self) -> float:
        """Wall time per step, since the last record."""
        return self._pace.per_step(self.steps)[0]

    @property
    def env_seconds(self) -> float:
        """The part of `step_seconds` spent in the env's step and reset."""
        return self._pace.per_step(self.steps)[1]

    @property
    def learner_seconds(self) -> float:
        total, env = self._pace.per_step(self.steps)
        return total - env

    @property
    def dt_ms(self) -> float:
        return 1000 * self.step_seconds

    @property
    def actions(self) -> list[Any]:
        """A uniform sample of the actions since the last record."""
        return self._sample.thin()

    def _smooth(self, episode_return: float) -> None:
        self._smoothed_count = min(self._smoothed_count + 1, self.smoothing)
        self.smoothed_return += (episode_return - self.smoothed_return) / self._smoothed_count

    def _count_episodes(self, episodes: int, returns: float, lengths: int) -> None:
        self.episodes += episodes
        before = self._window
        self._window = before[0] + episodes, before[1] + returns, before[2] + lengths
        if self._window[0] >= self.every:
            self._write_record()

    def _write_record(self) -> None:
        episodes, returns, lengths = self._window
        total, env = self._pace.per_step(self.steps)
        metrics = self._recorded_metrics = self._mean_metrics() if self._metrics else {}
        actions = self._sample.thin() if self._outlets.sinks else []
        # Before the sinks run, so that one which saves the counters saves a finished state.
        self._window, self._metrics = (0, 0.0, 0), {}
        self._sample.clear()
        self._pace.restart(self.steps)
        if self._outlets.sinks:
            self._outlets.send(
                {
                    "kind": "episodes",
                    "steps": self.steps,
                    "episodes": self.episodes,
                    "episodes_in_record": episodes,
                    "return": returns / episodes,
                    "length": lengths / episodes,
                    "mean_reward": returns / lengths if lengths else math.nan,
                    "smoothed_return": self.smoothed_return,
                    "step_seconds": total,
                    "env_seconds": env,
                    "learner_seconds": total - env,
                    "metrics": metrics,
                    "actions": actions,
                }
            )

    def _mean_metrics(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self._metrics.items()}

    def _send_metrics(self, metrics: dict[str, float]) -> None:
        self._outlets.send(
            {"kind": "metrics", "steps": self.steps, "episodes": self.episodes, "metrics": metrics}
        )

    def record_metrics(self, metrics: Mapping[str, Any], *, immediate: bool = False) -> None:
        """Average these numbers into the next record or, if `immediate`, pass them to the sinks now."""
        if not isinstance(metrics, Mapping):
            raise TypeError(f"expected a dict of numbers, got {type(metrics).__name__}")
        numbers = {}
        for name, value in metrics.items():
            try:
                # A plain float, so that a lazy MLX value does not keep its graph alive.
                numbers[str(name)] = float(value.item() if hasattr(value, "item") else value)
            except (TypeError, ValueError) as error:
                raise ValueError(f"the metric {name!r} must be one number: {error}") from None
        if immediate:
            return self._send_metrics(numbers)
        for name, number in numbers.items():
            total, count = self._metrics.get(name, (0.0, 0))
            self._metrics[name] = total + number, count + 1

    def get_metrics(self) -> dict[str, float]:
        """The averages since the last record; while there are none, those in it."""
        return self._mean_metrics() or self._recorded_metrics.copy()

    def period(self, name: str, T_period: int | None = None, ep_period: int | None = None) -> bool:
        """True once every `T_period` steps, or `ep_period` episodes. Each name has a trigger of its own."""
        if T_period is None and ep_period is None:
            raise ValueError("period needs T_period (steps) or ep_period (episodes)")
        due = False
        for kind, period, now in (("T", T_period, self.steps), ("ep", ep_period, self.episodes)):
            if period is not None:
                period, key = whole_number(f"{kind}_period", period), f"{kind}:{name}"
                if now // period > self._periods.get(key, 0) // period:
                    self._periods[key], due = now, True
        return due

    def get_counters(self) -> dict[str, Any]:
        """A copy of all that a resumed run needs, as plain Python values."""
        return counters.checked(self._raw_counters(), self._copies)

    def _raw_counters(self) -> dict[str, Any]:
        return {key: getattr(self, attribute) for key, attribute in _ATTRIBUTES.items()}

    def set_counters(self, values: Mapping[str, Any]) -> None:
        """Set some counters or all. If one is bad, none changes."""
        self._apply_counters(counters.checked(values, self._copies))
        self._pace.restart(self.steps)

    def _apply_counters(self, values: dict[str, Any]) -> None:
        if "avg_G" in values:
            values.setdefault("avg_G_count", self.smoothing)  # or the next episode would replace it
        for key, value in values.items():
            setattr(self, _ATTRIBUTES[key], value)

    def save_counters(self, path: PathLike) -> None:
        """Write versioned JSON, atomically."""
        counters.save(path, self.get_counters())

    def load_counters(self, path: PathLike) -> None:
        values = counters.load(path)
        try:
            if missing := self._raw_counters().keys() - values:
                raise ValueError(f"it lacks the counters {', '.join(sorted(missing))}")
            self.set_counters(values)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from None

    def _finish(self) -> None:
        """Write what no record has covered yet, and close the sinks."""
        if self._window[0]:
            self._write_record()
        elif self._metrics:
            self._recorded_metrics, self._metrics = self._mean_metrics(), {}
            self._send_metrics(self._recorded_metrics)
        self._outlets.close()


def _is_numeric(space: Any) -> bool:
    from gymnasium import spaces

    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return len(space) > 0 and all(map(_is_numeric, parts))
    return isinstance(space, (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete))
