"""The check: measuring two sides' cases, and giving each its verdict."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rlperf._heartbeat import Progress, silent
from rlperf.builds.project import Pin, Project
from rlperf.check import scripts
from rlperf.check.report import CaseReport, Report, Revision
from rlperf.check.selection import Filter, find_cases
from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkSkipped, NotIsolated, Unsupported
from rlperf.paired.estimates import MIN_PAIRS
from rlperf.paired.profiles import largest_changes, subject
from rlperf.paired.sides import Side
from rlperf.paired.stopping import StoppingRule
from rlperf.paired.suite_files import SuiteFiles
from rlperf.paired.trials import Trial, gather
from rlperf.paired.unpaired import run_once
from rlperf.scripts.script import Quantity

ERROR_RATE = 0.05  # the chance that any case of the whole suite gets a wrong interval
_SECONDS_PER_CASE = 30  # of measuring, unless there is a budget for the whole check
_SECONDS_PER_SCRIPT = 50  # all of its cases share them


@dataclass(frozen=True)
class Options:
    chosen: Filter = field(default_factory=lambda: Filter(()))
    threshold: float = 0.05
    budget: float | None = None  # seconds
    timeout: float | None = None
    shard: tuple[int, int] = (1, 1)
    profile: bool = False
    cases: Sequence[Case] = ()  # a script's, in place of the suite's


def stopping_rule(threshold: float, cases: int, seconds: float = _SECONDS_PER_CASE) -> StoppingRule:
    return StoppingRule(ERROR_RATE / cases, lambda found: found.verdict(threshold) != "inconclusive", seconds)


def _failed_before(trial: Trial, base: Side) -> bool:
    """Whether the benchmark, as base had it, fails at base too."""
    if not trial.case.is_in_suite or not (
        own := base.own_cases.get(trial.case.name) if base.own_files else trial.case
    ):
        return False
    error = trial.base_error if own.definition == trial.case.definition else run_once(base, own).error
    return bool(error) and not isinstance(error, BenchmarkSkipped)


def _ran_before(case: Case, base: Side) -> bool:
    """Whether base runs an older form of the benchmark, which the newer one is meant to continue."""
    own = base.own_cases.get(case.name)
    if not own or own.definition == case.definition or base.has_other_version(case):
        return False
    return not run_once(base, own).error


def _without_estimate(trial: Trial, base: Side, report: CaseReport) -> CaseReport:
    old, new, replace = trial.base_error, trial.head_error, dataclasses.replace
    if foreign := next((error for error in (old, new) if isinstance(error, NotIsolated | Unsupported)), None):
        return replace(report, note=str(foreign))
    if isinstance(new, BenchmarkSkipped) and old:
        return replace(report, verdict="skipped", note=str(new))
    if isinstance(new, BenchmarkSkipped):
        note = f"it runs at base, but is skipped at head: {new}"
        return replace(report, verdict="removed", skipped_at_head=True, note=note)
    if new and _failed_before(trial, base):
        return replace(report, verdict="failed", note=f"{new} (it does not run at base either)")
    if new:
        return replace(report, verdict="failed", broke=True, note=str(new))
    if old and _ran_before(trial.case, base):
        note = f"the benchmark changed, and base cannot run the newer one ({old})"
        return replace(report, note=f"{note}; give it a new `version` to accept that")
    if old:  # if it has been measured, base can run it, and has failed by chance
        is_new = trial.case.is_in_suite and not trial.pairs
        return replace(report, verdict="new" if is_new else "inconclusive", note=f"at base: {old}")
    if trial.unpairable:
        return replace(report, note=f"it cannot be paired: {trial.unpairable}")
    return replace(report, note="the check ended before it reached this case")


def _case_report(trial: Trial, threshold: float, base: Side) -> CaseReport:
    case = trial.case
    report = CaseReport(
        case.name, case.unit, "inconclusive", pairs=len(trial.pairs), higher_is_better=case.higher_is_better
    )
    if trial.has_failed or not trial.pairs:
        return _without_estimate(trial, base, report)
    found = trial.rule.estimate(trial.pairs)
    verdict, own = found.verdict(threshold, case.higher_is_better), base.own_cases.get(case.name)
    notes = [trial.state.remark]
    if helper := base.replaced_helper(case):
        notes.append(f"base had to run head's benchmarks, so a change to {helper} was not measured")
        if not own and verdict != "slower":
            return dataclasses.replace(report, verdict="new", note=notes[-1])
        if verdict != "slower" and not base.has_other_version(case):
            advice = "change the benchmark in a commit of its own, or give it a new `version`"
            return dataclasses.replace(report, note=f"{notes[-1]}; {advice}")
    if len(trial.pairs) < MIN_PAIRS:
        notes.append(f"an interval needs {MIN_PAIRS} pairs, and the check ended first")
    if own and own.definition != case.definition and not helper:
        notes.append("the benchmark itself changed, so both sides ran the newer one")
    note = "; ".join(filter(None, notes))
    return dataclasses.replace(
        report, verdict=verdict, head=found.head, note=note, calls=trial.calls, **vars(found)
    )


def _rule(case: Case, options: Options, cases: int) -> StoppingRule:
    seconds = _SECONDS_PER_SCRIPT if case.quantity else _SECONDS_PER_CASE
    return stopping_rule(options.threshold, cases, math.inf if options.budget else seconds)


def run(
    base: Side,
    head: Side,
    todays_files: SuiteFiles,
    options: Options,
    progress: Progress = silent,
    say: Callable[[str], object] = silent,
) -> tuple[Report, dict[str, Trial]]:
    """After Ctrl-C, the report holds what is known so far. The trials are by name."""
    start, interrupted = time.monotonic(), False
    warnings: list[str] = []
    head.may_fall_back = False  # or a benchmark that head has broken would pass
    base.attributes = head.attributes = {"timeout": options.timeout} if options.timeout else {}
    progress("finding the benchmarks")
    everything = options.chosen.among(options.cases) or find_cases(
        base, head, todays_files, options.chosen, warnings
    )
    index, count = options.shard
    shard = everything[index - 1 :: count]
    trials = {
        case.name: Trial(case, _rule(case, options, len(everything)))
        for case in shard
        if isinstance(case, Case)
    }
    rows = {row.name: row for row in shard if isinstance(row, CaseReport)}
    profiled: set[Case | Quantity] = set()
    try:
        budget = options.budget or math.inf
        warnings += scripts.try_first(base, head, list(trials.values()), budget, say, progress)
        usable = [trial for trial in trials.values() if not trial.has_failed]
        gather(base, head, usable, progress, budget)
        if not all(trial.is_done for trial in trials.values()):
            warnings.append("the time ran out before every case was decided; raise --budget")
        for name, trial in trials.items():
            row = rows[name] = _case_report(trial, options.threshold, base)
            if (
                options.profile
                and row.verdict in ("slower", "faster")
                and subject(trial.case) not in profiled
            ):
                profiled.add(subject(trial.case))
                progress(f"profiling {name}")
                profile = largest_changes(base, head, trial.case, trial.rule.estimate(trial.pairs))
                rows[name] = dataclasses.replace(row, profile=profile)
    except KeyboardInterrupt:
        interrupted = True
        rows |= {
            name: _case_report(trials[name], options.threshold, base) for name in trials.keys() - rows.keys()
        }
    report = Report(
        Revision(base.label, base.commit),
        Revision(head.label, head.commit),
        options.threshold,
        total_cases=len(everything),
        shards=[index],
        shard_count=count,
        seconds=time.monotonic() - start,
        interrupted=interrupted,
        warnings=warnings,
        cases=[rows[name] for name in sorted(rows)],
    )
    return report, trials


def build_sides(
    project: Project, base: str, head: str | None, dependency: Sequence[str] = ()
) -> tuple[Side, Side]:
    """`head` None is the working tree. With `dependency` (package, old, new), both sides are `base`."""
    old = project.resolve(base)
    if dependency:
        package, *versions = dependency
        project.will_compare(old, old)
        first, second = (
            project.build(place, old, f"{base} with {package} {version}", Pin(package, version))
            for place, version in zip(("base", "head"), versions, strict=True)
        )
        return first, second
    new = project.resolve(head) if head else None
    project.will_compare(old, new)
    return project.build("base", old, base), project.build("head", new, head or "the working tree")


def check(
    project: Project,
    sides: tuple[Side, Side],
    options: Options,
    progress: Progress,
    say: Callable[[str], object],
) -> Report:
    report, _ = run(*sides, project.todays_files, options, progress, say)
    return dataclasses.replace(
        report, warnings=[*dict.fromkeys(project.warnings), *project.package_changes(), *report.warnings]
    )
