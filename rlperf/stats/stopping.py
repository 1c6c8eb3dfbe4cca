"""When a case has enough pairs, and what they then say. docs/statistics.md explains each rule."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from rlperf.model.outcomes import Outcome, Pair
from rlperf.stats.estimates import MIN_PAIRS, TRIM, Estimate, Interval, estimate

MAX_PAIRS = 60
SEEDS = 12  # the fewest that pass a case: a collapse at three seeds in ten then shows 99 times in 100
DOUBT = 4  # in thresholds: the loss that an undecided case has to rule out
# The chances that an interval misses the truth, at one look.
_ALARM_RATE = 0.005  # for `slower` and `faster`; it is divided among the cases
_PASS_RATE = 0.025  # for all else in a check; it is not
_HISTORY_RATE = 0.005  # so that the interval on which the history stops is a 99% one
_CHEAP_SECONDS = 0.6  # about what the fewest pairs of the cheapest case take


def _trim(so_far: Outcome) -> float:
    """A very bad result shows a seed that failed, and not a disturbed machine, so it stays."""
    is_result = so_far.case.is_printed or not so_far.case.timed
    return 0 if so_far.traits.takes_seed and is_result else TRIM


def usual_estimate(so_far: Outcome) -> Estimate:
    return estimate(so_far.pairs, _PASS_RATE, _trim(so_far))


def own_interval(values: Sequence[float]) -> Interval | None:
    """Of one side's values. It has the machine's changes of speed in it, which a ratio's has not."""
    return estimate([(1, value) for value in values], _PASS_RATE).interval


def judge(so_far: Outcome, threshold: float, cases: int | None) -> tuple[str, Estimate]:
    """The verdict, and the estimate whose interval supports it.

    `cases` is the number in the whole check; None where a change raises no alarm.
    """
    rate = _ALARM_RATE / cases if cases else _PASS_RATE
    higher, sure = so_far.case.higher_is_better, estimate(so_far.pairs, rate, _trim(so_far))
    if (verdict := sure.verdict(threshold, higher)) in ("slower", "faster"):
        return verdict, sure
    usual = usual_estimate(so_far)
    is_within = usual.verdict(threshold, higher) == usual.untrimmed.verdict(threshold, higher) == "same"
    has_seeds = not so_far.traits.takes_seed or len(so_far.samples) >= SEEDS
    return "same" if is_within and has_seeds else "inconclusive", usual


def is_in_doubt(found: Estimate, threshold: float, higher_is_better: bool, seeds: int | None) -> bool:
    """Whether an undecided case fails the check. `seeds` is None if it takes none."""
    _, least, most = found.losses(higher_is_better)
    most = max(most, found.untrimmed.losses(higher_is_better)[0])
    has_enough = found.difference_interval and (seeds is None or seeds >= SEEDS)
    return not has_enough or least > threshold or most >= DOUBT * threshold


def is_out_of_time(so_far: Outcome, seconds: float) -> bool:
    """A case always gets the fewest pairs that could pass it."""
    count = len(so_far.samples)
    fewest = SEEDS if so_far.traits.takes_seed else MIN_PAIRS
    return count >= MAX_PAIRS or (count >= fewest and so_far.seconds > seconds)


class Precision(NamedTuple):
    """What a point of the history aims at. Widths are half of its interval, as a log ratio."""

    width: float
    widest: float  # a costly case settles for more than `width`, but never for more than this
    seconds: float

    def is_done(self, so_far: Outcome) -> bool:
        if len(so_far.samples) < MIN_PAIRS:
            return False
        enough = min(self.width * max(so_far.seconds / _CHEAP_SECONDS, 1) ** 0.5, self.widest)
        interval = history_estimate(so_far).interval
        is_late = len(so_far.samples) >= MAX_PAIRS or so_far.seconds > self.seconds
        return is_late or not interval or width(*interval) < enough


def history_estimate(so_far: Outcome, earlier: Sequence[Pair] = ()) -> Estimate:
    return estimate([*earlier, *so_far.pairs], _HISTORY_RATE, _trim(so_far))


def width(low: float | None, high: float | None) -> float:
    return math.log(high / low) / 2 if low and high else 0
