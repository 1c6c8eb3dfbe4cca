"""Does an env slow down, or leak, as it runs?"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rlperf._machine import memory_with_children
from rlperf._text import bytes_text, seconds_text
from rlperf.outputs import playing, stretches, wear
from rlperf.outputs.plans import Plan
from rlperf.outputs.recording import Recorder
from rlperf.outputs.stretches import Stretch
from rlperf.targets import TargetError
from rlperf.timing.measurement import Measurement
from rlperf.timing.statistics import block_means

_NOTABLE_BYTES = 2**22


@dataclass(frozen=True)
class Soak:
    seconds: float
    steps: int
    first_seconds: float  # per step, in the first and the last third
    last_seconds: float
    slows_down: bool | None  # None if it is undecided
    growth_bytes: int  # with child processes; resident, or on a Mac the whole footprint
    bytes_per_step: float  # that it leaks
    leaks: bool
    warnings: list[str]


def memory() -> int | None:
    return memory_with_children(os.getpid())


class _Here(Recorder):
    """A player in this process."""

    def start(self, rows: int, core: int, collects: bool) -> Callable[[], Stretch]:
        return lambda: self.advance(rows, collects)

    def memory(self) -> int | None:
        return memory()


def signs_of_wear(timed: Measurement, growth: int) -> list[str]:
    """A hint from an ordinary measurement, which is too short to be sure."""
    blocks, signs = block_means(timed.samples, timed.counts, 6), []
    if len(timed.samples) >= 24 and blocks[-1] > 1.5 * blocks[0] and all(a < b for a, b in pairwise(blocks)):
        first, last = seconds_text(blocks[0]), seconds_text(blocks[-1])
        signs.append(f"a step drifted from {first} to {last}, so the mean depends on --duration")
    if growth > _NOTABLE_BYTES:
        signs.append(f"memory grew by {bytes_text(growth)} while it stepped")
    return [f"{sign}; --soak 30s tells whether it slows down or leaks" for sign in signs]


def soak(env: Any, seconds: float, *how: Any) -> Soak:
    """A long run with one side. `how` has the policy, the masks and the autoreset mode."""
    plan = Plan(seconds, 0, seconds, has_output=False, watches_memory=True)
    (run,) = stretches.play([player := _Here(playing.episodes(env, *how, has_output=False), plan)], plan)
    if error := player.close()["error"]:
        raise TargetError(f"{error}, after {run[-1].steps:,} steps of the soak")
    (first, last, slows), leak = wear.drift(run), wear.leak(run)
    sizes = [one.memory for one in run if one.memory is not None] or [0]
    growth, warnings = sizes[-1] - sizes[0], []
    if run[-1].is_over:
        warnings.append("the soak ended early, since the machine had almost no memory left")
    if slows:
        warnings.append(f"it slows down: a step drifts from {seconds_text(first)} to {seconds_text(last)}")
    if leak:
        warnings.append(f"it leaks about {bytes_text(leak)} a step: memory grew by {bytes_text(growth)}")
    return Soak(run[-1].spent, run[-1].steps, first, last, slows, growth, leak, bool(leak), warnings)
