"""From a series' stored values to true times. Every run times the baseline alone, and so refines them."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from rlperf.stats.estimates import MAD_TO_SD, MEDIAN_ERROR
from rlperf.stats.levels import PRIOR, best_reference

DAY_TO_DAY = 0.16  # the s.d. of a time that the machine's speed was not taken out of
_RUN_TO_RUN = 0.03  # the s.d. between two runs' levels, beyond their own errors
_SENSITIVITY_ERROR = 0.25  # when a level is carried from one run's speed to another
Z_99 = 2.6


class RunLevel(NamedTuple):
    """The baseline's time alone in one run."""

    ratio: float  # over the series' level
    error: float | None = None  # of its logarithm; None in earlier releases' results, as are the rest
    reference: float | None = None  # the fixed workload's time, at which it is given
    sensitivity: float | None = None  # None also if that run could not tell
    python: str = ""  # the version that ran the fixed workload


class Scale(NamedTuple):
    factor: float  # from a stored value to the time at the machine's full speed
    margin: float  # half of its 99% interval, as a logarithm


def best_references(levels: Iterable[RunLevel]) -> dict[str, float]:
    """By Python version, the speed of the machine at which all of a history's times are given."""
    found = defaultdict(list)
    for level in levels:
        if level.reference:
            found[level.python].append(level.reference)
    return {python: best_reference(references) or 0 for python, references in found.items()}


def _weighted_median(entries: Sequence[tuple[float, float]]) -> float:
    """Of values with their weights. It interpolates, so that two values give their weighted mean."""
    values, weights = zip(*sorted(entries), strict=True)
    middles = [total - own / 2 for total, own in zip(itertools.accumulate(weights), weights, strict=True)]
    half = sum(weights) / 2
    above = min(bisect.bisect_left(middles, half), len(values) - 1)
    if not above:
        return values[0]
    share = (half - middles[above - 1]) / (middles[above] - middles[above - 1])
    return values[above - 1] + share * (values[above] - values[above - 1])


def scale(levels: Sequence[RunLevel], references: Mapping[str, float]) -> Scale:
    """For one series."""
    entries = []
    power = median([level.sensitivity for level in levels if level.sensitivity is not None] or [PRIOR.power])
    for ratio, error, reference, _, python in levels:
        shift = math.log(references[python] / reference) if reference else 0
        own = math.hypot(error or 0, _RUN_TO_RUN, _SENSITIVITY_ERROR * shift) if reference else DAY_TO_DAY
        entries.append((math.log(ratio) + power * shift, own**-2))
    if not entries:
        return Scale(1, Z_99 * DAY_TO_DAY)
    centre, total = _weighted_median(entries), sum(weight for _, weight in entries)
    # Runs that disagree by more than their errors widen the interval.
    excess = MAD_TO_SD * median(abs(log - centre) * math.sqrt(weight) for log, weight in entries)
    error = max(excess, 1) / math.sqrt(total) * (MEDIAN_ERROR if len(entries) > 2 else 1)
    return Scale(math.exp(centre), Z_99 * error)
