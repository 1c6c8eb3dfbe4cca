"""The check of two built sides: pairs, long runs and outputs, and each row as it becomes known."""

import contextlib
import dataclasses
import math
import random
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rlperf import _quantities
from rlperf._conditions import worst
from rlperf._heartbeat import Progress, silent
from rlperf._machine import hardware
from rlperf._processes import unwrapped_interrupts
from rlperf.check import unaffected
from rlperf.check.deadline import DeadlinePassed, end_of_measuring
from rlperf.check.report import CaseReport, Report, Revision
from rlperf.check.selection import Selected, Subjects, shard_of
from rlperf.check.verdicts import (
    AtBase,
    Limits,
    case_report,
    leak_report,
    loss_limit,
    with_long_run,
    with_output,
)
from rlperf.history import acceptances
from rlperf.history.acceptances import Acceptance
from rlperf.measuring import long_run, outputs, scheduler, suites
from rlperf.measuring.long_run import LongRun
from rlperf.measuring.profiles import largest_changes, subject
from rlperf.model.cases import Case
from rlperf.model.changed_lines import ChangedFile, Reached, unreached
from rlperf.model.errors import BenchmarkError, BenchmarkSkipped
from rlperf.model.outcomes import Outcome, Task
from rlperf.model.sides import Side
from rlperf.outputs.plans import LONG_RUN, Plan
from rlperf.outputs.verdicts import CLOSE, DIFFERS, IDENTICAL, Recording

_SECONDS_PER_CASE, _SECONDS_PER_SCRIPT = 10, 50  # unless there is a budget for the whole check
_MAIN_PACKAGES = "gymnasium", "pettingzoo", "numpy", "mlx", "torch", "jax", "mujoco", "numba"
_LATE_ADVICE = "raise --deadline, or use more shards"


@dataclass(frozen=True)
class Options:
    subjects: Subjects = field(default_factory=Subjects)
    threshold: float = 0.05
    budget: float | None = None  # seconds
    deadline: float = math.inf  # on the monotonic clock
    shard: tuple[int, int] = (1, 1)
    profile: bool = False
    first_seed: int | None = None  # by default a random one, so that a second check is new evidence
    acceptances: Sequence[Acceptance] = ()
    long_run: Plan = LONG_RUN
    case_seconds: float | None = None  # after which one may stay undecided, in place of the usual
    is_gate: bool = True  # a loss fails it, so that needs more evidence, and may take longer
    measures_all: bool = False  # unaffected cases too

    def draw_seed(self) -> int:
        return random.randrange(10**6) if self.first_seed is None else self.first_seed


class Update(NamedTuple):
    report: Report  # what is known so far; its rows are in the order in which they became known
    waiting: Sequence[Case]
    provisional: CaseReport | None = None  # of a case that still waits


def _limits(case: Case, options: Options, cases: int, warnings: list[str]) -> Limits:
    """A benchmark may use the name `threshold` for something else, so one that makes no sense is no error."""
    threshold = options.threshold
    try:
        threshold = _quantities.share(case.threshold) if case.threshold else threshold
    except ValueError as error:
        warnings.append(f"the threshold of {case.benchmark} is not used: {error}")
    is_users_script = case.quantity and not case.env
    seconds = math.inf if options.budget else _SECONDS_PER_SCRIPT if is_users_script else _SECONDS_PER_CASE
    accepted = acceptances.largest_for(case.name, options.acceptances)
    return Limits(threshold, cases, options.case_seconds or seconds, accepted, options.is_gate)


def _at_base(base: Side, found: Outcome) -> AtBase:
    if not (case := found.case).is_in_suite:
        return AtBase()
    own = suites.own_cases(base).get(case.name)
    is_changed, runs = bool(own and own.definition != case.definition), None
    if found.error and found.is_final and (own or not base.own_files):
        error = scheduler.run_once(base, own).error if own and is_changed else found.errors[0]
        runs = None if isinstance(error, BenchmarkSkipped) else not error
    return AtBase(
        bool(own), is_changed, suites.has_other_version(base, case), suites.replaced_helper(base, case), runs
    )


def _main_packages(side: Side) -> list[str]:
    found = [f"{name} {side.packages[name]}" for name in _MAIN_PACKAGES if name in side.packages]
    return [f"Python {side.python_version}"] * bool(side.python_version) + found


def _has_long_run(found: Outcome) -> bool:
    is_measured = found.samples and found.recordings and not found.has_failed
    return bool(is_measured) and outputs.has_long_run(found.case, found.recordings[-1])


