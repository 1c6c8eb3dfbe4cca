"""Measuring one build's cases for the history: timed ones against their baselines, and the others alone."""

import bisect
import contextlib
import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlperf._heartbeat import Progress, silent
from rlperf.history import baselines
from rlperf.history.baselines import Baseline
from rlperf.history.ledger import Key, Ledger
from rlperf.history.precision import Settings
from rlperf.history.records import Failed, Paired, Result, Skipped, Statistics, Unpaired, now
from rlperf.history.results import Build
from rlperf.paired import levels
from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkError, BenchmarkSkipped
from rlperf.paired.estimates import MIN_PAIRS
from rlperf.paired.sides import Side
from rlperf.paired.trials import Trial, as_they_finish
from rlperf.paired.unpaired import UnpairedSamples, measure_alone

_OPEN_CASES = 64  # that share a round's processes; more would spare little start-up, and lose more to a kill
_FEWEST_VISITS = 3  # for a level, however slow the case
_UNPAIRED_PROCESSES = 6
_ALONE_SECONDS = 3  # of measuring, after which a case that is timed alone gets no further process
_KNOWN_SENSITIVITY = 0.15  # the largest standard error of one that is stored
_NO_TIME = "it took no time that the clock can see"


class Finished(NamedTuple):
    case: Case
    result: Result
    seconds: float  # spent on it
    traceback: str = ""


def _rounded(value: float, digits: int = 5) -> float:
    return float(f"{value:.{digits}g}")


def _without_value(case: Case, error: BenchmarkError, seconds: float) -> Finished:
    result = Skipped(str(error)) if isinstance(error, BenchmarkSkipped) else Failed(str(error), now())
    return Finished(case, result, seconds, error.traceback)


def _level_fields(level: levels.Level) -> dict[str, Any]:
    power, error = level.sensitivity
    return {
        "alone": _rounded(level.seconds),
        "alone_error": _rounded(level.error, 2),
        "reference": level.reference and _rounded(level.reference, 4),
        "sensitivity": round(power, 2) if error < _KNOWN_SENSITIVITY else None,
    }


def as_unpaired(found: UnpairedSamples, reason: str) -> Finished:
    """The median of the samples. asv makes their interval."""
    if found.error:
        return _without_value(found.case, found.error, found.seconds)
    last, values = found.samples[-1], [sample.value for sample in found.samples]
    result = Unpaired(
        statistics.median(values),
        Statistics(number=last.calls),
        values if found.case.timed else last.readings,
        reason,
        reference=_rounded(statistics.fmean(found.references), 4) if found.references else None,
        remark=found.state.remark or None,
        at=now(),
    )
    return Finished(found.case, result, found.seconds)


def measure_unpaired(
    side: Side, cases: Sequence[Case], reason: str, progress: Progress
) -> Iterator[Finished]:
    """A tracked value is taken once, as asv would."""
    for found in measure_alone(side, [case for case in cases if not case.timed], progress=progress):
        yield as_unpaired(found, "a tracked value is stored as measured")
    timed = [case for case in cases if case.timed]

    def is_enough(found: UnpairedSamples) -> bool:
        return len(found.samples) >= _UNPAIRED_PROCESSES or found.measuring > _ALONE_SECONDS

    for found in measure_alone(side, timed, is_enough, progress, reference=True):
        yield as_unpaired(found, reason)


