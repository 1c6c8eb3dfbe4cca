"""Finding the commit, or a package's release, that changed a case. Each one is paired with the oldest."""

import contextlib
import time
from collections.abc import Callable, Sequence

from rlperf._heartbeat import Progress
from rlperf.check import checking
from rlperf.check.bisection_report import Bisection
from rlperf.check.output_search import OutputSearch
from rlperf.check.search import commits_between
from rlperf.check.speed_search import SpeedSearch
from rlperf.dependencies.tools import releases
from rlperf.sides.project import Pin, Project, Wanted


def bisect(
    project: Project,
    old: str,
    new: str,
    options: checking.Options,
    say: Callable[[str], object],
    progress: Progress,
    flags: Sequence[str] = (),
    *,
    output: bool = False,
) -> Bisection:
    """After Ctrl-C, the result holds the range so far. `flags` go into the commands that it suggests."""
    start, result = (
        time.monotonic(),
        Bisection(project.resolve(old), project.resolve(new), follows_output=output),
    )
    line, result.range = commits_between(project, result.old, result.new), (result.old, result.new)
    project.will_compare(result.old, result.new)

    def wanted(commit: str) -> Wanted:
        return Wanted(commit, commit[:8])

    search = (OutputSearch if output else SpeedSearch)(project, options, say, progress, result.short, wanted)
    with contextlib.suppress(KeyboardInterrupt):
        if search.choose_case(result):
            search.narrow_to_commit(line, result)
            search.look_inside_merge(result)
            search.explain(result, flags)
    result.seconds = time.monotonic() - start
    return result


def bisect_releases(
    project: Project,
    commit: str,
    dependency: Sequence[str],
    options: checking.Options,
    say: Callable[[str], object],
    progress: Progress,
    *,
    output: bool = False,
) -> Bisection:
    """On one commit. `dependency` is a package, and its old and new versions."""
    start, (package, old, new), commit = time.monotonic(), dependency, project.resolve(commit)
    result = Bisection(old, new, range=(old, new), package=package, follows_output=output)
    line = releases(package, old, new)
    project.will_compare(commit, commit)

    def wanted(version: str) -> Wanted:
        return Wanted(commit, f"{package} {version}", Pin(package, version))

    search = (OutputSearch if output else SpeedSearch)(project, options, say, progress, result.short, wanted)
    with contextlib.suppress(KeyboardInterrupt):
        if search.choose_case(result):
            search.narrow(line, result)
            result.version, result.commit = result.commit, None
            search.explain(result, ())
    result.seconds = time.monotonic() - start
    return result
