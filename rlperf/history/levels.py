"""Visiting cases on one side until each has a level."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rlperf._heartbeat import Progress
from rlperf.history.finished import finals, measured_seconds
from rlperf.measuring.cooling import Cooling
from rlperf.model.cases import Case
from rlperf.model.outcomes import Outcome, Sample, Task
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan
from rlperf.stats import levels

_FEWEST_VISITS = 3  # however slow the case; and as many on a throttled machine end the trying


def is_timed(found: Outcome) -> bool:
    return not found.error and found.alone[-1].value > 0


def _unthrottled(found: Outcome) -> list[Sample]:
    return [visit for visit in found.alone if not visit.conditions.is_throttled]


def _cannot_have_level(found: Outcome) -> bool:
    return not is_timed(found) or len(found.samples) - len(_unthrottled(found)) >= _FEWEST_VISITS


def measure_levels(
    side: Side,
    cases: Sequence[Case],
    budget: Callable[[Case], float],
    recording: Callable[[Case], Plan],
    progress: Progress,
    cooling: Cooling,
) -> Iterator[tuple[Outcome, levels.Level | None]]:
    """The level is None if the case failed or took no time, or if the machine kept throttling.

    `budget` is in seconds of measuring. All levels are given at one speed of the machine, which is known only
    at the end. After Ctrl-C, it still gives those that have enough visits.
    """

    def is_done(found: Outcome) -> bool:
        if _cannot_have_level(found):
            return True
        visits = _unthrottled(found)
        is_late = len(visits) >= _FEWEST_VISITS and measured_seconds(found) > budget(found.case)
        return is_late or len(visits) >= levels.MAX_VISITS or levels.is_precise(visits)

    measured: list[Outcome] = []
    tasks = [Task(case, is_done, recordings=[recording(case)]) for case in cases]
    try:
        with contextlib.closing(finals([side], tasks, progress, cooling)) as outcomes:
            measured.extend(outcomes)
    finally:
        timed = {one.case: _unthrottled(one) for one in measured if is_timed(one)}
        reference = levels.best_reference(
            levels.fastest_reference(one) for own in timed.values() for one in own
        )
        for found in sorted(measured, key=lambda found: found.case.benchmark):
            if len(visits := timed.get(found.case, [])) >= _FEWEST_VISITS:
                yield replace(found, samples=tuple(zip(visits))), levels.estimate(visits, reference)
            elif _cannot_have_level(found):
                yield found, None
