"""Searching for the commit that changed a case's speed, or any other value that is measured."""

import dataclasses
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from rlperf.check import checking
from rlperf.check.bisection_report import Bisection, Probe
from rlperf.check.report import CaseReport
from rlperf.check.search import MOST_NOTES, Search
from rlperf.check.selection import about_imports
from rlperf.check.wording import about_unaffected
from rlperf.measuring import scheduler
from rlperf.measuring.profiles import largest_changes
from rlperf.model.cases import Case
from rlperf.model.errors import BuildFailed
from rlperf.model.outcomes import Outcome, Task
from rlperf.outputs.verdicts import DIFFERS
from rlperf.stats import stopping
from rlperf.stats.estimates import MIN_PAIRS, Estimate

_PROBE_SECONDS = 60
_BY_GIT = "Short pairs cannot follow that; `git bisect run rlperf check OLD` finds its commit."
_WORTH_NAMING = 0.3  # the least share of the whole change for which a commit is named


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


class SpeedSearch(Search):
    @cached_property
    def _steps(self) -> dict[tuple[str, str], Estimate]:
        """By the two commits that were compared."""
        return {}

    def choose_case(self, result: Bisection) -> bool:
        """Follow the case that changed most. Returns whether there is one."""
        selected, options = self._select(result), self._options
        # A large change shows quickly. Telling that the other cases are the same to 2% would take far longer.
        for threshold in dict.fromkeys(
            [max(checking.Options.threshold, options.threshold), options.threshold]
        ):
            options = dataclasses.replace(options, threshold=threshold)
            report = checking.run(*self._sides(result.old, result.new), selected, options, self._progress)
            if report.interrupted:
                raise KeyboardInterrupt
            if changed := [row for row in report.cases if row.verdict in ("slower", "faster")]:
                break
        result.notes += [*report.warnings, *about_imports(self._project, [row.note for row in report.cases])]
        changed.sort(
            key=lambda row: -(abs(math.log(row.ratio)) if row.ratio else math.log1p(abs(row.losses[0])))
        )
        if differing := report.with_output(DIFFERS):
            result.notes.append(
                f"The output of {differing[0].name} differs; --output finds where that began."
            )
        if lasting := [row for row in changed if row.only_in_long_run]:
            result.notes += [f"{_described(row)}. {_BY_GIT}" for row in lasting[:MOST_NOTES]]
        if changed := [row for row in changed if not row.only_in_long_run]:
            result.case, result.other_cases = changed[0], [row.name for row in changed[1:]]
            self._case = next(c for c in selected.cases if isinstance(c, Case) and c.name == changed[0].name)
            self._whole = result.case.estimate
            self._steps[result.old, result.new] = self._whole
            worrying = {"slower", "failed"} - {result.case.verdict}
            result.notes += [_described(row) for row in report.cases if row.verdict in worrying][:MOST_NOTES]
            self._say(f"{result.case.title} is {result.case.verdict} at {self._short(result.new)}")
            return True
        unsure = [
            row for row in report.cases if row.verdict in ("inconclusive", "failed") or row.skipped_at_head
        ]
        measured = any(row.verdict in ("same", "unaffected") for row in report.cases)
        result.notes += about_unaffected(len(report.unaffected))
        result.status = "unchanged" if measured and not (unsure or lasting) else "undecided"
        # Cases that failed for one cause, as a script's do, get one note.
        rows = {
            row.name if row.pairs else row.note: row
            for row in (unsure if measured or lasting else report.cases)
        }
        result.notes += list(map(_described, rows.values()))[:MOST_NOTES]
        if any(row.difference_interval for row in unsure):
            result.notes.append("To settle it, raise --budget or --threshold, or choose fewer cases with -b.")
        return False

    def _stand_in(self, old: str, new: str, earlier: str) -> None:
        if (old, new) in self._steps:
            self._steps[old, earlier] = self._steps[old, new]

    def _probe(self, old: str, commit: str, share: float) -> tuple[Probe, Estimate | None]:
        """Pairs are added until it is clear whether the commit has more than this share of the change."""

        def is_clear(so_far: Outcome) -> bool:
            _, least, most = _shares(stopping.usual_estimate(so_far), self._whole)
            is_on_one_side = len(so_far.samples) >= MIN_PAIRS and not least <= share <= most
            return is_on_one_side or stopping.is_out_of_time(so_far, _PROBE_SECONDS)

        try:
            base, head = self._sides(old, commit)
            problem: object = self._why_not_its_own(head, self._case)
            if not problem:
                self._progress(f"measuring {self._short(commit)}")
                outcome = scheduler.finish(
                    [base, head], Task(self._case, is_clear, self._options.draw_seed())
                )
                base_error, head_error = outcome.errors or (None, None)
                base_problem = base_error and f"{self._short(old)} does not run: {base_error}"
                problem = head_error or base_problem or outcome.unpairable
        except BuildFailed as error:
            problem = error
        if problem:
            self._say(f"{self._short(commit)} is left out: {problem}")
            return Probe(commit, problem=str(problem)), None
        found = self._steps[old, commit] = stopping.usual_estimate(outcome)
        size = f"{found.ratio:.3f}x" if found.ratio else f"{found.difference:+.4g}"
        self._say(
            f"{self._short(commit)} against {self._short(old)}: {size}, from {len(outcome.samples)} pairs"
        )
        differences = found.difference, found.difference_interval
        return Probe(commit, found.ratio, found.interval, len(outcome.samples), None, *differences), found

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
            result.range = self._span(line, low, high)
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
            probe, step = self._probe(*result.range, _WORTH_NAMING)
            share, least, most = _shares(step, self._whole) if step else (0, 0, 0)
            if least <= 0:
                cause = (
                    probe.problem
                    or "it does not differ enough from the one before; try --all, or a quieter machine"
                )
                result.status, result.range = "undecided", (line[0], line[-1])
                result.notes.append(f"The search led to {self._short(line[high])}, but {cause}.")
                return
            confirmed[low, high] = share
            if share > _WORTH_NAMING:
                break
        result.status, result.commit = ("found", line[high]) if high - low == 1 else ("range", None)
        result.take_figures(probe)
        if least > 1 + _WORTH_NAMING:
            result.notes.append(
                f"Later ones undo a part of this; bisect from {self._short(line[high])} on for those."
            )
        elif most < 1 - _WORTH_NAMING:
            result.notes.append(
                "This is only a part of the change; bisect on either side of it for the rest."
            )

    def explain(self, result: Bisection, flags: Sequence[str]) -> None:
        super().explain(result, flags)
        if result.range and result.has_range:
            base, head = self._sides(*result.range)
            result.profile = largest_changes(
                base, head, self._case, self._steps.get(result.range, self._whole)
            )
