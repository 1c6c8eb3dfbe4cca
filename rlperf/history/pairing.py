"""Measuring one build's cases for the history: timed ones against their baselines, and the others alone."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rlperf._heartbeat import Progress, silent
from rlperf.history import baselines
from rlperf.history.baselines import Baseline
from rlperf.history.finished import (
    ALONE_SECONDS,
    Finished,
    as_unpaired,
    finals,
    measure_unpaired,
    rounded,
    without_value,
)
from rlperf.history.ledger import Key, Ledger
from rlperf.history.levels import is_timed, measure_levels
from rlperf.history.outputs import Neighbours
from rlperf.history.precision import Settings
from rlperf.history.records import Paired, Result, Statistics, now
from rlperf.history.results import Build
from rlperf.measuring.cooling import Cooling
from rlperf.model.cases import Case
from rlperf.model.outcomes import Outcome, Task
from rlperf.model.sides import Side
from rlperf.stats import levels
from rlperf.stats.estimates import MIN_PAIRS
from rlperf.stats.stopping import history_estimate

_KNOWN_SENSITIVITY = 0.15  # the largest standard error of one that is stored
_NO_RATIO = "it is unpaired, since a value of zero or less has no ratio"
_THROTTLED = "it is unpaired, since no series can begin while the machine throttles"


def _with_level(result: Paired, level: levels.Level) -> Paired:
    power, error = level.sensitivity
    return result._replace(
        alone=rounded(level.seconds),
        alone_error=rounded(level.error, 2),
        reference=level.reference and rounded(level.reference, 4),
        sensitivity=power if error < _KNOWN_SENSITIVITY else None,
    )


def _finished(found: Outcome, result: Paired) -> Finished:
    return Finished(found.case, result, found.seconds, recording=[None, *found.recordings][-1])


@dataclass
class Pairing:
    head: Side
    build: Build  # what `head` is
    lineage: str
    ledger: Ledger
    rebuild: Callable[[Build], Side | None]  # None if it can no longer be built
    say: Callable[[str], object]
    neighbours: Neighbours
    earlier: Callable[[Case], Result | None] = lambda _: None  # a stored result to add pairs to
    settings: Callable[[Case], Settings] = lambda _: Settings()
    promote: bool = False  # `head` becomes the baseline
    progress: Progress = silent
    cooling: Cooling = field(default_factory=Cooling)

    def measure(self, cases: Sequence[Case]) -> Iterator[Finished]:
        """After Ctrl-C, it still gives the cases that were finished."""
        self.ledger.builds[self.build.id] = self.build
        yield from measure_unpaired(
            self.head, [case for case in cases if not case.timed], "", self.progress, self.cooling
        )
        for finished in self._with_outputs(self._timed([case for case in cases if case.timed])):
            self.ledger.add(self._key(finished.case), self.build.commit, finished.result)
            yield finished

    def _with_outputs(self, measured: Iterator[Finished]) -> Iterator[Finished]:
        """An output that has changed needs another commit's build, so it waits until all are timed."""
        waiting: list[tuple[Finished, Paired]] = []
        try:
            for finished in measured:
                if isinstance(finished.result, Paired):
                    result = self.neighbours.with_fingerprint(finished.recording, finished.result)
                    finished = finished._replace(result=result)
                    is_missing = finished.case.may_have_output and not finished.recording
                    if is_missing or not self.neighbours.is_settled(finished.case, result):
                        waiting.append((finished, result))
                        continue
                yield finished
            while waiting:
                finished, result = waiting[0]
                result = self.neighbours.compared(finished.case, finished.recording, result, self.progress)
                yield waiting.pop(0)[0]._replace(result=result)
        except KeyboardInterrupt:
            yield from (finished for finished, _ in waiting)
            raise

    def _timed(self, cases: Sequence[Case]) -> Iterator[Finished]:
        left = {case: self.ledger.candidates(self._key(case)) for case in cases}
        while left:
            chosen = {case: candidates.pop(0) if candidates else None for case, candidates in left.items()}
            groups: dict[str, dict[Case, Baseline]] = defaultdict(dict)  # by the baseline's build
            for case, baseline in list(chosen.items()):
                if baseline and baseline.build != self.build.id:
                    groups[baseline.build][case] = baseline
                    del chosen[case]
            for part in self._alone(chosen), *map(self._paired, groups.values()):
                for finished in part:
                    del left[finished.case]
                    yield finished

    def _key(self, case: Case) -> Key:
        return Key.of(self.lineage, case)

    def _result(self, baseline: Baseline, ratios: Sequence[float], calls: int, pairs: int) -> Paired:
        """From a ratio and its interval. The level's error is the same in a whole series, and is left out."""
        value, bottom, top = (rounded(baseline.level * ratio) for ratio in ratios)
        ratio, low, high = map(rounded, ratios)
        return Paired(
            value,
            Statistics(bottom, top, bottom, top, calls, pairs),
            None,
            *(baseline.series, baseline.build, self.build.id, baseline.level, ratio, now(), low, high, pairs),
            follows=baseline.follows,
        )

    def _alone(self, group: dict[Case, Baseline | None]) -> Iterator[Finished]:
        """`head` is the baseline, so its ratio is exactly 1. A case that has no baseline begins a series."""
        series, restarted = baselines.new_series(), set()
        for found, level in measure_levels(
            self.head,
            list(group),
            lambda case: self.settings(case).budget or ALONE_SECONDS,
            self.neighbours.plan_for,
            self.progress,
            self.cooling,
        ):
            if not is_timed(found) or not (level or group[found.case]):
                yield as_unpaired(found, _THROTTLED if is_timed(found) else _NO_RATIO)
                continue
            case = found.case
            seconds = rounded(level.seconds if level else statistics.median(one.value for one in found.alone))
            ended = sorted(self.ledger.series(self._key(case)))
            if ended and not group[case] and case.benchmark not in restarted:
                restarted.add(case.benchmark)
                self.say(
                    f"No measured commit can be the baseline of {case.benchmark}: a new series starts here."
                )
            baseline = group[case] or Baseline(series, self.build.id, seconds, ended or None)
            result = self._result(baseline, (1, 1, 1), found.alone[-1].calls, 0)
            result = result._replace(
                measured=seconds, remark=found.traits.remark or None, **found.conditions._asdict()
            )
            yield _finished(found, _with_level(result, level) if level else result)

    def _paired(self, group: dict[Case, Baseline]) -> Iterator[Finished]:
        """It leaves out the cases that this baseline cannot run."""
        build = self.ledger.builds.get(next(iter(group.values())).build)
        if not (base := build and self.rebuild(build)):
            return
        tasks = [
            Task(
                case,
                self.settings(case).rule.is_done,
                0,
                [None, self.neighbours.plan_for(case)],
                wants_visit=True,
            )
            for case in group
        ]
        unpairable = {}
        for found in finals([base, self.head], tasks, self.progress):
            base_error, head_error = found.errors or (None, None)
            if head_error:
                yield without_value(found.case, head_error, found.seconds)
            elif base_error:
                cause = f"{base.label} cannot run {found.case.name} ({base_error})"
                self.say(f"{cause}. Trying another measured commit as the baseline.")
            elif found.unpairable or min(map(min, found.pairs)) <= 0:
                unpairable[found.case] = found.unpairable or _NO_RATIO
            elif len(found.pairs) >= MIN_PAIRS:
                yield _finished(found, self._from_pairs(found, group[found.case]))
        for case, reason in unpairable.items():
            yield from measure_unpaired(self.head, [case], reason, self.progress, self.cooling)

    def _from_pairs(self, found: Outcome, baseline: Baseline) -> Paired:
        stored, earlier = self.earlier(found.case), []
        is_new = not found.traits.takes_seed  # the same seeds again are no more evidence
        if (
            is_new
            and isinstance(stored, Paired)
            and (stored.baseline, stored.build) == (baseline.build, self.build.id)
        ):
            earlier = [(stored.level, sample) for sample in stored.samples or ()]
        estimate, pairs = history_estimate(found, earlier), [*earlier, *found.pairs]
        assert estimate.ratio and estimate.interval
        result = self._result(
            baseline, (estimate.ratio, *estimate.interval), found.calls, len(pairs)
        )._replace(
            samples=[rounded(baseline.level * new / old) for old, new in pairs],
            measured=rounded(statistics.median(new for _, new in found.pairs)),
            promoted=self.promote or None,
            remark=found.traits.remark or None,
            **found.conditions._asdict(),
        )
        visits = [visit for visit in found.visits if visit.value > 0]
        if not visits or found.conditions.is_throttled:
            return result
        reference = levels.best_reference(map(levels.fastest_reference, visits))
        return _with_level(result, levels.estimate(visits, reference))
