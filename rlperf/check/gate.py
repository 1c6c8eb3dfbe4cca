"""The check: measuring two sides' cases, and comparing their outputs."""

import dataclasses
import math
import random
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rlperf import _quantities
from rlperf._conditions import worst
from rlperf._git import is_shallow
from rlperf._heartbeat import Progress, silent
from rlperf._processes import unwrapped_interrupts
from rlperf.builds.project import Pin, Project
from rlperf.check import scripts
from rlperf.check.deadline import DeadlinePassed, end_of_measuring
from rlperf.check.report import CaseReport, Report, Revision
from rlperf.check.selection import Filter, find_cases, shard_of
from rlperf.check.verdicts import Limits, case_report, with_output
from rlperf.history import acceptances
from rlperf.history.acceptances import Acceptance
from rlperf.outputs.plans import Plan
from rlperf.paired import outputs
from rlperf.paired.cases import Case
from rlperf.paired.profiles import largest_changes, subject
from rlperf.paired.sides import Side
from rlperf.paired.stopping import StoppingRule
from rlperf.paired.suite_files import SuiteFiles
from rlperf.paired.trials import Trial, gather
from rlperf.scripts.script import Quantity

ERROR_RATE = 0.05  # the chance that any case of the whole suite gets a wrong interval
_SECONDS_PER_CASE = 30  # of measuring, unless there is a budget for the whole check
_SECONDS_PER_SCRIPT = 50  # all of its cases share them
_LATE_ADVICE = "raise --deadline, or use more shards"


@dataclass(frozen=True)
class Options:
    chosen: Filter = field(default_factory=lambda: Filter(()))
    threshold: float = 0.05
    budget: float | None = None  # seconds
    timeout: float | None = None
    deadline: float = math.inf  # on the monotonic clock
    shard: tuple[int, int] = (1, 1)
    profile: bool = False
    cases: Sequence[Case] = ()  # a script's, in place of the suite's
    first_seed: int | None = None  # by default a random one, so that a second check is new evidence
    acceptances: Sequence[Acceptance] = ()

    def draw_seed(self) -> int:
        return random.randrange(10**6) if self.first_seed is None else self.first_seed


def stopping_rule(limits: Limits, cases: int, seconds: float = _SECONDS_PER_CASE) -> StoppingRule:
    return StoppingRule(ERROR_RATE / cases, limits.is_answer, seconds, needs_longer=limits.may_be_large_loss)


def _limits(case: Case, options: Options, warnings: list[str]) -> Limits:
    """A benchmark may use the name `threshold` for something else, so one that makes no sense is no error."""
    threshold = options.threshold
    try:
        threshold = _quantities.share(case.threshold) if case.threshold else threshold
    except ValueError as error:
        warnings.append(f"the threshold of {case.benchmark} is not used: {error}")
    return Limits(threshold, acceptances.largest_for(case.name, options.acceptances), case.higher_is_better)


def _trial(case: Case, limits: Limits, options: Options, cases: int, first_seed: int) -> Trial:
    seconds = _SECONDS_PER_SCRIPT if case.quantity else _SECONDS_PER_CASE
    return Trial(
        case, stopping_rule(limits, cases, math.inf if options.budget else seconds), first_seed=first_seed
    )


def _add_profiles(
    base: Side, head: Side, trials: dict[str, Trial], rows: dict[str, CaseReport], progress: Progress
) -> list[str]:
    """For the rows that changed. The deadline alters no verdict here, so it only gives a warning."""
    profiled: set[Case | Quantity] = set()
    try:
        with unwrapped_interrupts():
            for name, trial in trials.items():
                if rows[name].verdict in ("slower", "faster") and subject(trial.case) not in profiled:
                    profiled.add(subject(trial.case))
                    progress(f"profiling {name}")
                    profile = largest_changes(base, head, trial.case, trial.rule.estimate(trial.pairs))
                    rows[name] = dataclasses.replace(rows[name], profile=profile)
    except DeadlinePassed:
        return ["the deadline passed before every changed case was profiled"]
    return []


