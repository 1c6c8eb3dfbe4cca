"""Searching for the commit that changed a case's speed, or any other value that is measured."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from rlperf.builds.project import BuildFailed
from rlperf.check import gate
from rlperf.check.bisection_report import Bisection, Probe
from rlperf.check.report import CaseReport
from rlperf.check.search import MOST_NOTES, Search
from rlperf.outputs.verdicts import DIFFERS
from rlperf.paired.estimates import Estimate
from rlperf.paired.profiles import largest_changes
from rlperf.paired.stopping import StoppingRule
from rlperf.paired.trials import Trial, gather

_ERROR_RATE = 0.05  # for one probe; the answer is then confirmed by another
_PROBE_SECONDS = 60  # of measuring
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
        if differing := report.with_output(DIFFERS):
            result.notes.append(
                f"The output of {differing[0].name} differs; --output finds where that began."
            )
        if changed:
            result.case, result.other_cases = changed[0], [row.name for row in changed[1:]]
            trial = trials[result.case.name]
            self._case, self._whole = trial.case, trial.rule.estimate(trial.pairs)
            self._steps[result.old, result.new] = self._whole
            worrying = {"slower", "failed"} - {result.case.verdict}
            result.notes += [_described(row) for row in report.cases if row.verdict in worrying][:MOST_NOTES]
            self._say(f"{result.case.name} is {result.case.verdict} at {self._short(result.new)}")
            return True
        unsure = [
            row for row in report.cases if row.verdict in ("inconclusive", "failed") or row.skipped_at_head
        ]
        measured = any(row.verdict == "same" for row in report.cases)
        result.status = "unchanged" if measured and not unsure else "undecided"
        # Cases that failed for one cause, as a script's do, get one note.
        rows = {row.name if row.pairs else row.note: row for row in (unsure if measured else report.cases)}
        result.notes += list(map(_described, rows.values()))[:MOST_NOTES]
        if any(row.difference_interval for row in unsure):
            result.notes.append("To settle it, raise --budget or --threshold, or choose fewer cases with -b.")
        return False

    def _probe(self, old: str, commit: str, share: float) -> tuple[Probe, Estimate | None]:
        """Pairs are added until it is clear whether the commit has more than this share of the change."""

        def is_clear(found: Estimate) -> bool:
            _, least, most = _shares(found, self._whole)
            return not least <= share <= most

        rule = StoppingRule(_ERROR_RATE, is_clear, _PROBE_SECONDS)
        case, trial = self._case, Trial(self._case, rule, first_seed=self._options.draw_seed())
        try:
            base, head = self._side("base", old), self._side("head", commit)
            trial.unpairable = self._why_not_its_own(head, case)
            if not trial.unpairable:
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
            base, head = self._side("base", result.range[0]), self._side("head", result.range[1])
            result.profile = largest_changes(
                base, head, self._case, self._steps.get(result.range, self._whole)
            )
