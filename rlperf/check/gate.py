"""The check of two commits: their sides, their changed statements, and what their messages accept."""

import dataclasses
from collections.abc import Iterator, Sequence

from rlperf._git import is_shallow
from rlperf._heartbeat import Progress
from rlperf.check.checking import Options, Update, updates
from rlperf.check.selection import about_imports, select_in
from rlperf.history import acceptances
from rlperf.model.sides import Side
from rlperf.sides.project import Pin, Project, Wanted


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
    selected = select_in(project, *sides, options.subjects)
    selected = selected._replace(changed=project.changed_statements())
    found = acceptances.between(project.root, *project.compared)
    options = dataclasses.replace(options, acceptances=found.acceptances)
    known = [*dict.fromkeys(project.warnings), *project.package_changes(), *found.warnings]
    for report, waiting, provisional in updates(*sides, selected, options, progress):
        warnings = [*known, *report.warnings]
        warnings += (
            [] if waiting else about_imports(project, [*warnings, *(row.note for row in report.cases)])
        )
        if not waiting and report.regressions and is_shallow(project.root):
            warnings.append(
                f"this clone is shallow, so an {acceptances.KEY} line may have gone unseen; put it in the "
                "newest commit, or set fetch-depth: 0 in the workflow"
            )
        yield Update(dataclasses.replace(report, warnings=warnings), waiting, provisional)
