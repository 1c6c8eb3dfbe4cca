"""A case's absolute time, from visits that are spread over a run. docs/statistics.md gives the model."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import NamedTuple

from rlperf.paired import sensitivity
from rlperf.paired.estimates import MAD_TO_SD, MEDIAN_ERROR, MIN_PAIRS, trimmed_mean
from rlperf.paired.runner import Sample, Turn
from rlperf.paired.sensitivity import Sensitivity

MAX_VISITS = 12
_PRECISE = 0.02  # a standard error at which a case needs no more visits
_STALL = 0.05  # of a visit's time: the most that it may spend off the CPU beyond what the better visits do
_VISIT_NOISE = 0.05  # the s.d. between visits, until they show their own; it weighs as one visit
_BEST_SHARE = 0.05  # of the fixed workload's times: those that are too good to count on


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


def _fit(visits: Sequence[Sample], reference: float | None) -> Sensitivity:
    turns = [turn for visit in _undisturbed(visits) for turn in _timed(visit)]
    return sensitivity.fit(turns, reference) if reference else sensitivity.PRIOR


def _slowness(visit: Sample, reference: float | None, power: float) -> float:
    """How much longer the visit took than it would have at the machine's full speed."""
    if not reference or not (turns := _timed(visit)):
        return 1
    at_best = sum(turn.batch.seconds * (reference / turn.reference) ** power for turn in turns)
    return sum(turn.batch.seconds for turn in turns) / at_best


def estimate(visits: Sequence[Sample], reference: float | None, fit: Sensitivity | None = None) -> Level:
    """`reference` is the fixed workload's time at full speed. All values must be positive."""
    kept, fit = _undisturbed(visits), fit or _fit(visits, reference)
    logs = [math.log(visit.value / _slowness(visit, reference, fit.power)) for visit in kept]
    centre = trimmed_mean(logs, 0.05)[0]
    spread = MAD_TO_SD * median(abs(log - centre) for log in logs)
    variance = (_VISIT_NOISE**2 + (len(logs) - 1) * spread**2) / len(logs) ** 2
    distance = fmean(math.log(_slowness(visit, reference, 1)) for visit in kept)
    error = math.hypot(MEDIAN_ERROR * math.sqrt(variance), fit.error * distance)
    return Level(math.exp(centre), error, reference if any(map(_timed, visits)) else None, fit)


def estimate_together(cases: Sequence[Sequence[Sample]]) -> list[Level]:
    """From each case's visits in one run. All levels are at one speed of the machine."""
    reference = best_reference(fastest_reference(visit) for visits in cases for visit in visits)
    fits = sensitivity.pooled([_fit(visits, reference) for visits in cases])
    return [estimate(visits, reference, fit) for visits, fit in zip(cases, fits, strict=True)]


def is_precise(visits: Sequence[Sample], reference: float | None) -> bool:
    return len(visits) >= MIN_PAIRS and estimate(visits, reference).error < _PRECISE
