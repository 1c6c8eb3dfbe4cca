"""What changed lately in a case's history, and was not just the machine having a slow day."""

import math
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from rlperf.dashboard.history import Point

RECENT_COMMITS = 20
MIN_RATIO = 1.25  # runs of identical code differ by nearly this much, even after the reference is taken out
MIN_RATIO_ALONE = 1.6  # for a step with a single point on either side

_WINDOW = 5
_JITTERS = 4


class Change(NamedTuple):
    point: int  # the first after the step
    ratio: float  # new time / old time
    confirmed: bool  # by a later point


def _agreed(raw: float, adjusted: float) -> float:
    """The part of a step that shows both as measured and against the reference."""
    return min(raw, adjusted, key=abs) if raw * adjusted > 0 else 0.0


def find(points: list[Point], commits: int) -> list[Change]:
    points_before = max(len(points) - RECENT_COMMITS - 4 * _WINDOW, 0)
    recent = points[points_before:]
    if len(recent) < 2 or min(point.value for point in recent) <= 0:
        return []
    raw = [math.log(point.value) for point in recent]
    adjusted = raw
    if all(point.reference for point in recent):
        adjusted = [math.log(point.value / (point.reference or 1)) for point in recent]
    # From neighbours, so that a real step does not count as noise.
    jitter = median(abs(b - a) for a, b in pairwise(adjusted)) if len(recent) > _WINDOW else 0.0
    changes, level_start = [], 0
    for index in range(1, len(recent)):
        before, after = slice(max(level_start, index - _WINDOW), index), slice(index, index + 3)
        alone = index == len(recent) - 1 or index - level_start < 2
        least = max(math.log(MIN_RATIO_ALONE if alone else MIN_RATIO), _JITTERS * jitter)
        if abs(raw[index] - raw[index - 1]) < least / 2:
            continue
        old_raw, old_adjusted = median(raw[before]), median(adjusted[before])
        steps = [
            _agreed(r - old_raw, a - old_adjusted) for r, a in zip(raw[after], adjusted[after], strict=True)
        ]
        lasting = all(step * math.copysign(1, steps[0]) > least for step in steps[:2])
        point, previous = recent[index], recent[index - 1]
        if lasting and (point.low > previous.high or point.high < previous.low):
            level_start = index
            if point.commit >= commits - RECENT_COMMITS:
                changes.append(Change(points_before + index, math.exp(median(steps)), len(steps) > 1))
    return changes
