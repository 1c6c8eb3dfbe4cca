"""The check: measuring two sides' cases, and comparing their outputs."""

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
from rlperf._git import is_shallow
from rlperf._heartbeat import Progress, silent
from rlperf._processes import unwrapped_interrupts
from rlperf.check.deadline import DeadlinePassed, end_of_measuring
from rlperf.check.report import CaseReport, Report, Revision
from rlperf.check.selection import Selected, Subjects, select, shard_of
from rlperf.check.verdicts import AtBase, Limits, case_report, with_output
from rlperf.history import acceptances
from rlperf.history.acceptances import Acceptance
from rlperf.measuring import outputs, scheduler, suites
from rlperf.measuring.profiles import largest_changes, subject
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkSkipped
from rlperf.model.outcomes import Outcome, Task
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan
from rlperf.sides.project import Pin, Project, Wanted

_SECONDS_PER_CASE, _SECONDS_PER_SCRIPT = 10, 50  # unless there is a budget for the whole check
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

    def draw_seed(self) -> int:
        return random.randrange(10**6) if self.first_seed is None else self.first_seed


class Update(NamedTuple):
    report: Report  # what is known so far; its rows are in the order in which they became known
    waiting: Sequence[Case]


def _limits(case: Case, options: Options, cases: int, warnings: list[str]) -> Limits:
    """A benchmark may use the name `threshold` for something else, so one that makes no sense is no error."""
    threshold = options.threshold
    try:
        threshold = _quantities.share(case.threshold) if case.threshold else threshold
    except ValueError as error:
        warnings.append(f"the threshold of {case.benchmark} is not used: {error}")
    is_users_script = case.quantity and not case.env
    seconds = math.inf if options.budget else _SECONDS_PER_SCRIPT if is_users_script else _SECONDS_PER_CASE
    return Limits(threshold, cases, seconds, acceptances.largest_for(case.name, options.acceptances))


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


def _add_profiles(
    base: Side, head: Side, cases: Sequence[Case], rows: dict[str, CaseReport], progress: Progress
) -> list[str]:
    """For the rows that changed. The deadline alters no verdict here, so it only gives a warning."""
    changed = {
        subject(case): case
        for case in sorted(cases, key=lambda case: not case.is_printed)
        if rows[case.name].verdict in ("slower", "faster")
    }
    try:
        with unwrapped_interrupts():
            for case in changed.values():
                progress(f"profiling {case.title}")
                profile = largest_changes(base, head, case, rows[case.name].estimate)
                rows[case.name] = dataclasses.replace(rows[case.name], profile=profile)
    except DeadlinePassed:
        return ["the deadline passed before every changed case was profiled"]
    return []


