"""How a case's time follows the machine's speed: as the fixed workload's time, to some power."""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from rlperf.paired.estimates import MAD_TO_SD, MEDIAN_ERROR
from rlperf.paired.runner import Turn

_FULL_SPEED = 0.12  # the most by which the fixed workload's time then exceeds its best, as a logarithm
_BLUR = 0.01  # the variance of the logarithm of its time that is its own noise, and not the machine's speed
_POWERS = [step / 50 for step in range(101)]  # those that `pooled` weighs
_POOLING_STEPS = 30


class Sensitivity(NamedTuple):
    power: float
    error: float  # its standard error


PRIOR = Sensitivity(0.8, 0.4)  # over kinds of work


def fit(turns: Sequence[Turn], best: float) -> Sensitivity:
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
    error = math.hypot(noise / span, (abs(slope) + noise / span) * _BLUR / span**2, _POWERS[1])
    weight, prior_weight = error**-2, PRIOR.error**-2
    power = (weight * slope + prior_weight * PRIOR.power) / (weight + prior_weight)
    return Sensitivity(min(max(power, _POWERS[0]), _POWERS[-1]), (weight + prior_weight) ** -0.5)


def pooled(fits: Sequence[Sensitivity]) -> list[Sensitivity]:
    """Each is drawn towards the powers that the run's other cases show, as far as its own error allows.

    This is empirical Bayes, with a prior of no fixed shape that is fitted by expectation-maximisation.
    """
    likelihoods = [[math.exp(-(((x - power) / error) ** 2) / 2) for x in _POWERS] for power, error in fits]
    prior = [1.0] * len(_POWERS)
    for _ in range(_POOLING_STEPS):
        rows = [[a * b for a, b in zip(prior, row, strict=True)] for row in likelihoods]
        posteriors = [[value / total for value in row] for row in rows for total in [sum(row)]]
        prior = list(map(fmean, zip(*posteriors, strict=True)))
    return [own._replace(power=fmean(_POWERS, row)) for own, row in zip(fits, posteriors, strict=True)]
