"""The steps of a bisection: choosing a case, narrowing the range, and explaining what was found."""

import math
import shlex
from collections.abc import Callable, Sequence
from itertools import pairwise

from rlperf._git import git
from rlperf._heartbeat import Progress
from rlperf.builds.project import BuildFailed, Project
from rlperf.check import gate
from rlperf.check.bisection_report import Bisection, Probe
from rlperf.check.report import CaseReport
from rlperf.dependencies.mlx import is_backend
from rlperf.paired.estimates import Estimate
from rlperf.paired.profiles import largest_changes
from rlperf.paired.sides import Side
from rlperf.paired.stopping import StoppingRule
from rlperf.paired.trials import Trial, gather
from rlperf.paired.unpaired import run_once

_ERROR_RATE = 0.05  # for one probe; the answer is then confirmed by another
_PROBE_SECONDS = 60  # of measuring
_MOST_NOTES = 10  # about other cases
_WORTH_NAMING = 0.3  # the least share of the whole change for which a commit is named


def commits_between(project: Project, old: str, new: str) -> list[str]:
    """From `old` to `new`, by first parents where those descend from `old`."""
    listing = git(project.root, "rev-list", "--ancestry-path", "--parents", f"{old}..{new}")
    parents = {commit: rest for commit, *rest in map(str.split, listing.splitlines())}
    if not parents:
        raise ValueError("OLD must be an ancestor of NEW, and not the same commit; give the older one first")
    line = [new]
    while line[-1] != old:
        line.append(next(parent for parent in parents[line[-1]] if parent == old or parent in parents))
    return line[::-1]


def _shares(part: Estimate, whole: Estimate) -> tuple[float, float, float]:
    """How much of the whole change `part` is: the estimate, and the low and high ends of its interval."""
    if whole.ratio and part.ratio and part.interval:
        shares = [math.log(ratio) / math.log(whole.ratio) for ratio in (part.ratio, *part.interval)]
    else:
        shares = [size / whole.difference for size in (part.difference, *(part.difference_interval or ()))]
    return shares[0], min(shares), max(shares)


def _described(row: CaseReport) -> str:
    span = " to ".join(f"{end:.3f}" for end in row.interval or row.difference_interval or ())
    return f"{row.name} is {row.verdict}: {'; '.join(filter(None, [span, row.note]))}"