def updates(
    base: Side, head: Side, selected: Selected, options: Options, progress: Progress = silent
) -> Iterator[Update]:
    """One at the start, and one for each row. The last has the whole report, also after Ctrl-C."""
    start, first_seed, warnings = time.monotonic(), options.draw_seed(), list(selected.warnings)
    everything, (index, count) = selected.cases, options.shard
    shard = shard_of(everything, index, count)
    rows = {row.name: row for row in shard if isinstance(row, CaseReport)}
    cases = [case for case in shard if isinstance(case, Case)]
    limits = {case: _limits(case, options, len(everything), warnings) for case in cases}
    latest = {case: Outcome(case, first_seed) for case in cases}
    report = Report(
        Revision(base.label, base.commit),
        Revision(head.label, head.commit),
        options.threshold,
        total_cases=len(everything),
        shards=[index],
        shard_count=count,
        seconds=0,
        interrupted=False,
        warnings=[],
        cases=[],
        selection=f"{zlib.crc32(ascii([case.name for case in everything]).encode()):08x}",
    )

    def waiting() -> list[Case]:
        return [case for case in cases if case.name not in rows]

    def update() -> Update:
        known = {"cases": list(rows.values()), "warnings": list(dict.fromkeys(warnings))}
        return Update(dataclasses.replace(report, seconds=time.monotonic() - start, **known), waiting())  # type: ignore[arg-type]

    def add_row(found: Outcome) -> None:
        case, at_base = found.case, _at_base(base, found)
        row = rows[case.name] = case_report(found, limits[case], at_base)
        if found.samples and not found.has_failed and row.verdict != "new":
            progress(f"comparing the output of {case.title}")
            output = outputs.compare(base, head, case, found.recordings)
            rows[case.name] = with_output(row, output, at_base.replaced_helper)

    yield update()
    plans = [Plan.among(len(cases))] * 2
    tasks = [Task(case, limits[case].is_done, first_seed, plans) for case in cases]
    late = end_of_measuring(options.deadline)
    end = min(late, start + (options.budget or math.inf))
    try:
        with unwrapped_interrupts(), contextlib.closing(scheduler.run([base, head], tasks, end)) as outcomes:
            for found in outcomes:
                latest[found.case] = found
                progress(f"measuring {found.case.title}, pair {len(found.samples) + 1}")
                if found.is_final:
                    add_row(found)
                    yield update()
                    if found.error and not found.case.is_in_suite:  # the command has to be typed again
                        break
            else:
                if waiting():
                    report = dataclasses.replace(report, met_deadline=end < late)
                    advice = "raise --budget" if report.met_deadline else _LATE_ADVICE
                    warnings.append(f"the time ran out before every case was decided; {advice}")
            for case in waiting():
                add_row(latest[case])
            warnings += _add_profiles(base, head, cases, rows, progress) if options.profile else []
    except KeyboardInterrupt as cause:
        is_late = isinstance(cause, DeadlinePassed)
        report = dataclasses.replace(report, interrupted=True, met_deadline=not is_late)
        warnings += [f"the deadline passed; {_LATE_ADVICE}"] * is_late
        rows |= {c.name: case_report(latest[c], limits[c], _at_base(base, Outcome(c))) for c in waiting()}
    warnings += [text for found in latest.values() for text in found.warnings]
    if drawbacks := worst(found.conditions for found in latest.values()).drawbacks:
        warnings.append(f"the machine was {drawbacks}, which may have slowed both sides")
    if not options.subjects.chosen.patterns:
        unused = (
            one for one in options.acceptances if not any(one.matches(case.name) for case in everything)
        )
        warnings += [f"{one.commit[:8]}: {acceptances.KEY}: {one.pattern} matches no case" for one in unused]
    yield update()


def run(base: Side, head: Side, selected: Selected, options: Options, progress: Progress = silent) -> Report:
    *_, last = updates(base, head, selected, options, progress)
    return last.report


def build_sides(
    project: Project, base: str, head: str | None, dependency: Sequence[str] = ()
) -> tuple[Side, Side]:
    """`head` None is the working tree. With `dependency` (package, old, new), both sides are `base`."""
    old = project.resolve(base)
    if dependency:
        package, *versions = dependency
        project.will_compare(old, old)
        first, second = (Wanted(old, f"{base} with {package} {one}", Pin(package, one)) for one in versions)
        return project.sides(first, second)
    new = project.resolve(head) if head else None
    project.will_compare(old, new)
    return project.sides(Wanted(old, base), Wanted(new, head or "the working tree"))


def check(
    project: Project, sides: tuple[Side, Side], options: Options, progress: Progress
) -> Iterator[Update]:
    """As `updates`, with the commits' acceptances, and with what the builds have shown."""
    progress("finding the benchmarks")
    selected = select(*sides, project.workspace.todays_files, options.subjects)
    found = acceptances.between(project.root, *project.compared)
    options = dataclasses.replace(options, acceptances=found.acceptances)
    known = [*dict.fromkeys(project.warnings), *project.package_changes(), *found.warnings]
    for report, waiting in updates(*sides, selected, options, progress):
        warnings = [*known, *report.warnings]
        if not waiting and report.regressions and is_shallow(project.root):
            warnings.append(
                f"this clone is shallow, so an {acceptances.KEY} line may have gone unseen; put it in the "
                "newest commit, or set fetch-depth: 0 in the workflow"
            )
        yield Update(dataclasses.replace(report, warnings=warnings), waiting)
