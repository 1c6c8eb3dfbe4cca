"""What a long run shows besides its output: the time of its steps, and memory that keeps growing.

These are pure functions of its stretches. docs/output.md gives the rules.
"""

import bisect
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from .stretches import Stretch

Run = Sequence[Stretch]

_WARM_UP = 0.1  # the share of a run in which it may compile, or build its tables
_LEAK_BYTES = 2**16  # in each of a run's last two quarters
_FEWEST = 6  # readings of memory, or stretches, that show a trend
_SLOWER = 1.2  # a run's last third over its first


def seconds_per_step(run: Run) -> float:
    first = next((one for one in reversed(run) if one.rows <= _WARM_UP * run[-1].rows), Stretch())
    return (run[-1].seconds - first.seconds) / max(run[-1].steps - first.steps, 1)


def leak(run: Run) -> float:
    """Bytes a step; 0 if memory has stopped growing, or is levelling off as a cache does that fills."""
    points = [(one.steps, one.memory) for one in run if one.memory is not None]
    if len(points) < _FEWEST or not (steps := points[-1][0]):
        return 0

    def at(step: float) -> float:
        index = max(bisect.bisect_left(points, (step,)), 1)
        (before, low), (after, high) = points[index - 1 : index + 1]
        return low + (high - low) * (step - before) / max(after - before, 1)

    second, third, last = (b - a for a, b in pairwise(at(steps * quarter / 4) for quarter in (1, 2, 3, 4)))
    return (third + last) / (steps / 2) if min(third, last) >= _LEAK_BYTES and last > second / 2 else 0


def new_leak(old: Run, new: Run) -> float:
    """Head's, unless base has one of half its size."""
    return leak(new) if leak(new) > 2 * leak(old) else 0


class Drift(NamedTuple):
    first: float  # seconds a step, in the run's first third
    last: float
    slows_down: bool | None  # None if the machine's own speed leaves that open


def drift(run: Run) -> Drift:
    """It has to show both as measured and against the fixed workload, so that the machine is not blamed."""
    spans = [(a, b) for a, b in pairwise(run) if b.steps > a.steps and b.seconds > a.seconds]
    if len(spans) < _FEWEST:
        return Drift(seconds_per_step(run), seconds_per_step(run), None)
    times, relative, third = [], [], len(spans) // 3
    for part in spans[:third], spans[-third:]:
        times.append(sum(b.seconds - a.seconds for a, b in part) / sum(b.steps - a.steps for a, b in part))
        relative.append(
            median((b.seconds - a.seconds) / (b.steps - a.steps) / (b.reference or 1) for a, b in part)
        )
    signs = {last > _SLOWER * first for first, last in (times, relative)}
    return Drift(times[0], times[1], signs.pop() if len(signs) == 1 else None)