class Search:
    def __init__(
        self,
        project: Project,
        options: gate.Options,
        say: Callable[[str], object],
        progress: Progress,
        short: Callable[[str], str],
        build: Callable[[str, str], Side],
    ) -> None:
        """`build` takes a place, and a commit or a version."""
        self._project, self._options, self._say, self._progress = project, options, say, progress
        self._short, self._build = short, build
        self._sides: dict[str, tuple[str, Side]] = {}  # by place, with what was built there
        self._steps: dict[tuple[str, str], Estimate] = {}  # by the two commits that were compared

    def _side(self, place: str, commit: str) -> Side:
        if place not in self._sides or self._sides[place][0] != commit:
            self._sides.pop(place, None)
            self._progress(f"building {self._short(commit)}")
            self._sides[place] = commit, (side := self._build(place, commit))
            side.attributes = {"timeout": self._options.timeout} if self._options.timeout else {}
            side.may_fall_back = place == "base"
        return self._sides[place][1]

    def choose_case(self, result: Bisection) -> bool:
        """Follow the case that changed most. Returns whether there is one."""
        base, head = self._side("base", result.old), self._side("head", result.new)
        report, trials = gate.run(
            base, head, self._project.todays_files, self._options, self._progress, self._say
        )
        result.notes += [*dict.fromkeys(self._project.warnings), *report.warnings]
        if report.interrupted:
            raise KeyboardInterrupt
        changed = [row for row in report.cases if row.verdict in ("slower", "faster")]
        changed.sort(
            key=lambda row: -(abs(math.log(row.ratio)) if row.ratio else math.log1p(abs(row.losses[0])))
        )
        if changed:
            result.case, result.other_cases = changed[0], [row.name for row in changed[1:]]
            trial = trials[result.case.name]
            self._case, self._whole = trial.case, trial.rule.estimate(trial.pairs)
            self._steps[result.old, result.new] = self._whole
            worrying = {"slower", "failed"} - {result.case.verdict}
            result.notes += [_described(row) for row in report.cases if row.verdict in worrying][:_MOST_NOTES]
            self._say(f"{result.case.name} is {result.case.verdict} at {self._short(result.new)}")
            return True
        unsure = [
            row for row in report.cases if row.verdict in ("inconclusive", "failed") or row.skipped_at_head
        ]
        measured = any(row.verdict == "same" for row in report.cases)
        result.status = "unchanged" if measured and not unsure else "undecided"
        # Cases that failed for one cause, as a script's do, get one note.
        rows = {row.name if row.pairs else row.note: row for row in (unsure if measured else report.cases)}
        result.notes += list(map(_described, rows.values()))[:_MOST_NOTES]
        if any(row.difference_interval for row in unsure):
            result.notes.append("To settle it, raise --budget or --threshold, or choose fewer cases with -b.")
        return False

    def _probe(self, old: str, commit: str, share: float) -> tuple[Probe, Estimate | None]:
        """Pairs are added until it is clear whether the commit has more than this share of the change."""

        def is_clear(found: Estimate) -> bool:
            _, least, most = _shares(found, self._whole)
            return not least <= share <= most

        case, trial = self._case, Trial(self._case, StoppingRule(_ERROR_RATE, is_clear, _PROBE_SECONDS))
        try:
            base, head = self._side("base", old), self._side("head", commit)
            if (
                case.name in head.own_cases
                and head.replaced_helper(case)
                and not head.has_other_version(case)
            ):
                trial.unpairable = "both its benchmark and the code beside that differ"
            else:
                gather(base, head, [trial], self._progress)
            base_problem = trial.base_error and f"{self._short(old)} does not run: {trial.base_error}"
            problem = trial.head_error or base_problem or trial.unpairable
        except BuildFailed as error:
            problem = str(error)
        if problem:
            self._say(f"{self._short(commit)} is left out: {problem}")
            return Probe(commit, problem=str(problem)), None
        found = self._steps[old, commit] = trial.rule.estimate(trial.pairs)
        size = f"{found.ratio:.3f}x" if found.ratio else f"{found.difference:+.4g}"
        self._say(f"{self._short(commit)} against {self._short(old)}: {size}, from {len(trial.pairs)} pairs")
        differences = found.difference, found.difference_interval
        return Probe(commit, found.ratio, found.interval, len(trial.pairs), None, *differences), found

    def narrow(self, line: list[str], result: Bisection) -> None:
        """Keep halving the span that holds most of the change, until it is one commit or too small."""
        total = self._steps.get((line[0], line[-1])) or self._probe(line[0], line[-1], _WORTH_NAMING)[1]
        # By position in the line, how much of the whole change is there.
        shares = {0: 0.0, len(line) - 1: _shares(total, self._whole)[0] if total else 1.0}
        unusable: set[int] = set()
        confirmed: dict[tuple[int, int], float] = {}  # spans whose two ends were compared with each other
        while True:
            parts = {(a, b): shares[b] - shares[a] for a, b in pairwise(sorted(shares))} | confirmed
            low, high = max(parts, key=lambda span: (parts[span] > _WORTH_NAMING, round(parts[span], 1)))
            if parts[low, high] <= _WORTH_NAMING:
                result.status, result.range = "gradual", (line[0], line[-1])
                return
            result.range = line[low], line[high]
            if untried := sorted(set(range(low + 1, high)) - unusable):
                self._say(f"{high - low} {'releases' if result.package else 'commits'} are left")
                middle = min(untried, key=lambda index: abs(2 * index - low - high))
                probe, found = self._probe(line[0], line[middle], (shares[low] + shares[high]) / 2)
                result.probes.append(probe)
                if found:
                    shares[middle] = _shares(found, self._whole)[0]
                else:
                    unusable.add(middle)
                continue
            probe, step = self._probe(line[low], line[high], _WORTH_NAMING)
            share, least, most = _shares(step, self._whole) if step else (0, 0, 0)
            if least <= 0:
                cause = (
                    probe.problem or "it does not differ enough from the one before; try a quieter machine"
                )
                result.status, result.range = "undecided", (line[0], line[-1])
                result.notes.append(f"The search led to {self._short(line[high])}, but {cause}.")
                return
            confirmed[low, high] = share
            if share > _WORTH_NAMING:
                break
        result.status, result.commit = ("found", line[high]) if high - low == 1 else ("range", None)
        _copy_figures(probe, result)
        if least > 1 + _WORTH_NAMING:
            result.notes.append(
                f"Later ones undo a part of this; bisect from {self._short(line[high])} on for those."
            )
        elif most < 1 - _WORTH_NAMING:
            result.notes.append(
                "This is only a part of the change; bisect on either side of it for the rest."
            )

    def _why_unusable(self, commit: str) -> str | None:
        try:
            error = run_once(self._side("base", commit), self._case).error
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
                self.narrow(line, inner)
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
            _copy_figures(inner, result)

    def explain(self, result: Bisection, flags: Sequence[str]) -> None:
        if not result.range or result.status not in ("found", "range", "gradual"):
            return
        base, head = self._side("base", result.range[0]), self._side("head", result.range[1])
        result.notes += self._project.package_changes()
        if result.commit:
            result.subject = git(self._project.root, "log", "-1", "--format=%s", result.commit)
            result.commands = [
                shlex.join(["rlperf", "bisect", result.range[0][:8], "--dependency", name, old, new, *flags])
                for name, old, new in self._project.changed_packages()
                if old and new and not is_backend(name)
            ]
        result.profile = largest_changes(base, head, self._case, self._steps.get(result.range, self._whole))


def _copy_figures(source: Probe | Bisection, target: Bisection) -> None:
    target.ratio, target.interval = source.ratio, source.interval
    target.difference, target.difference_interval = source.difference, source.difference_interval
