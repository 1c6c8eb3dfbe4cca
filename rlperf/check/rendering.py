"""The check's report, for a terminal."""

from collections import Counter
from collections.abc import Sequence

from rlperf._text import indented, one_line, some, table
from rlperf.check import summary
from rlperf.check.accepting import lines_to_paste
from rlperf.check.report import CaseReport, Report
from rlperf.check.wording import (
    HEADERS,
    HOW_TO_ACCEPT,
    ONE_SCREEN,
    UNLISTED,
    about_unaffected,
    coverage_text,
    in_order,
    is_quiet,
    machine_lines,
    named_headers,
    note_on,
    notes_on,
    output_note,
    profile_rows,
    row_cells,
    sentence_lines,
    side_text,
    tally,
    with_headers,
)
from rlperf.outputs.verdicts import DIFFERS


class Table:
    """Rows for a terminal, one at a time. Its columns are wide enough for those to come."""

    def __init__(self, titles: Sequence[str], has_outputs: bool, room: int | None = None) -> None:
        """Where a row would be wider than `room`, the least telling columns are left out."""
        widths = [12, 25 * has_outputs, max(map(len, [*titles, "case"])), 13, 13, 6, 14, 5, 6]
        self._widths = dict(zip(HEADERS, widths, strict=True))
        for name in "calls", "pairs", "base", "head":
            if room and sum(width + 2 for width in self._widths.values() if width) - 2 > room:
                self._widths[name] = 0

    def _line(self, cells: Sequence[str]) -> str:
        parts = (
            one_line(cell).ljust(width) if name in HEADERS[:3] else one_line(cell).rjust(width)
            for cell, (name, width) in zip(cells, self._widths.items(), strict=True)
            if width
        )
        return "  ".join(parts).rstrip()

    def title(self, report: Report) -> str:
        return one_line(f"{side_text(report.head)} against {side_text(report.base)}")

    def headers(self) -> list[str]:
        return ["", self._line(HEADERS), self._line(["-" * width for width in self._widths.values()])]

    def rows(self, cases: Sequence[CaseReport]) -> list[str]:
        """A changed output is told at once, under its row, as is what a long run has covered."""
        lines = []
        for case in cases:
            lines += [self._line(row_cells(case))] * (case.verdict not in UNLISTED)
            lines += [indented(f"    {output_note(case)}")] * (case.output == DIFFERS)
            lines += [f"    {coverage_text(case)}"] * bool(case.coverage)
        return lines

    def provisional(self, case: CaseReport) -> list[str]:
        line = self._line([case.verdict, "(provisional)", *row_cells(case)[2:]])
        return [line, *self.rows([case])[1:]]

    def bottom(self, report: Report) -> str:
        """What follows the rows. After many of them, it first repeats those that need a look."""
        cases, lines = [case for case in in_order(report) if case.verdict not in UNLISTED], [""]
        if len(cases) > ONE_SCREEN and (loud := [case for case in cases if not is_quiet(case)]):
            lines += ["Of those, these are not the same:", *self.rows(loud), ""]
        notes: dict[str, list[str]] = {}
        for case in cases:
            if case.profile:
                lines += [one_line(f"Where {case.title or case.name} changed, under the profiler:")]
                lines += [table(["function", "base", "head"], profile_rows(case.profile, case.unit)), ""]
            for note in output_note(case) * (case.output != DIFFERS), note_on(case, report):
                notes.setdefault(note, []).append(case.title or case.name)
        for note, names in notes.items():
            lines += [indented(f"{some(names, 2 if len(names) == 2 else 1)}: {note}")] if note else []
        lines += about_unaffected(len(report.unaffected))
        reasons = Counter(case.note for case in report.cases if case.verdict == "skipped")
        lines += [one_line(f"{count} skipped: {reason}") for reason, count in reasons.items()]
        lines += [one_line(f"warning: {warning}") for warning in report.warnings]
        if to_paste := lines_to_paste(report):
            lines += [HOW_TO_ACCEPT, *(f"    {line}" for line in to_paste)]
        if not report.is_comparison:
            lines += [*sentence_lines([*summary.answers(report)]), *machine_lines(report)]
        return "\n".join([*lines, f"{tally(report)}: {report.outcome().reason}."])


def _comparison_as_text(report: Report) -> str:
    lines = [*sentence_lines(summary.answers(report)), ""]
    lines += [one_line(f"{name}: {side.label}") for name, side in (("A", report.base), ("B", report.head))]
    for rows in summary.rate_rows(report).values():
        lines += [
            "",
            table(named_headers(report, summary.RATE_HEADERS), map(summary.rate_cells, rows), text_columns=0),
        ]
    if not summary.rate_rows(report):
        headers, cells = with_headers(report, [case for case in report.cases if case.verdict != "skipped"])
        lines += ["", table(named_headers(report, headers[:-1]), (row[:-1] for row in cells), text_columns=2)]
    lines += [
        "",
        *sentence_lines(summary.further(report) if summary.rate_rows(report) else (), lambda _: "B"),
    ]
    for case in report.cases:
        lines += (
            [indented(f"{case.title.removeprefix(case.subject).strip(': ')}: " + "\n".join(notes))]
            if (notes := notes_on(case, report))
            else []
        )
    lines += [one_line(f"warning: {warning}") for warning in report.warnings]
    status, reason = report.outcome()
    return "\n".join([*lines, *[f"Exit {status}: {reason}."] * bool(status), *machine_lines(report)]).strip()


def as_text(report: Report) -> str:
    if report.is_comparison:
        return _comparison_as_text(report)
    rows = Table(
        [case.title or case.name for case in report.cases], any(case.output for case in report.cases)
    )
    lines = rows.rows(in_order(report))
    return "\n".join([rows.title(report), *(lines and rows.headers()), *lines, rows.bottom(report)])
