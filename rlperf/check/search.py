"""What every bisection does: building the commits that it tries, and looking inside a merge."""

import abc
import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise

from rlperf._git import git, listed
from rlperf._heartbeat import Progress
from rlperf.check import checking, unaffected
from rlperf.check.bisection_report import Bisection
from rlperf.check.selection import Selected, select_in
from rlperf.dependencies.mlx import is_backend
from rlperf.measuring import suites
from rlperf.measuring.scheduler import run_once
from rlperf.model.cases import Case
from rlperf.model.errors import BuildFailed
from rlperf.model.sides import Side
from rlperf.sides.project import Project, Wanted

MOST_NOTES = 10  # about other cases


def commits_between(project: Project, old: str, new: str) -> list[str]:
    """From `old` to `new`, by first parents where those descend from `old`."""
    listing = git(project.root, "rev-list", "--ancestry-path", "--parents", f"{old}..{new}")
    parents = {commit: rest for commit, *rest in map(str.split, listing.splitlines())}
    if not parents:
        raise ValueError(
            "OLD must be an earlier ancestor of NEW; give the older one first, and commit any edits"
        )
    line = [new]
    while line[-1] != old:
        line.append(next(parent for parent in parents[line[-1]] if parent == old or parent in parents))
    return line[::-1]


class Search(abc.ABC):
    _case: Case  # the one that it follows

    def __init__(
        self,
        project: Project,
        options: checking.Options,
        say: Callable[[str], object],
        progress: Progress,
        short: Callable[[str], str],
        wanted: Callable[[str], Wanted],
    ) -> None:
        """`wanted` takes a commit or a version."""
        self._project, self._options, self._say, self._progress = project, options, say, progress
        self._short, self._wanted = short, wanted
        self._parents: dict[str, str] = {}

    def _sides(self, old: str, new: str) -> tuple[Side, Side]:
        self._progress(f"building {self._short(new)}")
        return self._project.sides(self._wanted(old), self._wanted(new))

    def _select(self, result: Bisection) -> Selected:
        base, head = self._sides(result.old, result.new)
        selected = select_in(self._project, base, head, self._options.subjects)
        return selected._replace(warnings=[*dict.fromkeys(self._project.warnings), *selected.warnings])

    @abc.abstractmethod
    def choose_case(self, result: Bisection) -> bool:
        """Compare the two ends. Returns whether there is a change to follow."""

    @property
    def _followed(self) -> Sequence[Case]:
        return [self._case]

    def narrow_to_commit(self, line: list[str], result: Bisection) -> None:
        """As `narrow`, but it tries only the commits that change an input of what it follows."""
        self._parents |= dict(zip(line[1:], line, strict=False))
        if not self._options.measures_all and len(line) > 2:
            self._progress(f"finding the inputs of {self._case.title}")
            counts = unaffected.test_of_files(
                *self._sides(line[0], line[-1]), self._followed, self._options.long_run
            )
            changes = (
                listed(self._project.root, "diff", "--name-only", "--no-renames", *pair)
                for pair in pairwise(line)
            )
            kept = [
                commit for commit, names in zip(line[1:], changes, strict=True) if any(map(counts, names))
            ]
            if 0 < len(kept) < len(line) - 1:
                self._say(f"{len(line) - 1 - len(kept)} of {len(line) - 1} commits change none of its inputs")
                self._stand_in(line[0], line[-1], kept[-1])
                line = [line[0], *kept]
        self.narrow(line, result)

    def _stand_in(self, old: str, new: str, earlier: str) -> None:  # noqa: B027
        """`earlier` has the inputs of `new`, and so what is known of that."""

    def _span(self, line: list[str], low: int, high: int) -> tuple[str, str]:
        """From the very commit before the first that may hold the change."""
        return self._parents.get(line[low + 1], line[low]), line[high]

    @abc.abstractmethod
    def narrow(self, line: list[str], result: Bisection) -> None:
        """`line` has the commits or versions, the oldest first."""

    @staticmethod
    def _why_not_its_own(head: Side, case: Case) -> str | None:
        """Why what `head` runs for the case would not show its commit's code."""
        is_own = case.is_in_suite and case.name in suites.own_cases(head)
        is_replaced = (
            is_own and suites.replaced_helper(head, case) and not suites.has_other_version(head, case)
        )
        return "both its benchmark and the code beside that differ" if is_replaced else None

    def _why_unusable(self, commit: str) -> str | None:
        try:
            error = run_once(self._project.build("base", self._wanted(commit)), self._case).error
        except BuildFailed as failure:
            return str(failure)
        return f"{commit[:8]} does not run: {error}" if error else None

    def look_inside_merge(self, result: Bisection) -> None:
        """If the merged branch shows the change by itself, one of its commits is the answer."""
        root = self._project.root
        while result.commit and result.range:
            others = [p for p in git(root, "rev-parse", f"{result.commit}^@").split() if p != result.range[0]]
            if len(others) != 1:
                return
            try:
                line = commits_between(
                    self._project, git(root, "merge-base", result.range[0], others[0]), others[0]
                )
            except ValueError:
                result.notes.append("It is a merge of a branch that has no commit in common with its parent.")
                return
            inner, problems = Bisection(result.old, result.new), []
            while len(line) > 1 and (problem := self._why_unusable(line[0])):
                problems.append(problem)
                del line[0]
            if len(line) > 1:
                self.narrow_to_commit(line, inner)
            if not inner.commit:
                problems += [probe.problem for probe in inner.probes if probe.problem]
                found = (
                    f"not all of its branch can be measured: {problems[0]}"
                    if problems
                    else "no single commit of its branch shows the change"
                )
                result.notes.append(f"It is a merge, and {found}.")
                return
            result.notes += [f"It came in with the merge {result.commit[:8]}.", *inner.notes]
            result.commit, result.range = inner.commit, inner.range
            result.take_figures(inner)

    def explain(self, result: Bisection, flags: Sequence[str]) -> None:
        if not result.range or not result.has_range:
            return
        self._sides(*result.range)
        result.notes += self._project.package_changes()
        if result.commit:
            result.subject = git(self._project.root, "log", "-1", "--format=%s", result.commit)
            result.commands = [
                shlex.join(["rlperf", "bisect", result.range[0][:8], "--dependency", name, old, new, *flags])
                for name, old, new in self._project.changed_packages()
                if old and new and not is_backend(name)
            ]
