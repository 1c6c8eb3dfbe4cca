"""Points of the history: a timed case's ratio to its baseline, or the level with which a series begins."""

import contextlib
import dataclasses
import statistics
from collections.abc import Generator, Mapping, Sequence
from typing import NamedTuple

from rlperf._heartbeat import Progress
from rlperf.history.baselines import Baseline, new_series
from rlperf.history.finished import (
    ALONE_SECONDS,
    Finished,
    as_unpaired,
    finals,
    measure_unpaired,
    measured_seconds,
    rounded,
    without_value,
)
from rlperf.history.precision import Settings
from rlperf.history.records import Paired, Result, Statistics, now
from rlperf.measuring.cooling import Cooling
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError
from rlperf.model.outcomes import Outcome, Sample, Task
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan
from rlperf.stats import levels
from rlperf.stats.estimates import MIN_PAIRS
from rlperf.stats.stopping import history_estimate

_FEWEST_VISITS = 3  # however slow the case; and as many on a throttled machine end the trying
_KNOWN_SENSITIVITY = 0.15  # the largest standard error of one that is stored
_NO_RATIO = "it is unpaired, since a value of zero or less has no ratio"
_THROTTLED = "it is unpaired, since no series can begin while the machine throttles"


class Aim(NamedTuple):
    """What the history asks of one case."""

    settings: Settings = Settings()
    earlier: Result | None = None  # a stored result to add pairs to
    promotes: bool = False  # what is measured becomes the baseline
    build: str = ""  # the id of what is measured
    baseline: Baseline | None = None  # without one, it begins a series
    ended: Sequence[str] = ()  # its series so far, which a new one would follow
    recording: Plan | None = None


class Unserved(NamedTuple):
    """A case that its baseline cannot run."""

    case: Case
    error: BenchmarkError


def _point(found: Outcome, aim: Aim, baseline: Baseline, ratios: Sequence[float], pairs: int) -> Paired:
    """From a ratio and its interval. The level's error is the same in a whole series, and is left out."""
    value, bottom, top = (rounded(baseline.level * ratio) for ratio in ratios)
    ratio, low, high = map(rounded, ratios)
    return Paired(
        value,
        Statistics(bottom, top, bottom, top, found.calls, pairs),
        None,
        *(baseline.series, baseline.build, aim.build, baseline.level, ratio, now(), low, high, pairs),
        follows=baseline.follows,
        remark=found.traits.remark or None,
        **found.conditions._asdict(),
    )


def _finished(found: Outcome, result: Paired, level: levels.Level | None) -> Finished:
    if level:
        power, error = level.sensitivity
        result = result._replace(
            alone=rounded(level.seconds),
            alone_error=rounded(level.error, 2),
            reference=level.reference and rounded(level.reference, 4),
            sensitivity=power if error < _KNOWN_SENSITIVITY else None,
        )
    return Finished(found.case, result, found.seconds, recording=[None, *found.usual_recordings][-1])


def _is_timed(found: Outcome) -> bool:
    return not found.error and found.alone[-1].value > 0


def _unthrottled(found: Outcome) -> list[Sample]:
    return [visit for visit in found.alone if not visit.conditions.is_throttled]


def _cannot_have_level(found: Outcome) -> bool:
    return not _is_timed(found) or len(found.samples) - len(_unthrottled(found)) >= _FEWEST_VISITS


def measure_alone(
    head: Side, aims: Mapping[Case, Aim], progress: Progress, cooling: Cooling
) -> Generator[Finished, None, None]:
    """`head` is the baseline, so each ratio is exactly 1. After Ctrl-C, it gives those with enough visits.

    All levels are given at one speed of the machine, which is known only at the end.
    """

    def is_done(found: Outcome) -> bool:
        if _cannot_have_level(found):
            return True
        visits, budget = _unthrottled(found), aims[found.case].settings.budget or ALONE_SECONDS
        is_late = len(visits) >= _FEWEST_VISITS and measured_seconds(found) > budget
        return is_late or len(visits) >= levels.MAX_VISITS or levels.is_precise(visits)

    measured: list[Outcome] = []
    tasks = [Task(case, is_done, recording=aim.recording) for case, aim in aims.items()]
    try:
        with contextlib.closing(finals([head], tasks, progress, cooling)) as outcomes:
            measured.extend(outcomes)
    finally:
        timed = {found.case: _unthrottled(found) for found in measured if _is_timed(found)}
        best = levels.best_reference(levels.fastest_reference(one) for own in timed.values() for one in own)
        series = new_series()
        for found in sorted(measured, key=lambda found: found.case.benchmark):
            visits, aim = timed.get(found.case, []), aims[found.case]
            level = levels.estimate(visits, best) if len(visits) >= _FEWEST_VISITS else None
            if not (level or _cannot_have_level(found)):
                continue
            if not _is_timed(found) or not (level or aim.baseline):
                yield as_unpaired(found, _THROTTLED if _is_timed(found) else _NO_RATIO)
                continue
            seconds = rounded(level.seconds if level else statistics.median(one.value for one in found.alone))
            baseline = aim.baseline or Baseline(series, aim.build, seconds, aim.ended or None)
            found = dataclasses.replace(found, samples=tuple(zip(visits))) if level else found
            yield _finished(
                found, _point(found, aim, baseline, (1, 1, 1), 0)._replace(measured=seconds), level
            )


def measure_paired(
    base: Side, head: Side, aims: Mapping[Case, Aim], progress: Progress, cooling: Cooling
) -> Generator[Finished | Unserved, None, None]:
    """`base` is the baseline of each. After Ctrl-C, it gives those with enough pairs."""
    tasks = [
        Task(case, aim.settings.rule.is_done, recording=aim.recording, wants_visit=True)
        for case, aim in aims.items()
    ]
    unpairable = {}
    for found in finals([base, head], tasks, progress):
        base_error, head_error = found.errors or (None, None)
        if head_error:
            yield without_value(found.case, head_error, found.seconds)
        elif base_error:
            yield Unserved(found.case, base_error)
        elif found.unpairable or min(map(min, found.pairs)) <= 0:
            unpairable[found.case] = found.unpairable or _NO_RATIO
        elif len(found.pairs) >= MIN_PAIRS:
            yield _from_pairs(found, aims[found.case])
    for case, reason in unpairable.items():
        yield from measure_unpaired(head, [case], reason, progress, cooling)


def _from_pairs(found: Outcome, aim: Aim) -> Finished:
    baseline, stored, earlier = aim.baseline, aim.earlier, []
    assert baseline
    is_alike = isinstance(stored, Paired) and (stored.baseline, stored.build) == (baseline.build, aim.build)
    if isinstance(stored, Paired) and is_alike and not found.traits.takes_seed:  # the seeds would be the same
        earlier = [(stored.level, sample) for sample in stored.samples or ()]
    estimate, pairs = history_estimate(found, earlier), [*earlier, *found.pairs]
    assert estimate.ratio and estimate.interval
    result = _point(found, aim, baseline, (estimate.ratio, *estimate.interval), len(pairs))._replace(
        samples=[rounded(baseline.level * new / old) for old, new in pairs],
        measured=rounded(statistics.median(new for _, new in found.pairs)),
        promoted=aim.promotes or None,
    )
    visits = [visit for visit in found.visits if visit.value > 0 and not found.conditions.is_throttled]
    best = levels.best_reference(map(levels.fastest_reference, visits))
    return _finished(found, result, levels.estimate(visits, best) if visits else None)
