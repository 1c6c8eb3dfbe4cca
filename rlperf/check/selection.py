"""Which cases two sides are compared on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from rlperf._text import some
from rlperf.check.envs import Env, write_suite
from rlperf.check.report import CaseReport
from rlperf.measuring.suites import discover
from rlperf.model.cases import Case
from rlperf.model.changed_lines import Changed
from rlperf.model.sides import Side
from rlperf.model.suite_files import SuiteFiles
from rlperf.scripts import confinement
from rlperf.sides.project import Project


@dataclass(frozen=True)
class Filter:
    """asv's -b. A case's full name matches itself too, though its brackets mean something else there."""

    patterns: tuple[str, ...]

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"-b takes a regular expression, and {pattern!r} is none: {error}") from None

    def matches(self, name: str) -> bool:
        return not self.patterns or any(p == name or re.search(p, name) for p in self.patterns)


@dataclass(frozen=True)
class Subjects:
    """What the command names. Without an env or a script, that is the suite."""

    chosen: Filter = Filter(())
    envs: Sequence[Env] = ()
    scripts: Sequence[Case] = ()
    timeout: float | None = None  # in place of each case's own

    def __post_init__(self) -> None:
        if (
            self.scripts
            and not self.envs
            and not any(self.chosen.matches(case.name) for case in self.scripts)
        ):
            raise ValueError(f"-b matches none of the cases: {', '.join(case.name for case in self.scripts)}")


class Selected(NamedTuple):
    cases: list[Case | CaseReport]  # by name; some have a verdict without being run
    warnings: list[str]
    changed: Changed = ()  # the statements that the cases should reach


def shard_of(cases: Sequence[Case | CaseReport], index: int, count: int) -> list[Case | CaseReport]:
    """The cases of shard `index`, from 1 to `count`. All shards have equally many, to within one.

    Costs are not known beforehand, but they follow the parameters. So a case goes to the shard that has the
    fewest like it. Taking every fourth case would give one shard all those of one device and form.
    """
    shards: list[list[Case | CaseReport]] = [[] for _ in range(count)]
    held: list[Counter[object]] = [Counter() for _ in range(count)]
    for number, case in enumerate(cases):
        traits = _traits(case) if isinstance(case, Case) else []
        free = [at for at in range(count) if len(shards[at]) == number // count]
        chosen = min(free, key=lambda at: sum(weight * held[at][trait] for trait, weight in traits))
        shards[chosen].append(case)
        held[chosen].update(trait for trait, _ in traits)
    return shards[index - 1]


def _traits(case: Case) -> list[tuple[object, int]]:
    """Its benchmark with each choice of up to three of its parameters. A longer choice weighs more."""
    values = list(enumerate(case.params))
    return [((case.benchmark, choice), 4**size) for size in range(4) for choice in combinations(values, size)]


def select(base: Side, head: Side, todays_files: SuiteFiles, subjects: Subjects) -> Selected:
    chosen = subjects.chosen
    about_render = write_suite(subjects.envs, base, head, todays_files.folder) if subjects.envs else []
    warnings = about_render if chosen.matches("rlperf_env.Render.track_time") else []
    found: dict[str, Case | CaseReport] = {
        case.name: case for case in subjects.scripts if chosen.matches(case.name)
    }
    if subjects.envs or not subjects.scripts:
        found |= _in_suite(base, head, todays_files, chosen, warnings, may_be_empty=bool(found))
    for pattern in chosen.patterns:
        if not any(map(Filter((pattern,)).matches, found)):
            warnings.append(f"-b {pattern} matches no case")
    if any(isinstance(case, Case) and case.quantity for case in found.values()):
        confinement.require()
    attributes = {"timeout": subjects.timeout} if subjects.timeout else {}
    cases = (found[name] for name in sorted(found))
    return Selected(
        [one.with_attributes(attributes) if isinstance(one, Case) else one for one in cases], warnings
    )


def about_imports(project: Project, failures: Sequence[str]) -> list[str]:
    """Advice, if a side lacks a module that the user may well have."""
    lacks = any(re.search("ModuleNotFoundError|needs the module|is not installed", text) for text in failures)
    return (
        [f"if a side lacks a module, declare it or choose its --extra; or else {project.way_out}"]
        if lacks and project.way_out
        else []
    )


def select_in(project: Project, base: Side, head: Side, subjects: Subjects) -> Selected:
    try:
        return select(base, head, project.workspace.todays_files, subjects)
    except ValueError as error:
        error.args = ("; ".join([str(error), *about_imports(project, [str(error)])]),)
        raise


def _in_suite(
    base: Side, head: Side, todays_files: SuiteFiles, chosen: Filter, warnings: list[str], may_be_empty: bool
) -> dict[str, Case | CaseReport]:
    """Head's cases, and any others of today's suite."""
    heads, bases = (
        discover(head, head.own_files or todays_files),
        discover(base, base.own_files or todays_files),
    )
    todays = discover(head, todays_files)
    runnable = todays.cases | heads.cases
    known_errors = bases.import_errors if base.own_files or not head.own_files else {}
    broken = {module: error for module, error in heads.import_errors.items() if module not in known_errors}
    found: dict[str, Case | CaseReport] = {}
    for name, case in (bases.cases | runnable).items():
        if not chosen.matches(name):
            continue
        if module := next(filter(case.is_in, broken), None):
            note = f"its module does not import: {broken[module]}"
            found[name] = CaseReport(name, case.unit, "failed", broke=True, note=note)
        else:
            found[name] = runnable.get(name) or CaseReport(
                name, case.unit, "removed", note="no longer in the suite"
            )
    for module, error in (todays.import_errors | heads.import_errors).items():
        warnings.append(f"{module} does not import at {head.label}: {error}")
        has_rows = any(case.is_in(module) for name, case in bases.cases.items() if name in found)
        if not has_rows and (module in broken or (found and not chosen.patterns)):
            note = f"it does not import: {error}"
            found[module] = CaseReport(module, "", "failed", broke=module in broken, note=note)
    if not found and not may_be_empty:
        unmatched = f"-b matches none of the {len(runnable):,} cases, such as {some(sorted(runnable), 7)}"
        cause = unmatched if runnable else "the suite has no benchmarks"
        raise ValueError(f"nothing was measured: {'; '.join([cause, *warnings[:1]])}")
    if head.own_files and not base.own_files:
        warnings.append(f"{base.label} has no such folder of benchmarks, so code in it is not compared")
    return found
