"""A case's absolute time, from visits that are spread over a run. docs/statistics.md gives the model."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

from rlperf.model.outcomes import Sample, Turn
from rlperf.stats.estimates import MAD_TO_SD, MEDIAN_ERROR, MIN_PAIRS, trimmed_mean

MAX_VISITS = 12
_PRECISE = 0.02  # a standard error at which a case needs no more visits
_STALL = 0.05  # of a visit's time: the most that it may spend off the CPU beyond what the better visits do
_VISIT_NOISE = 0.05  # the s.d. between visits, until they show their own; it weighs as one visit
_BEST_SHARE = 0.05  # of the fixed workload's times: those that are too good to count on
_FULL_SPEED = 0.12  # the most by which the fixed workload's time then exceeds its best, as a logarithm
_BLUR = 0.01  # the variance of the logarithm of its time that is its own noise, and not the machine's speed


class Sensitivity(NamedTuple):
    """A case's time follows the fixed workload's, to some power."""

    power: float
    error: float  # its standard error


PRIOR = Sensitivity(0.8, 0.4)  # over kinds of work


class Level(NamedTuple):
    seconds: float  # per unit of work, when the fixed workload takes `reference`
    error: float  # the standard error of its logarithm
    reference: float | None
    sensitivity: Sensitivity


def best_reference(times: Iterable[float | None]) -> float | None:
    """Of some of the fixed workload's times, the one that stands for the machine's full speed."""
    ordered = sorted(filter(None, times))
    return ordered[int(_BEST_SHARE * len(ordered))] if ordered else None


def fastest_reference(visit: Sample) -> float | None:
    return min((turn.reference for turn in _timed(visit)), default=None)


def _timed(visit: Sample) -> list[Turn]:
    return [turn for turn in visit.turns if turn.reference and turn.batch.units and turn.batch.seconds > 0]


def _undisturbed(visits: Sequence[Sample]) -> list[Sample]:
    """Those that did not have to wait for a core. The choice does not look at their times."""
    shares = [
        min(sum(turn.cpu for turn in visit.turns) / (sum(turn.wall for turn in visit.turns) or 1), 1)
        for visit in visits
    ]
    upper_quartile = sorted(shares)[3 * len(shares) // 4]
    return [visit for visit, share in zip(visits, shares, strict=True) if share >= upper_quartile - _STALL]


def _fit(turns: Sequence[Turn], best: float) -> Sensitivity:
    """The slope between the turns at full speed and the slowest ones. `best` is the fixed workload's time."""
    points = [(math.log(turn.reference), math.log(turn.batch.seconds / turn.batch.units)) for turn in turns]
    xs = [x for x, _ in points]
    if len(set(xs)) < 2:
        return PRIOR
    if not min(xs) < (limit := math.log(best) + _FULL_SPEED) < max(xs):
        limit = (min(xs) + max(xs)) / 2
    fast, others = [point for point in points if point[0] <= limit], [x for x in xs if x > limit]
    slow = [point for point in points if point[0] >= (limit + fmean(others)) / 2]
    (fast_x, fast_y), (slow_x, slow_y) = (map(median, zip(*half, strict=True)) for half in (fast, slow))
    scatter = MAD_TO_SD * median([abs(y - fast_y) for _, y in fast] + [abs(y - slow_y) for _, y in slow])
    span = slow_x - fast_x
    slope, noise = (slow_y - fast_y) / span, MEDIAN_ERROR * scatter * math.sqrt(1 / len(fast) + 1 / len(slow))
    # Noise in the fixed workload's own time flattens the slope, and more so over a short span.
    error = math.hypot(noise / span, (abs(slope) + noise / span) * _BLUR / span**2, _PRECISE)
    weight, prior_weight = error**-2, PRIOR.error**-2
    power = (weight * slope + prior_weight * PRIOR.power) / (weight + prior_weight)
    return Sensitivity(min(max(round(power, 2), 0), 2), (weight + prior_weight) ** -0.5)


def _slowness(visit: Sample, reference: float | None, power: float) -> float:
    """How much longer the visit took than it would have at the machine's full speed."""
    if not reference or not (turns := _timed(visit)):
        return 1
    at_best = sum(turn.batch.seconds * (reference / turn.reference) ** power for turn in turns)
    return sum(turn.batch.seconds for turn in turns) / at_best


def estimate(visits: Sequence[Sample], reference: float | None) -> Level:
    """`reference` is the fixed workload's time at full speed. All values must be positive."""
    kept = _undisturbed(visits)
    fit = _fit([turn for visit in kept for turn in _timed(visit)], reference) if reference else PRIOR
    logs = [math.log(visit.value / _slowness(visit, reference, fit.power)) for visit in kept]
    centre = trimmed_mean(logs, 0.05)[0]
    spread = MAD_TO_SD * median(abs(log - centre) for log in logs)
    variance = (_VISIT_NOISE**2 + (len(logs) - 1) * spread**2) / len(logs) ** 2
    distance = fmean(math.log(_slowness(visit, reference, 1)) for visit in kept)
    error = math.hypot(MEDIAN_ERROR * math.sqrt(variance), fit.error * distance)
    return Level(math.exp(centre), error, reference if any(map(_timed, visits)) else None, fit)


def is_precise(visits: Sequence[Sample]) -> bool:
    reference = best_reference(map(fastest_reference, visits))
    return len(visits) >= MIN_PAIRS and estimate(visits, reference).error < _PRECISE
