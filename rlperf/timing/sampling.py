"""Timing workloads in this process: a first call, a warm-up that sizes the batches, then samples."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from .._checks import number_within
from .episodes import EpisodeCounter
from .measurement import Measurement
from .provenance import provenance
from .turns import Batch, in_turns, warm_up
from .workloads import Workload

MAX_DURATION = 86_400
_MIN_SAMPLES = 3
_WARM_UP_SHARE = 0.1
_MANY_EPISODES = 50  # of each sub-env; one more or less then hardly matters


class BatchTimer:
    """Takes batches of one workload, each about `batch_seconds` long on the wall."""

    def __init__(self, workload: Workload, batch_seconds: float, warm_up_seconds: float) -> None:
        self.workload = workload
        self.batches: list[Batch] = []
        self.first_call = workload.run(1).seconds
        self.calls = warm_up(self._run_on_the_wall, batch_seconds, warm_up_seconds)

    def _run_on_the_wall(self, calls: int) -> tuple[float, int]:
        start = time.perf_counter()
        units = self.workload.run(calls).units
        return time.perf_counter() - start, units

    def take(self) -> Batch:
        batch = self.workload.run(self.calls)
        # A vector env can spend a whole call on resets; that time belongs to the steps that follow.
        while batch.units == 0:
            batch = batch.plus(self.workload.run(1))
        self.batches.append(batch)
        return batch

    def measurement(self) -> Measurement:
        resets = [b.reset_seconds for b in self.batches if b.reset_seconds is not None]
        total = sum(b.seconds for b in self.batches)
        return Measurement(
            unit=self.workload.unit,
            samples=tuple(b.seconds / b.units for b in self.batches),
            counts=tuple(b.units for b in self.batches),
            first_call=self.first_call,
            episodes=sum(b.episodes for b in self.batches),
            reset_share=sum(resets) / total if resets and total else None,
            context=provenance(),
        )


def sample_in_turns(workloads: Sequence[Workload], duration: float) -> list[BatchTimer]:
    """Sample each workload for about `duration` seconds. Several take turns, so drift hits all alike."""
    duration = number_within("duration (seconds)", duration, 0, MAX_DURATION, above=True)
    timers = [_warmed_up(workload, duration) for workload in workloads]
    take_turns(timers, duration * (1 - _WARM_UP_SHARE))
    return timers


def _warmed_up(workload: Workload, duration: float) -> BatchTimer:
    return BatchTimer(workload, max(min(0.005, duration / 20), duration / 2000), duration * _WARM_UP_SHARE)


def take_turns(timers: Sequence[BatchTimer], seconds_each: float, min_rounds: int = _MIN_SAMPLES) -> None:
    deadline = time.perf_counter() + seconds_each * len(timers)
    for rounds, _ in enumerate(in_turns([timer.take for timer in timers]), 1):
        if rounds >= min_rounds and time.perf_counter() >= deadline:
            return


def sample(workload: Workload, duration: float) -> Measurement:
    return sample_in_turns([workload], duration)[0].measurement()


def sample_episodes(
    steps: Any, duration: float, patience: float, on_start: Callable[[], Any] = lambda: None
) -> tuple[Measurement, bool]:
    """Sample a step workload from a reset to a reset, so that resets get their true share.

    That may take up to `patience` seconds beyond `duration`. The flag says whether it was enough.
    `on_start` is called after the warm-up.
    """
    timer, counter = _warmed_up(steps, duration), EpisodeCounter(steps.sub_envs)
    steps.restart()
    on_start()
    take_turns([timer], duration * (1 - _WARM_UP_SHARE))
    for batch in timer.batches:
        counter.add(timer.calls, batch)
    whole = counter.episodes >= _MANY_EPISODES * steps.sub_envs
    # Single calls find the end exactly, but would add the clock's cost to a very fast step.
    calls, taken, deadline = max(timer.calls // 100, 1), 0, time.perf_counter() + patience
    while not whole and time.perf_counter() < deadline:
        batch = steps.run(calls)
        if (whole := counter.add(calls, batch)) and steps.resetting:
            batch = batch.plus(steps.run(1))
        if taken % min(timer.calls, 100) or not batch.units:
            batch = timer.batches.pop().plus(batch)
        timer.batches.append(batch)
        taken += 1
    return timer.measurement(), whole
