"""The cells and notes of the check's report, in any form."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from rlperf._text import bytes_text, counted, one_line, seconds_text
from rlperf.check import summary
from rlperf.check.report import VERDICTS, CaseReport, Report, Revision, bound_text
from rlperf.measuring.profiles import FunctionTime
from rlperf.model.direction import is_rate
from rlperf.outputs.verdicts import ALIKE, CLOSE, DIFFERS, IDENTICAL, UNREPEATABLE, Output

if TYPE_CHECKING:
    from rlperf.check.bisection_report import Bisection, Probe

HOW_TO_ACCEPT = "If the loss is deliberate, put this in the message of one of its commits, with your reason:"
ONE_SCREEN = 30  # rows
UNLISTED = ("unaffected", "skipped")  # they are only counted
_QUIET = ("same", *UNLISTED)
HEADERS = ["verdict", "output", "case", "base", "head", "ratio", "interval", "pairs", "calls"]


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


def note_on(case: CaseReport, report: Report) -> str:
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


def coverage_text(case: CaseReport, where: str = "at head") -> str:
    if not (found := case.coverage):
        return ""
    played = f"{counted(found.episodes, 'episode')} and {counted(found.steps, 'step')}"
    terminated = f"{found.terminated:,}" if found.terminated else "no episode"
    reward = "varied" if found.reward_varied else "never varied"
    played += f" {where}" * (case.output == DIFFERS)
    return f"over {played}; {terminated} terminated, and the reward {reward}"


def output_note(case: CaseReport) -> str:
    if not (case.output and case.output_note):
        return case.output_note
    lead = "the output differs" if case.output == DIFFERS else f"the output is {case.output}"
    is_counted = _compared(case) and case.output != ALIKE
    return f"{lead}: {case.output_note}" + f" ({_compared(case)} compared)" * bool(is_counted)


def _output(case: CaseReport) -> str:
    is_alike = case.output in (IDENTICAL, CLOSE, ALIKE)
    return f"{case.output} ({_compared(case)})" if is_alike and _compared(case) else case.output or ""


def is_quiet(case: CaseReport) -> bool:
    return case.verdict in _QUIET and case.output not in (DIFFERS, UNREPEATABLE)


def with_headers(report: Report, cases: Sequence[CaseReport]) -> tuple[list[str], list[list[str]]]:
    """The column of outputs is left out if no case has one."""
    kept = [name != "output" or any(case.output for case in report.cases) for name in HEADERS]
    headers, *rows = (list(itertools.compress(row, kept)) for row in (HEADERS, *map(row_cells, cases)))
    return headers, rows


def row_cells(case: CaseReport) -> list[str]:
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


def in_order(report: Report) -> list[CaseReport]:
    return sorted(
        report.cases, key=lambda case: (is_quiet(case), VERDICTS.index(case.verdict), -case.losses[0])
    )


def tally(report: Report) -> str:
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


def sentence_lines(found: Iterable[summary.Sentence], quote: Callable[[str], str] = one_line) -> list[str]:
    return [f"{quote(subject)} {rest}." for subject, rest in found]


def machine_lines(report: Report, quote: Callable[[str], str] = one_line) -> list[str]:
    packages = f", with {quote(', '.join(report.packages))}" * bool(report.packages)
    return [f"Measured on {quote(report.machine)}{packages}."] * bool(report.machine)


def named_headers(report: Report, headers: Sequence[str]) -> list[str]:
    names = {"base": "A", "head": "B"} if report.is_comparison else {}
    return [names.get(header, header) for header in headers]


def notes_on(case: CaseReport, report: Report) -> list[str]:
    covered = coverage_text(case, "in B" if report.is_comparison else "at head")
    return list(filter(None, [note_on(case, report), output_note(case), covered]))


def about_unaffected(count: int) -> list[str]:
    return [f"{count} unaffected, and not timed: no input has changed; --all measures all"] * bool(count)


def side_text(side: Revision) -> str:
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
