"""The check's and the bisection's reports, for a terminal and for a pull request."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rlperf._text import bytes_text, indented, one_line, seconds_text, table
from rlperf.check.report import VERDICTS, CaseReport, Report, Revision
from rlperf.paired.direction import is_rate
from rlperf.paired.profiles import FunctionTime

if TYPE_CHECKING:
    from rlperf.check.bisection_report import Bisection, Probe

MAX_MARKDOWN = 60_000  # GitHub refuses a comment of over 65,536 characters

_QUIET = ("same", "skipped")
_HEADERS = ["verdict", "case", "base", "head", "ratio", "interval", "pairs", "calls"]
_FIGURE = re.compile(r"[a-z]*|[\d.,e+-]+( to [\d.e+-]+| [A-Za-zµ/]+)?")  # safe outside a code span


def _amount(value: float | None, unit: str) -> str:
    kind, slash, work = unit.partition("/")
    if value is None:
        return ""
    if kind == "seconds" and not is_rate(unit):
        return seconds_text(value) + slash + work
    figure = f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
    return bytes_text(value) if unit == "bytes" else f"{figure} {unit}".strip()


def _ratio(ratio: float) -> str:
    return f"{ratio:.3f}" if 0.01 < ratio < 100 else f"{ratio:.4g}"


def _size(found: "CaseReport | Probe | Bisection") -> tuple[str, str]:
    """The ratio and its interval; or, with a sign, the difference, where there is no ratio."""
    if found.ratio:
        return _ratio(found.ratio), " to ".join(map(_ratio, found.interval or ()))
    if found.difference is None:
        return "", ""
    return f"{found.difference:+.4g}", " to ".join(f"{end:+.4g}" for end in found.difference_interval or ())


def _note(case: CaseReport) -> str:
    notes = ["higher is better"] if case.higher_is_better and case.difference is not None else []
    if case.difference is not None and not case.ratio:
        notes.append("a value is zero or negative, so the difference stands in place of a ratio")
    return "; ".join(filter(None, [*notes, case.note]))


def _cells(case: CaseReport) -> list[str]:
    return [
        case.verdict,
        case.name,
        _amount(case.base, case.unit),
        _amount(case.head, case.unit),
        *_size(case),
        str(case.pairs or ""),
        f"{case.calls:,}" if case.calls else "",
    ]


def _ordered(report: Report) -> list[CaseReport]:
    return sorted(report.cases, key=lambda case: (VERDICTS.index(case.verdict), -case.losses[0]))


def _tally(report: Report) -> str:
    counts = Counter(case.verdict for case in report.cases)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]) or "no cases"
    cut_short = ", interrupted" if report.interrupted else ""
    return f"{tally} (threshold {100 * report.threshold:g}%, {report.seconds:.0f} s{cut_short})"


def _side(side: Revision) -> str:
    label, commit = side.label, side.commit
    return (
        commit[:8]
        if commit.startswith(label)
        else label
        if "working tree" in label
        else f"{label} ({commit[:8]})"
    )


def _profile(times: Sequence[FunctionTime], unit: str) -> list[list[str]]:
    unit = unit or "seconds"  # a printed number has none, and its profile is of the script's running time
    return [[time.function, _amount(time.base, unit), _amount(time.head, unit)] for time in times]


def as_text(report: Report) -> str:
    cases = [case for case in _ordered(report) if case.verdict != "skipped"]
    lines = [one_line(f"{_side(report.head)} against {_side(report.base)}"), ""]
    lines += [table(_HEADERS, map(_cells, cases), text_columns=2), ""] if cases else []
    for case in cases:
        if case.profile:
            lines += [one_line(f"Where {case.name} changed, under the profiler:")]
            lines += [table(["function", "base", "head"], _profile(case.profile, case.unit)), ""]
    notes: dict[str, list[str]] = {}
    for case in cases:
        notes.setdefault(_note(case), []).append(case.name)
    for note, names in notes.items():
        subject = ", ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
        lines += [indented(f"{subject}: {note}")] if note else []
    reasons = Counter(case.note for case in report.cases if case.verdict == "skipped")
    lines += [one_line(f"{count} skipped: {reason}") for reason, count in reasons.items()]
    lines += [one_line(f"warning: {warning}") for warning in report.warnings]
    return "\n".join([*lines, f"{_tally(report)}: {report.outcome().reason}."])


def _change(found: "CaseReport | Probe | Bisection") -> str:
    size, interval = _size(found)
    return f"{size}{'x' if found.ratio else ''} ({interval})"


def bisection_as_text(result: "Bisection") -> str:
    case, span = result.case, "..".join(map(result.short, result.range or ()))
    kind, lines = "release" if result.package else "commit", []
    if case:
        figures = f"{_amount(case.base, case.unit)} to {_amount(case.head, case.unit)}"
        lines += [one_line(f"{case.name}: {figures}, {_change(case)}"), ""]
    if result.probes:
        rows = [[result.short(p.commit), p.problem or _change(p), p.pairs or ""] for p in result.probes]
        lines += [table([kind, f"against {result.short(result.old)}", "pairs"], rows, text_columns=2), ""]
    if result.other_cases:
        more = f" and {len(result.other_cases) - 3} more" if len(result.other_cases) > 3 else ""
        lines.append(one_line(f"Also changed: {', '.join(result.other_cases[:3])}{more}."))
    lines += map(indented, result.notes)
    step = f"{case.verdict if case else ''}, {_change(result)}"
    if case and case.higher_is_better:
        lines.append("For this case, higher is better.")
    endings = {
        "found": f"{result.package} {result.version} made it {step} against {span.partition('..')[0]}."
        if result.package
        else f"{(result.commit or '')[:8]} ({result.subject}) made it {step} against its parent.",
        "range": f"One of {span} made it {step}; the {kind}s in between do not build or run.",
        "gradual": f"The change is gradual: no single {kind} of {span} made a large part of it.",
        "unchanged": f"No case changed by more than the threshold over {span}.",
        "undecided": f"Undecided: no {kind} of {span} can be named. The notes above say why.",
        "interrupted": f"Interrupted. The range so far is {span}.",
    }
    lines.append(one_line(endings[result.status]))
    if case and result.profile:
        lines += ["", table(["where the time went", "before", "after"], _profile(result.profile, case.unit))]
    if result.commands:
        lines += [
            "",
            "It changed packages. To find the release that did it:",
            *map(one_line, result.commands),
        ]
    return "\n".join(lines)


def _code(text: str) -> str:
    """A code span, in which GitHub makes nothing of HTML, links or @names."""
    text = one_line(text)[:300].replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if text else ""


def _markdown_table(headers: list[str], rows: list[list[str]], room: int) -> list[str]:
    lines = ["| " + " | ".join(headers) + " |", "|" + "---|" * len(headers)]
    for index, cells in enumerate(rows):
        line = "| " + " | ".join(cell if _FIGURE.fullmatch(cell) else _code(cell) for cell in cells) + " |"
        room -= len(line) + 1
        if room < 0:
            return [*lines, "", f"And {len(rows) - index} more, which the JSON report lists.", ""]
        lines.append(line)
    return [*lines, ""]


def as_markdown(report: Report) -> str:
    cases, headers, third = _ordered(report), [*_HEADERS, "note"], MAX_MARKDOWN // 3
    changes = [[*_cells(case), _note(case)] for case in cases if case.verdict not in _QUIET]
    rest = [[*_cells(case), _note(case)] for case in cases if case.verdict in _QUIET]
    profiles = [[case.name, *line] for case in cases for line in _profile(case.profile, case.unit)]
    lines = [f"### rlperf check: {report.outcome().reason}", ""]
    lines += [f"{_code(_side(report.head))} against {_code(_side(report.base))}: {_tally(report)}.", ""]
    lines += _markdown_table(headers, changes, third) if changes else []
    if profiles:
        lines += ["Where the time went, under the profiler:", ""]
        lines += _markdown_table(["case", "function", "base", "head"], profiles, third // 2)
    lines += [f"Warning: {_code(warning)}\n" for warning in report.warnings[:10]]
    if rest:
        lines += [f"<details><summary>{len(rest)} other cases</summary>", ""]
        lines += [*_markdown_table(headers, rest, third), "</details>", ""]
    return "\n".join(lines)