def run(
    base: Side,
    head: Side,
    todays_files: SuiteFiles,
    options: Options,
    progress: Progress = silent,
    say: Callable[[str], object] = silent,
) -> tuple[Report, dict[str, Trial]]:
    """After Ctrl-C, the report holds what is known so far. The trials are by name."""
    start, interrupted, first_seed = time.monotonic(), False, options.draw_seed()
    warnings: list[str] = []
    met_deadline = True
    head.may_fall_back = False  # or a benchmark that head has broken would pass
    base.attributes = head.attributes = {"timeout": options.timeout} if options.timeout else {}
    progress("finding the benchmarks")
    everything = options.chosen.among(options.cases) or find_cases(
        base, head, todays_files, options.chosen, warnings
    )
    index, count = options.shard
    shard = shard_of(everything, index, count)
    limits = {case: _limits(case, options, warnings) for case in shard if isinstance(case, Case)}
    trials = {
        case.name: _trial(case, own, options, len(everything), first_seed) for case, own in limits.items()
    }
    base.output_plan = head.output_plan = lambda _: Plan.among(len(trials))
    rows = {row.name: row for row in shard if isinstance(row, CaseReport)}
    try:
        with unwrapped_interrupts():
            budget = options.budget or math.inf
            warnings += scripts.try_first(base, head, list(trials.values()), budget, say, progress)
            usable = [trial for trial in trials.values() if not trial.has_failed]
            end = end_of_measuring(options.deadline)
            gather(base, head, usable, progress, budget, end)
            if not all(trial.is_done for trial in trials.values()):
                met_deadline = time.monotonic() < end
                advice = "raise --budget" if met_deadline else _LATE_ADVICE
                warnings.append(f"the time ran out before every case was decided; {advice}")
            for name, trial in trials.items():
                case = trial.case
                row = rows[name] = case_report(trial, limits[case], base)
                if trial.pairs and not trial.has_failed and row.verdict != "new":
                    progress(f"comparing the output of {name}")
                    rows[name] = with_output(row, outputs.compare(base, head, case), case, base)
            if options.profile:
                warnings += _add_profiles(base, head, trials, rows, progress)
    except KeyboardInterrupt as cause:
        if isinstance(cause, DeadlinePassed):
            met_deadline = False
            warnings.append(f"the deadline passed; {_LATE_ADVICE}")
        interrupted, left = True, (trial for name, trial in trials.items() if name not in rows)
        rows |= {trial.case.name: case_report(trial, limits[trial.case], base) for trial in left}
    if drawbacks := worst(trial.state.conditions for trial in trials.values()).drawbacks:
        warnings.append(f"the machine was {drawbacks}, which may have slowed both sides")
    if not options.chosen.patterns:
        unused = (
            one for one in options.acceptances if not any(one.matches(case.name) for case in everything)
        )
        warnings += [f"{one.commit[:8]}: {acceptances.KEY}: {one.pattern} matches no case" for one in unused]
    report = Report(
        Revision(base.label, base.commit),
        Revision(head.label, head.commit),
        options.threshold,
        total_cases=len(everything),
        shards=[index],
        shard_count=count,
        seconds=time.monotonic() - start,
        interrupted=interrupted,
        warnings=list(dict.fromkeys(warnings)),
        cases=[rows[name] for name in sorted(rows)],
        selection=f"{zlib.crc32(ascii([case.name for case in everything]).encode()):08x}",
        met_deadline=met_deadline,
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
    found = acceptances.between(project.root, *project.compared)
    options = dataclasses.replace(options, acceptances=found.acceptances)
    report, _ = run(*sides, project.todays_files, options, progress, say)
    warnings = [
        *dict.fromkeys(project.warnings),
        *project.package_changes(),
        *found.warnings,
        *report.warnings,
    ]
    if report.regressions and is_shallow(project.root):
        warnings.append(
            f"this clone is shallow, so an {acceptances.KEY} line may have gone unseen; put it in the newest "
            "commit, or set fetch-depth: 0 in the workflow"
        )
    return dataclasses.replace(report, warnings=warnings)
