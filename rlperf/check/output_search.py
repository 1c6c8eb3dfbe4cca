"""Searching for the first commit whose output differs from the oldest one's. Nothing is timed."""

from collections.abc import Sequence

from rlperf.check import unaffected
from rlperf.check.bisection_report import Bisection, Probe
from rlperf.check.report import CaseReport
from rlperf.check.search import MOST_NOTES, Search
from rlperf.check.verdicts import with_output
from rlperf.check.wording import about_unaffected
from rlperf.measuring import outputs, suites
from rlperf.model.cases import Case
from rlperf.model.errors import BuildFailed
from rlperf.outputs.plans import SHORT
from rlperf.outputs.verdicts import CLOSE, DIFFERS, IDENTICAL, UNREPEATABLE, Output


def _is_in_doubt(row: CaseReport) -> bool:
    return row.output == UNREPEATABLE or bool(row.output_note and not row.output)


def _described(row: CaseReport) -> str:
    return f"{row.name}: {row.output_note}"


class OutputSearch(Search):
    _cases: list[Case]  # those that differ at the newest commit

    def _row(self, old: str, new: str, case: Case) -> CaseReport:
        base, head = self._sides(old, new)
        self._progress(f"comparing the output of {case.name} at {self._short(new)}")
        row = CaseReport(case.name, case.unit, "skipped", note="it was not timed")
        if cause := self._why_not_its_own(head, case):
            return with_output(row, Output(note=cause), None)
        output = outputs.compare(base, head, case, SHORT, long_run=self._options.long_run)
        return with_output(row, output, suites.replaced_helper(base, case))

    def choose_case(self, result: Bisection) -> bool:
        found, warnings, _ = self._select(result)
        result.notes += warnings
        cases, options = (
            [case for case in found if isinstance(case, Case) and case.may_have_output],
            self._options,
        )
        sides = self._sides(result.old, result.new)
        left_out = [
            *unaffected.among(*sides, [] if options.measures_all else cases, options.long_run, self._progress)
        ]
        rows = {case: self._row(result.old, result.new, case) for case in cases if case not in left_out}
        doubts = [_described(row) for row in rows.values() if _is_in_doubt(row)]
        doubts += [f"{row.name}: {row.note}" for row in found if isinstance(row, CaseReport) and row.broke]
        result.notes += doubts[:MOST_NOTES]
        self._cases = [case for case, row in rows.items() if row.output == DIFFERS]
        if self._cases:
            self._case, result.other_cases = self._cases[0], [case.name for case in self._cases[1:]]
            result.case = rows[self._case]
            return True
        compared = [row.output for row in rows.values() if row.output in (IDENTICAL, CLOSE)]
        result.status = "unchanged" if (compared or left_out) and not doubts else "undecided"
        result.notes += about_unaffected(len(left_out))
        result.notes.append(
            f"Cases compared: {compared.count(IDENTICAL)} identical, and {compared.count(CLOSE)} close."
        )
        return False

    @property
    def _followed(self) -> Sequence[Case]:
        return self._cases

    def _probe(self, old: str, commit: str) -> Probe:
        rows = []
        try:
            for case in self._cases:
                rows.append(self._row(old, commit, case))
                if rows[-1].output == DIFFERS:
                    self._case = case
                    return Probe(commit, output=DIFFERS)
        except BuildFailed as error:
            return Probe(commit, problem=str(error))
        if unknown := [row for row in rows if row.output not in (IDENTICAL, CLOSE)]:
            return Probe(commit, problem=_described(unknown[0]))
        return Probe(commit, output=CLOSE if any(row.output == CLOSE for row in rows) else IDENTICAL)

    def narrow(self, line: list[str], result: Bisection) -> None:
        low, high, unusable = 0, len(line) - 1, set[int]()
        is_merged_branch = result.range is None  # the ends of the whole range have been compared
        if is_merged_branch and self._probe(line[0], line[-1]).output != DIFFERS:
            return
        while untried := sorted(set(range(low + 1, high)) - unusable):
            middle = min(untried, key=lambda index: abs(2 * index - low - high))
            result.probes.append(probe := self._probe(line[0], line[middle]))
            self._say(
                f"{self._short(line[middle])} against {self._short(line[0])}: {probe.problem or probe.output}"
            )
            if probe.problem:
                unusable.add(middle)
            else:
                low, high = (low, middle) if probe.output == DIFFERS else (middle, high)
            result.range = self._span(line, low, high)
        result.range = self._span(line, low, high)
        result.status, result.commit = ("found", line[high]) if high - low == 1 else ("range", None)

    def explain(self, result: Bisection, flags: Sequence[str]) -> None:
        super().explain(result, flags)
        if result.range and result.has_range:
            rows = [self._row(*result.range, case) for case in self._cases]
            if differing := [row for row in rows if row.output == DIFFERS]:
                result.case, result.other_cases = differing[0], [row.name for row in differing[1:]]
            else:
                result.status, result.commit = "undecided", None
                result.notes.append("The search led to a commit that does not change the output; try --all.")
            if later := [row.name for row in rows if row.output in (IDENTICAL, CLOSE)]:
                result.notes.append(f"The output of {later[0]} changes elsewhere; choose it with -b.")