@dataclass
class Pairing:
    head: Side
    build: Build  # what `head` is
    lineage: str
    ledger: Ledger
    rebuild: Callable[[Build], Side | None]  # None if it can no longer be built
    say: Callable[[str], object]
    earlier: Callable[[Case], Result | None] = lambda _: None  # a stored result to add pairs to
    settings: Callable[[Case], Settings] = lambda _: Settings()
    promote: bool = False  # `head` becomes the baseline
    progress: Progress = silent

    def measure(self, cases: Sequence[Case]) -> Iterator[Finished]:
        """After Ctrl-C, it still gives the cases that were finished."""
        self.ledger.builds[self.build.id] = self.build
        yield from measure_unpaired(self.head, [case for case in cases if not case.timed], "", self.progress)
        left = {case: self.ledger.candidates(self._key(case)) for case in cases if case.timed}
        while left:
            chosen = {case: candidates.pop(0) if candidates else None for case, candidates in left.items()}
            groups: dict[str, dict[Case, Baseline]] = defaultdict(dict)  # by the baseline's build
            for case, baseline in list(chosen.items()):
                if baseline and baseline.build != self.build.id:
                    groups[baseline.build][case] = baseline
                    del chosen[case]
            for part in self._alone(chosen), *map(self._paired, groups.values()):
                for finished in part:
                    self.ledger.add(self._key(finished.case), self.build.commit, finished.result)
                    del left[finished.case]
                    yield finished

    def _key(self, case: Case) -> Key:
        return Key(self.lineage, case.benchmark, case.version, case.params)

    def _result(self, baseline: Baseline, ratios: Sequence[float], calls: int, pairs: int) -> Paired:
        """From a ratio and its interval. The level's error is the same in a whole series, and is left out."""
        value, bottom, top = (_rounded(baseline.level * ratio) for ratio in ratios)
        ratio, low, high = map(_rounded, ratios)
        return Paired(
            value,
            Statistics(bottom, top, bottom, top, calls, pairs),
            None,
            *(baseline.series, baseline.build, self.build.id, baseline.level, ratio, now(), low, high, pairs),
            follows=baseline.follows,
        )

    def _has_level(self, references: list[float], found: UnpairedSamples) -> bool:
        """Whether it needs no more visits. `references` gathers the fixed workload's times in the run."""
        visits, budget = found.samples, self.settings(found.case).budget or _ALONE_SECONDS
        bisect.insort(references, levels.fastest_reference(visits[-1]) or 0)
        if len(visits) >= levels.MAX_VISITS or visits[-1].value <= 0:
            return True
        if len(visits) >= _FEWEST_VISITS and found.measuring > budget:
            return True
        return levels.is_precise(visits, levels.best_reference(references))

    def _alone(self, group: dict[Case, Baseline | None]) -> Iterator[Finished]:
        """`head` is the baseline, so its ratio is exactly 1. A case that has no baseline begins a series."""
        measured: list[UnpairedSamples] = []
        has_level = functools.partial(self._has_level, [])
        try:
            measured.extend(measure_alone(self.head, list(group), has_level, self.progress))
        except KeyboardInterrupt:
            yield from self._with_levels(measured, group)
            raise
        yield from self._with_levels(measured, group)

    def _with_levels(
        self, measured: Sequence[UnpairedSamples], group: dict[Case, Baseline | None]
    ) -> Iterator[Finished]:
        """All are given at one speed of the machine, which is known only once all are measured."""
        series, restarted = baselines.new_series(), set()
        timed = [found for found in measured if not found.error and found.samples[-1].value > 0]
        estimates = dict(zip(timed, levels.estimate_together([one.samples for one in timed]), strict=True))
        for found in sorted(measured, key=lambda found: found.case.benchmark):
            case = found.case
            if found not in estimates:
                yield as_unpaired(found, _NO_TIME)
                continue
            level = _level_fields(estimates[found])
            seconds = level["alone"]
            ended = sorted(self.ledger.series(self._key(case)))
            if ended and not group[case] and case.benchmark not in restarted:
                restarted.add(case.benchmark)
                self.say(
                    f"No measured commit can be the baseline of {case.benchmark}: a new series starts here."
                )
            baseline = group[case] or Baseline(series, self.build.id, seconds, ended or None)
            result = self._result(baseline, (1, 1, 1), found.samples[-1].calls, 0)
            result = result._replace(measured=seconds, **level, remark=found.state.remark or None)
            yield Finished(case, result, found.seconds)

    def _paired(self, group: dict[Case, Baseline]) -> Iterator[Finished]:
        """It leaves out the cases that this baseline cannot run."""
        build = self.ledger.builds.get(next(iter(group.values())).build)
        if not (base := build and self.rebuild(build)):
            return
        trials = [Trial(case, self.settings(case).rule, wants_visits=True) for case in group]
        unpairable, waiting = {}, set(trials)

        def finished(trial: Trial) -> Iterator[Finished]:
            waiting.remove(trial)
            if trial.head_error:
                yield _without_value(trial.case, trial.head_error, trial.seconds)
            elif trial.base_error:
                cause = f"{base.label} cannot run {trial.case.name} ({trial.base_error})"
                self.say(f"{cause}. Trying another measured commit as the baseline.")
            elif trial.unpairable or min(map(min, trial.pairs), default=1) <= 0:
                unpairable[trial.case] = trial.unpairable or _NO_TIME
            elif len(trial.pairs) >= MIN_PAIRS:
                visits = [visit for visit in trial.visits if visit.value > 0]
                reference = levels.best_reference(map(levels.fastest_reference, visits))
                level = levels.estimate(visits, reference) if visits else None
                yield Finished(trial.case, self._from_pairs(trial, group[trial.case], level), trial.seconds)

        try:
            with contextlib.closing(
                as_they_finish(base, self.head, trials, self.progress, most_open=_OPEN_CASES)
            ) as done:
                for trial in done:
                    yield from finished(trial)
        except KeyboardInterrupt:
            for trial in filter(waiting.__contains__, trials):
                yield from finished(trial)
            raise
        for case, reason in unpairable.items():
            yield from measure_unpaired(self.head, [case], reason, self.progress)

    def _from_pairs(self, trial: Trial, baseline: Baseline, level: levels.Level | None) -> Paired:
        pairs, earlier = trial.pairs, self.earlier(trial.case)
        builds = baseline.build, self.build.id
        if isinstance(earlier, Paired) and (earlier.baseline, earlier.build) == builds:
            pairs = [(earlier.level, sample) for sample in earlier.samples or ()] + pairs
        found = trial.rule.estimate(pairs)
        assert found.ratio and found.interval
        return self._result(baseline, (found.ratio, *found.interval), trial.calls, len(pairs))._replace(
            samples=[_rounded(baseline.level * new / old) for old, new in pairs],
            measured=_rounded(statistics.median(new for _, new in trial.pairs)),
            **_level_fields(level) if level else {},
            promoted=self.promote or None,
            remark=trial.state.remark or None,
        )
