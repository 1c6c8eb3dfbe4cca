"""A case's absolute time, from visits that are spread over a run. docs/statistics.md gives the model."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median, pstdev
from typing import NamedTuple

from rlperf.paired.estimates import MIN_PAIRS, trimmed_mean
from rlperf.paired.runner import Sample, Turn

MAX_VISITS = 16
_PRECISE = 0.015  # a standard error at which a case needs no more visits
_STALL = 0.05  # of a visit's time: the most that it may spend off the CPU beyond what the better visits do
_VISIT_NOISE = 0.05  # the s.d. between visits, until they show their own; it weighs as one visit
_SENSITIVITY = 0.6, 0.4  # its mean and s.d. over kinds of work, until a case's turns show its own
_MAD_TO_SD = 1.48
_MEDIAN_ERROR = 1.25  # a median's standard error, over that of a mean


class Level(NamedTuple):
    seconds: float  # per unit of work, when the fixed workload takes `reference`
    error: float  # the standard error of its logarithm
    reference: float | None
    sensitivity: float  # the time goes as the fixed workload's, to this power


def usual_reference(visits: Iterable[Sample]) -> float | None:
    """The fixed workload's usual time. Unlike a median, it does not jump between a fast and a slow state."""
    logs = [math.log(turn.reference) for visit in visits for turn in _timed(visit)]
    return math.exp(trimmed_mean(logs, 0.05)[0]) if logs else None


def _timed(visit: Sample) -> list[Turn]:
    return [turn for turn in visit.turns if turn.reference and turn.batch.units and turn.batch.seconds > 0]


def undisturbed(visits: Sequence[Sample]) -> list[Sample]:
    """Those that did not have to wait for a core. The choice does not look at their times."""
    shares = [
        min(sum(turn.cpu for turn in visit.turns) / (sum(turn.wall for turn in visit.turns) or 1), 1)
        for visit in visits
    ]
    upper_quartile = sorted(shares)[3 * len(shares) // 4]
    return [visit for visit, share in zip(visits, shares, strict=True) if share >= upper_quartile - _STALL]


def sensitivity(visits: Sequence[Sample]) -> tuple[float, float]:
    """With its standard error. It is the slope between the turns of a faster and of a slower machine."""
    turns = [turn for visit in visits for turn in _timed(visit)]
    xs = [math.log(turn.reference) for turn in turns]
    ys = [math.log(turn.batch.seconds / turn.batch.units) for turn in turns]
    if len(turns) < 2 or len(set(xs)) < 2:
        return _SENSITIVITY
    middle = fmean(xs)
    fast, slow = ([(x, y) for x, y in zip(xs, ys, strict=True) if (x > middle) == half] for half in (0, 1))
    (fast_x, fast_y), (slow_x, slow_y) = (map(median, zip(*half, strict=True)) for half in (fast, slow))
    scatter = median([abs(y - fast_y) for _, y in fast] + [abs(y - slow_y) for _, y in slow])
    noise = max(_MAD_TO_SD * scatter, pstdev(ys) / math.sqrt(len(ys)), 1e-9) * _MEDIAN_ERROR
    weight, prior_weight = len(fast) * len(slow) / len(ys) / noise**2, _SENSITIVITY[1] ** -2
    total = weight * (slow_x - fast_x) ** 2 + prior_weight
    slope = (weight * (slow_x - fast_x) * (slow_y - fast_y) + prior_weight * _SENSITIVITY[0]) / total
    return max(slope, 0), total**-0.5


def _slowness(visit: Sample, reference: float | None, power: float) -> float:
    """How much longer the visit took than it would have at the machine's usual speed."""
    if not reference or not (turns := _timed(visit)):
        return 1
    usual = sum(turn.batch.seconds * (reference / turn.reference) ** power for turn in turns)
    return sum(turn.batch.seconds for turn in turns) / usual


def estimate(visits: Sequence[Sample], reference: float | None) -> Level:
    """`reference` is the fixed workload's usual time in the whole run. All values must be positive."""
    kept = undisturbed(visits)
    power, power_error = sensitivity(kept)
    logs = [math.log(visit.value / _slowness(visit, reference, power)) for visit in kept]
    centre = trimmed_mean(logs, 0.05)[0]
    spread = _MAD_TO_SD * median(abs(log - centre) for log in logs)
    variance = (_VISIT_NOISE**2 + (len(logs) - 1) * spread**2) / len(logs) ** 2
    distance = fmean(math.log(_slowness(visit, reference, 1)) for visit in kept)
    error = math.hypot(_MEDIAN_ERROR * math.sqrt(variance), power_error * distance)
    return Level(math.exp(centre), error, reference if any(map(_timed, visits)) else None, power)


def is_precise(visits: Sequence[Sample]) -> bool:
    return len(visits) >= MIN_PAIRS and estimate(visits, usual_reference(visits)).error < _PRECISE
