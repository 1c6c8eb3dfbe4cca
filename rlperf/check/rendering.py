"""The check's report, for a terminal and for a pull request."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf import _markdown, _plots
from rlperf._text import bytes_text, counted, indented, one_line, seconds_text, some, table
from rlperf.check import summary
from rlperf.check.accepting import lines_to_paste
from rlperf.check.report import VERDICTS, CaseReport, Report, Revision, bound_text
from rlperf.measuring.profiles import FunctionTime
from rlperf.model.direction import is_rate
from rlperf.outputs.verdicts import ALIKE, CLOSE, DIFFERS, IDENTICAL, UNREPEATABLE, Output

if TYPE_CHECKING:
    from rlperf.check.bisection_report import Bisection, Probe

_HOW_TO_ACCEPT = "If the loss is deliberate, put this in the message of one of its commits, with your reason:"
_ONE_SCREEN = 30  # rows
_UNLISTED = ("unaffected", "skipped")  # they are only counted
_QUIET = ("same", *_UNLISTED)
_HEADERS = ["verdict", "output", "case", "base", "head", "ratio", "interval", "pairs", "calls"]


def amount(value: float | None, unit: str) -> str:
    kind, slash, work = unit.partition("/")
    if value is None:
        return ""
    if kind == "seconds" and not is_rate(unit):
        return seconds_text(value) + slash + work
    figure = f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
    return (
        bytes_text(value) + slash + work
        if kind == "bytes" and not is_rate(unit)
        else f"{figure} {unit}".strip()
    )


def _ratio(ratio: float) -> str:
    return f"{ratio:.3f}" if 0.01 < ratio < 100 else f"{ratio:.4g}"


def size(found: "CaseReport | Probe | Bisection") -> tuple[str, str]:
    """The ratio and its interval; or, with a sign, the difference, where there is no ratio."""
    if found.ratio:
        return _ratio(found.ratio), " to ".join(map(_ratio, found.interval or ()))
    if found.difference is None or getattr(found, "is_leak", False):
        return "", ""
    return f"{found.difference:+.4g}", " to ".join(f"{end:+.4g}" for end in found.difference_interval or ())


def _note(case: CaseReport, report: Report) -> str:
    notes = ["higher is better"] if case.higher_is_better and case.difference is not None else []
    if case.difference is not None and not (case.ratio or case.is_leak):
        notes.append("a value is zero or negative, so the difference stands in place of a ratio")
    if case.accepted:
        notes.append(f"accepted: {case.accepted}")
    if report.is_in_doubt(case):
        notes.append("a large loss is not ruled out, which fails the check")
    mean = case.estimate.untrimmed.losses(case.higher_is_better)[0]
    if case.verdict == "inconclusive" and mean > max(
        case.threshold or report.threshold, case.losses[0] + report.threshold
    ):
        notes.append(f"a few pairs were much worse than the rest: with them, it is {mean:.0%} worse")
    if case.threshold not in (None, report.threshold) and case.verdict != "skipped":
        notes.append(f"its own threshold is {100 * (case.threshold or 0):g}%")
    if case.first_seed is not None:
        kind = "geometric mean" if case.ratio else "mean"
        notes.append(f"the change is a {kind} over {counted(case.pairs, 'seed')}, from {case.first_seed} on")
        if case.verdict == "inconclusive" and case.difference_interval and case.losses[1] > 0:
            notes.append(f"a loss of {bound_text(case.losses[1])} could hide in it")
    if case.gave_up:
        old, new = case.gave_up
        notes.append(
            f"{old} runs at base and {new} at head gave up" + ", and count as the limit" * bool(old or new)
        )
    return "; ".join(filter(None, [*notes, case.note]))


def _compared(case: CaseReport) -> str:
    """How much of its output was. A call is only ever one."""
    is_worth_saying = case.output_count and case.output_unit != "call"
    return Output(case.output, case.output_count, case.output_unit).amount if is_worth_saying else ""


def _covered(case: CaseReport, where: str = "at head") -> str:
    if not (found := case.coverage):
        return ""
    played = f"{counted(found.episodes, 'episode')} and {counted(found.steps, 'step')}"
    terminated = f"{found.terminated:,}" if found.terminated else "no episode"
    reward = "varied" if found.reward_varied else "never varied"
    played += f" {where}" * (case.output == DIFFERS)
    return f"over {played}; {terminated} terminated, and the reward {reward}"


def _output_note(case: CaseReport) -> str:
    if not (case.output and case.output_note):
        return case.output_note
    lead = "the output differs" if case.output == DIFFERS else f"the output is {case.output}"
    is_counted = _compared(case) and case.output != ALIKE
    return f"{lead}: {case.output_note}" + f" ({_compared(case)} compared)" * bool(is_counted)


def _output(case: CaseReport) -> str:
    is_alike = case.output in (IDENTICAL, CLOSE, ALIKE)
    return f"{case.output} ({_compared(case)})" if is_alike and _compared(case) else case.output or ""


def _is_quiet(case: CaseReport) -> bool:
    return case.verdict in _QUIET and case.output not in (DIFFERS, UNREPEATABLE)


def _with_headers(report: Report, cases: Sequence[CaseReport]) -> tuple[list[str], list[list[str]]]:
    """The column of outputs is left out if no case has one."""
    kept = [name != "output" or any(case.output for case in report.cases) for name in _HEADERS]
    headers, *rows = (list(itertools.compress(row, kept)) for row in (_HEADERS, *map(_cells, cases)))
    return headers, rows


def _cells(case: CaseReport) -> list[str]:
    return [
        case.verdict + ", accepted" * bool(case.accepted),
        _output(case),
        case.title or case.name,
        amount(case.base, case.unit),
        amount(case.head, case.unit),
        *size(case),
        str(case.pairs or ""),
        f"{case.calls:,}" if case.calls else "",
    ]


def _ordered(report: Report) -> list[CaseReport]:
    return sorted(
        report.cases, key=lambda case: (_is_quiet(case), VERDICTS.index(case.verdict), -case.losses[0])
    )


def _tally(report: Report) -> str:
    counts = Counter((VERDICTS.index(case.verdict), case.output == DIFFERS) for case in report.cases)
    parts = (
        f"{n} {VERDICTS[at]}{' with a changed output' * differs}"
        for (at, differs), n in sorted(counts.items())
    )
    tally = ", ".join(parts) or "no cases"
    if len(report.shards) < report.shard_count:
        tally += f" in shard {', '.join(map(str, report.shards))} of {report.shard_count}"
    cut_short = ", interrupted" if report.interrupted else ""
    return f"{tally} (threshold {100 * report.threshold:g}%, {report.seconds:.0f} s{cut_short})"


def _sentences(found: Iterable[summary.Sentence], quote: Callable[[str], str] = one_line) -> list[str]:
    return [f"{quote(subject)} {rest}." for subject, rest in found]


def _machine(report: Report, quote: Callable[[str], str] = one_line) -> list[str]:
    packages = f", with {quote(', '.join(report.packages))}" * bool(report.packages)
    return [f"Measured on {quote(report.machine)}{packages}."] * bool(report.machine)


def _named(report: Report, headers: Sequence[str]) -> list[str]:
    names = {"base": "A", "head": "B"} if report.is_comparison else {}
    return [names.get(header, header) for header in headers]


def _notes(case: CaseReport, report: Report) -> list[str]:
    covered = _covered(case, "in B" if report.is_comparison else "at head")
    return list(filter(None, [_note(case, report), _output_note(case), covered]))


def about_unaffected(count: int) -> list[str]:
    return [f"{count} unaffected, and not timed: no input has changed; --all measures all"] * bool(count)


def _side(side: Revision) -> str:
    label, commit = side.label, side.commit
    if not commit:
        return label
    return (
        commit[:8]
        if commit.startswith(label)
        else label
        if "working tree" in label
        else f"{label} ({commit[:8]})"
    )


def profile_rows(times: Sequence[FunctionTime], unit: str) -> list[list[str]]:
    unit = unit or "seconds"  # a printed number has none, and its profile is of the script's running time
    return [[time.function, amount(time.base, unit), amount(time.head, unit)] for time in times]


class Table:
    """Rows for a terminal, one at a time. Its columns are wide enough for those to come."""

    def __init__(self, titles: Sequence[str], has_outputs: bool, room: int | None = None) -> None:
        """Where a row would be wider than `room`, the least telling columns are left out."""
        widths = [12, 25 * has_outputs, max(map(len, [*titles, "case"])), 13, 13, 6, 14, 5, 6]
        self._widths = dict(zip(_HEADERS, widths, strict=True))
        for name in "calls", "pairs", "base", "head":
            if room and sum(width + 2 for width in self._widths.values() if width) - 2 > room:
                self._widths[name] = 0

    def _line(self, cells: Sequence[str]) -> str:
        parts = (
            one_line(cell).ljust(width) if name in _HEADERS[:3] else one_line(cell).rjust(width)
            for cell, (name, width) in zip(cells, self._widths.items(), strict=True)
            if width
        )
        return "  ".join(parts).rstrip()

    def title(self, report: Report) -> str:
        return one_line(f"{_side(report.head)} against {_side(report.base)}")

    def headers(self) -> list[str]:
        return ["", self._line(_HEADERS), self._line(["-" * width for width in self._widths.values()])]

    def rows(self, cases: Sequence[CaseReport]) -> list[str]:
        """A changed output is told at once, under its row, as is what a long run has covered."""
        lines = []
        for case in cases:
            lines += [self._line(_cells(case))] * (case.verdict not in _UNLISTED)
            lines += [indented(f"    {_output_note(case)}")] * (case.output == DIFFERS)
            lines += [f"    {_covered(case)}"] * bool(case.coverage)
        return lines

    def provisional(self, case: CaseReport) -> list[str]:
        line = self._line([case.verdict, "(provisional)", *_cells(case)[2:]])
        return [line, *self.rows([case])[1:]]

    def bottom(self, report: Report) -> str:
        """What follows the rows. After many of them, it first repeats those that need a look."""
        cases, lines = [case for case in _ordered(report) if case.verdict not in _UNLISTED], [""]
        if len(cases) > _ONE_SCREEN and (loud := [case for case in cases if not _is_quiet(case)]):
            lines += ["Of those, these are not the same:", *self.rows(loud), ""]
        notes: dict[str, list[str]] = {}
        for case in cases:
            if case.profile:
                lines += [one_line(f"Where {case.title or case.name} changed, under the profiler:")]
                lines += [table(["function", "base", "head"], profile_rows(case.profile, case.unit)), ""]
            for note in _output_note(case) * (case.output != DIFFERS), _note(case, report):
                notes.setdefault(note, []).append(case.title or case.name)
        for note, names in notes.items():
            lines += [indented(f"{some(names, 2 if len(names) == 2 else 1)}: {note}")] if note else []
        lines += about_unaffected(len(report.unaffected))
        reasons = Counter(case.note for case in report.cases if case.verdict == "skipped")
        lines += [one_line(f"{count} skipped: {reason}") for reason, count in reasons.items()]
        lines += [one_line(f"warning: {warning}") for warning in report.warnings]
        if to_paste := lines_to_paste(report):
            lines += [_HOW_TO_ACCEPT, *(f"    {line}" for line in to_paste)]
        if not report.is_comparison:
            lines += [*_sentences([*summary.answers(report)]), *_machine(report)]
        return "\n".join([*lines, f"{_tally(report)}: {report.outcome().reason}."])


def _comparison_as_text(report: Report) -> str:
    lines = [*_sentences(summary.answers(report)), ""]
    lines += [one_line(f"{name}: {side.label}") for name, side in (("A", report.base), ("B", report.head))]
    for rows in summary.rate_rows(report).values():
        lines += [
            "",
            table(_named(report, summary.RATE_HEADERS), map(summary.rate_cells, rows), text_columns=0),
        ]
    if not summary.rate_rows(report):
        headers, cells = _with_headers(report, [case for case in report.cases if case.verdict != "skipped"])
        lines += ["", table(_named(report, headers[:-1]), (row[:-1] for row in cells), text_columns=2)]
    lines += ["", *_sentences(summary.further(report) if summary.rate_rows(report) else (), lambda _: "B")]
    for case in report.cases:
        lines += (
            [indented(f"{case.title.removeprefix(case.subject).strip(': ')}: " + "\n".join(notes))]
            if (notes := _notes(case, report))
            else []
        )
    lines += [one_line(f"warning: {warning}") for warning in report.warnings]
    status, reason = report.outcome()
    return "\n".join([*lines, *[f"Exit {status}: {reason}."] * bool(status), *_machine(report)]).strip()


def as_text(report: Report) -> str:
    if report.is_comparison:
        return _comparison_as_text(report)
    rows = Table(
        [case.title or case.name for case in report.cases], any(case.output for case in report.cases)
    )
    lines = rows.rows(_ordered(report))
    return "\n".join([rows.title(report), *(lines and rows.headers()), *lines, rows.bottom(report)])


def as_markdown(report: Report) -> str:
    cases = [case for case in _ordered(report) if case.verdict != "unaffected"]
    third = _markdown.MAX_LENGTH // 3
    headers, rows = _with_headers(report, cases)
    headers = [*_named(report, headers), "note"]
    for case, row in zip(cases, rows, strict=True):
        row.append("; ".join(_notes(case, report)))
    first_quiet = sum(not _is_quiet(case) for case in cases)
    changes, rest = rows[:first_quiet], rows[first_quiet:]
    profiles = [
        [case.title or case.name, *line] for case in cases for line in profile_rows(case.profile, case.unit)
    ]
    (status, reason), answers = report.outcome(), _sentences(summary.answers(report), _markdown.code)[:20]
    heading = answers[0][:-1] + f"; {reason}" * bool(status) if answers else reason
    lines = [f"### rlperf {'compare' if report.is_comparison else 'check'}: {heading}", ""]
    head, base = (_markdown.code(_side(side)) for side in (report.head, report.base))
    if report.is_comparison:
        lines += [f"A is {base}, and B is {head}.", ""]
    else:
        lines += [f"{head} against {base}: {_tally(report)}" + f": {reason}" * (heading != reason) + ".", ""]
    lines += [f"{line}\n" for line in answers[1:]]
    if rates := [
        [subject, *summary.rate_cells(row)]
        for subject, own in summary.rate_rows(report).items()
        for row in own
    ]:
        lines += _markdown.table(["env", *_named(report, summary.RATE_HEADERS)], rates, third // 4)
    further = [f"- {line}" for line in _sentences(summary.further(report), _markdown.code)[:20]]
    lines += [*further, ""] if further else []
    lines += _markdown.table(headers, changes, third) if changes else []
    if to_paste := "\n".join(lines_to_paste(report))[: third // 4]:
        lines += [_HOW_TO_ACCEPT, "", *_markdown.block(to_paste)]
    if profiles:
        lines += ["Where the time went, under the profiler:", ""]
        lines += _markdown.table(["case", "function", "base", "head"], profiles, third // 2)
    lines += [f"{line}.\n" for line in about_unaffected(len(report.unaffected))]
    lines += [f"Warning: {_markdown.code(warning)}\n" for warning in report.warnings[:10]]
    if rest:
        lines += [f"<details><summary>Other cases ({len(rest)})</summary>", ""]
        lines += [*_markdown.table(headers, rest, third), "</details>", ""]
    return "\n".join([*lines, *_machine(report, _markdown.code), ""])


def plot(report: Report, path: Path) -> bool:
    """Returns whether there was anything to draw."""
    if not (found := summary.rate_rows(report)):
        return False
    with _plots.rates_by_count(
        path, f"{', '.join(found) if not report.is_comparison else 'Steps'} on {report.machine}"
    ) as axes:
        for subject, rows in found.items():
            name, counts = f"{subject} at " * (len(found) > 1), [row.num_envs or 1 for row in rows]
            old = [(row.base or 1, *(row.base_interval or (row.base or 1,) * 2)) for row in rows]
            new = [(row.head or 1, *(row.head_interval or (row.head or 1,) * 2)) for row in rows]
            for side, seconds in (report.base, old), (report.head, new):
                _plots.add_curve(axes, one_line(name + _side(side)), counts, seconds)
    return True