class Check:
    """One shard's cases, and all that is known of them so far."""

    def __init__(
        self, base: Side, head: Side, selected: Selected, options: Options, progress: Progress
    ) -> None:
        self._sides, self._selected, self._options, self._progress = (base, head), selected, options, progress
        self._start, self._warnings = time.monotonic(), list(selected.warnings)
        shard, first_seed = shard_of(selected.cases, *options.shard), options.draw_seed()
        self._rows = {row.name: row for row in shard if isinstance(row, CaseReport)}
        self._latest = {case: Outcome(case, first_seed) for case in shard if isinstance(case, Case)}
        self._limits = {
            case: _limits(case, options, len(selected.cases), self._warnings) for case in self._latest
        }
        self._long_runs: dict[Case, LongRun] = {}
        self._traced: list[Sequence[Recording]] = []  # long runs that were played again, for their lines
        self._report = Report(
            Revision(base.label, base.commit),
            Revision(head.label, head.commit),
            options.threshold,
            total_cases=len(selected.cases),
            shards=[options.shard[0]],
            shard_count=options.shard[1],
            seconds=0,
            interrupted=False,
            warnings=[],
            cases=[],
            selection=f"{zlib.crc32(ascii([case.name for case in selected.cases]).encode()):08x}",
            machine=hardware().name,
            packages=_main_packages(head),
        )

    def _waiting(self) -> list[Case]:
        return [case for case in self._latest if case.name not in self._rows]

    def _update(self, provisional: CaseReport | None = None) -> Update:
        report = dataclasses.replace(
            self._report,
            seconds=time.monotonic() - self._start,
            cases=list(self._rows.values()),
            warnings=list(dict.fromkeys(self._warnings)),
        )
        return Update(report, self._waiting(), provisional)

    def updates(self) -> Iterator[Update]:
        yield self._update()
        try:
            with unwrapped_interrupts():
                yield from self._leave_out_unaffected()
                yield from self._measure()
                self._find_unreached()
                self._add_profiles()
        except KeyboardInterrupt as cause:
            is_late = isinstance(cause, DeadlinePassed)
            self._report = dataclasses.replace(self._report, interrupted=True, met_deadline=not is_late)
            self._warnings += [f"the deadline passed; {_LATE_ADVICE}"] * is_late
            for case in self._waiting():
                self._rows[case.name] = self._row(self._latest[case], _at_base(self._sides[0], Outcome(case)))
        self._add_warnings()
        yield self._update()

    def _leave_out_unaffected(self) -> Iterator[Update]:
        """They cannot raise a false alarm, so the error rate is divided among the others."""
        cases = [] if self._options.measures_all else list(self._latest)
        for case in unaffected.among(*self._sides, cases, self._options.long_run, self._progress):
            del self._latest[case]
            self._rows[case.name] = CaseReport(case.name, case.unit, "unaffected", title=case.title)
            yield self._update()
        self._short = Plan.among(len(self._latest))
        fewer = len(self._limits) - len(self._latest)
        self._limits = {case: own._replace(cases=own.cases - fewer) for case, own in self._limits.items()}

    def _measure(self) -> Iterator[Update]:
        tasks = [
            Task(case, self._limits[case].is_done, found.first_seed, self._short, self._selected.changed)
            for case, found in self._latest.items()
        ]
        late = end_of_measuring(self._options.deadline)
        end = min(late, self._start + (self._options.budget or math.inf))
        with contextlib.closing(scheduler.run(self._sides, tasks, end)) as outcomes:
            for found in outcomes:
                self._latest[found.case] = found
                if found.is_final or (found.case.is_env_step and not scheduler.leads(found)):
                    yield from self._examine(found, found.is_final)
                self._progress(f"measuring {found.case.title}, pair {len(found.samples) + 1}")
                if found.error and not found.case.is_in_suite:  # the command has to be typed again
                    break
            else:
                if self._waiting():
                    self._report = dataclasses.replace(self._report, met_deadline=end < late)
                    advice = "raise --budget" if end < late else _LATE_ADVICE
                    self._warnings.append(f"the time ran out before every case was decided; {advice}")
        for case in self._waiting():
            yield from self._examine(self._latest[case], is_last=True)

    def _row(self, found: Outcome, at_base: AtBase) -> CaseReport:
        row = case_report(found, self._limits[found.case], at_base)
        if not _has_long_run(found) or row.verdict == "new":
            return row
        return with_long_run(row, self._long_runs.get(found.case), self._limits[found.case], at_base)

    def _play_long_run(self, found: Outcome, row: CaseReport) -> LongRun:
        return long_run.play(*self._sides, found.case, self._options.long_run, loss_limit(row))

    def _examine(self, found: Outcome, is_last: bool) -> Iterator[Update]:
        """Its long run, if it has one that is still to come; and its rows, after its last pair."""
        case, at_base, limits = found.case, _at_base(self._sides[0], found), self._limits[found.case]
        row = case_report(found, limits, at_base)
        is_compared = found.samples and not found.has_failed and row.verdict != "new"
        if is_compared and _has_long_run(found) and case not in self._long_runs:
            yield self._update(row)
            self._progress(f"playing the long run of {case.title}")
            self._long_runs[case] = self._play_long_run(found, row)
            if not is_last and (row := self._row(found, at_base)).output == DIFFERS:
                yield self._update(row)
        if not is_last:
            return
        row = self._row(found, at_base)
        # A policy plays other episodes than the short recording did.
        has_other = self._options.long_run.policy and row.output in (IDENTICAL, CLOSE)
        if is_compared and (has_other or not _has_long_run(found)):
            self._progress(f"comparing the output of {case.title}")
            output = outputs.compare(*self._sides, case, self._short, found.usual_recordings)
            if not has_other or output.verdict == DIFFERS:
                row = with_output(row, output, at_base.replaced_helper)
        self._rows[case.name] = row
        if leak := self._long_runs.get(case, LongRun()).leak:
            row = leak_report(case, leak, self._options.acceptances)
            self._rows[row.name] = row
        yield self._update()

    def _reached(self) -> list[list[Reached]]:
        """For each side, from each recording that watched the changed statements."""
        runs = [*(found.recordings for found in self._latest.values() if found.recordings), *self._traced]
        return [[both[side].reached for both in runs] for side in (0, 1)]

    def _unreached(self) -> list[list[ChangedFile]]:
        return list(map(unreached, self._selected.changed or ((), ()), self._reached()))

    def _find_unreached(self) -> None:
        """A long run is timed, so it is not traced. It plays again if the short recordings missed a line."""
        for case, run in self._long_runs.items():
            if run.again and any(left := self._unreached()):
                self._progress(f"looking for the changed lines in the long run of {case.title}")
                with contextlib.suppress(BenchmarkError):  # the lines then count as never run
                    self._traced.append(long_run.traced(self._sides, case, run.again, left))
        old, new = (
            [f"{f.name}:{first}" for f in files for first, _ in f.statements] for files in self._unreached()
        )
        loaded = sorted({name for side in self._reached() for run in side for name in run})
        self._report = dataclasses.replace(
            self._report, unreached=new, unreached_at_base=old, changed_and_loaded=loaded
        )

    def _add_profiles(self) -> None:
        """For the rows that changed. The deadline alters no verdict here, so it only gives a warning."""
        changed = {
            subject(case): case
            for case in sorted(self._latest, key=lambda case: not case.is_printed)
            if self._options.profile and self._rows[case.name].verdict in ("slower", "faster")
        }
        try:
            with unwrapped_interrupts():
                for case in changed.values():
                    self._progress(f"profiling {case.title}")
                    profile = largest_changes(*self._sides, case, self._rows[case.name].estimate)
                    self._rows[case.name] = dataclasses.replace(self._rows[case.name], profile=profile)
        except DeadlinePassed:
            self._warnings.append("the deadline passed before every changed case was profiled")

    def _add_warnings(self) -> None:
        options, outcomes = self._options, self._latest.values()
        self._warnings += [text for found in outcomes for text in found.warnings]
        if drawbacks := worst(found.conditions for found in outcomes).drawbacks:
            self._warnings.append(f"the machine was {drawbacks}, which may have slowed both sides")
        is_asked_for = options.long_run.policy or math.isinf(options.long_run.most_seconds)
        if is_asked_for and self._latest and not self._long_runs and options.shard[1] == 1:
            self._warnings.append("--policy and --episodes are for an env's step, and none had its long run")
        names = [*(case.name for case in self._selected.cases), *self._rows]
        for line in () if options.subjects.chosen.patterns else options.acceptances:
            if not any(map(line.matches, names)):
                self._warnings.append(f"{line.commit[:8]}: {acceptances.KEY}: {line.pattern} matches no case")


def updates(
    base: Side, head: Side, selected: Selected, options: Options, progress: Progress = silent
) -> Iterator[Update]:
    """One at the start, and one for each row. The last has the whole report, also after Ctrl-C."""
    return Check(base, head, selected, options, progress).updates()


def run(base: Side, head: Side, selected: Selected, options: Options, progress: Progress = silent) -> Report:
    *_, last = updates(base, head, selected, options, progress)
    return last.report
