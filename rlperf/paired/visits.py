"""Visiting cases on one side, round after round, until each has a level."""

import bisect
from collections.abc import Callable, Iterator, Sequence

from rlperf._heartbeat import Progress
from rlperf.paired import levels
from rlperf.paired.cases import Case
from rlperf.paired.cooling import Cooling
from rlperf.paired.runner import Sample
from rlperf.paired.sides import Side
from rlperf.paired.unpaired import UnpairedSamples, measure_alone

_FEWEST_VISITS = 3  # however slow the case
_MOST_THROTTLED_VISITS = 3


def measure_levels(
    side: Side, cases: Sequence[Case], budget: Callable[[Case], float], progress: Progress, cooling: Cooling
) -> Iterator[tuple[UnpairedSamples, levels.Level | None]]:
    """The level is None if the case failed or took no time, or if the machine kept throttling.

    `budget` is in seconds of measuring. All levels are given at one speed of the machine, which is known only
    at the end. After Ctrl-C, it still gives those that have enough visits.
    """
    references: list[float] = []  # the fixed workload's best time in each visit
    measured: list[UnpairedSamples] = []

    def has_level(found: UnpairedSamples) -> bool:
        visits = _unthrottled(found)
        if not is_timed(found) or _keeps_throttling(found):
            return True
        if found.samples[-1].conditions.is_throttled:
            return False
        bisect.insort(references, levels.fastest_reference(visits[-1]) or 0)
        if len(visits) >= levels.MAX_VISITS:
            return True
        if len(visits) >= _FEWEST_VISITS and found.measuring > budget(found.case):
            return True
        return levels.is_precise(visits, levels.best_reference(references))

    try:
        measured.extend(measure_alone(side, cases, has_level, progress, cooling=cooling))
    finally:
        timed = [one for one in measured if is_timed(one) and len(_unthrottled(one)) >= _FEWEST_VISITS]
        for found in timed:
            found.samples = _unthrottled(found)
        estimates = dict(zip(timed, levels.estimate_together([one.samples for one in timed]), strict=True))
        for found in sorted(measured, key=lambda found: found.case.benchmark):
            if found in estimates or not is_timed(found) or _keeps_throttling(found):
                yield found, estimates.get(found)


def is_timed(found: UnpairedSamples) -> bool:
    return not found.error and found.samples[-1].value > 0


def _unthrottled(found: UnpairedSamples) -> list[Sample]:
    return [visit for visit in found.samples if not visit.conditions.is_throttled]


def _keeps_throttling(found: UnpairedSamples) -> bool:
    return len(found.samples) - len(_unthrottled(found)) >= _MOST_THROTTLED_VISITS
