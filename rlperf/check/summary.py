"""What a report leads with: the answer for each env and script, the rates, and the machine."""

from collections.abc import Iterator
from typing import NamedTuple

from rlperf._text import bytes_text, counted, rate_text, seconds_text
from rlperf.check.report import CaseReport, Report
from rlperf.outputs.verdicts import ALIKE, CLOSE, DIFFERS, IDENTICAL, UNREPEATABLE
from rlperf.scripts.script import PEAK_MEMORY, PRINTED, RUNNING_TIME, START_UP

RATE_HEADERS = ["envs", "base", "head", "speed-up", "interval", "verdict"]
_SIZES = "lower", "higher", "the same"
_OUTPUTS = {
    IDENTICAL: "with identical output",
    CLOSE: "with output that differs only by rounding",
    ALIKE: "and behaves alike",
    DIFFERS: "but its output differs",
    UNREPEATABLE: "but its output does not repeat",
}


class Sentence(NamedTuple):
    subject: str  # a user's text
    rest: str


def _factor(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 10 else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _change(row: CaseReport, words: tuple[str, str, str] = ("faster", "slower", "as fast")) -> str:
    """As in "1.45x faster (1.41 to 1.49)". `words` are for less, more and the same."""
    assert row.ratio and row.interval
    ratio, (low, high) = row.ratio, row.interval
    if is_less := ratio < 1 or row.verdict == "same":
        ratio, low, high = 1 / ratio, 1 / high, 1 / low
    span = f"{_factor(low)} to {_factor(high)}"
    if row.verdict == "same":
        return f"{words[2]} ({span})"
    return f"{_factor(ratio)}x {words[not is_less]} ({span}{', undecided' * (row.verdict == 'inconclusive')})"


def _measured(report: Report, *operations: str) -> list[CaseReport]:
    return [row for row in report.cases if row.operation in operations and row.ratio and row.interval]


def rate_rows(report: Report) -> dict[str, list[CaseReport]]:
    """By env, its steps at each count."""
    found: dict[str, list[CaseReport]] = {}
    for row in sorted(_measured(report, "step", "vector step"), key=lambda row: row.num_envs or 1):
        found.setdefault(row.subject, []).append(row)
    return found


def rate_cells(row: CaseReport) -> list[str]:
    assert row.ratio and row.interval
    rates = (rate_text(1 / seconds, "step") if seconds else "" for seconds in (row.base, row.head))
    span = " to ".join(_factor(1 / end) for end in reversed(row.interval))
    return [
        f"{row.num_envs:,}" if row.num_envs else "as made",
        *rates,
        f"{_factor(1 / row.ratio)}x",
        span,
        row.verdict,
    ]


def answers(report: Report) -> Iterator[Sentence]:
    """One for each env; or else for the script."""
    has_env = False
    for subject, rows in rate_rows(report).items():
        if steps := [row for row in rows if row.operation == "step"]:
            has_env, row = True, steps[-1]
            text = f"steps {_change(row)}" + f" at {counted(row.num_envs or 1, 'env')}" * (len(steps) > 1)
            if compared := next((row for row in steps if row.output), None):
                text += f", {_OUTPUTS[compared.output or '']}"
                if compared.coverage and compared.output in (IDENTICAL, CLOSE, ALIKE):
                    text += f" over {counted(compared.coverage.episodes, 'episode')}"
            yield Sentence(subject, text)
    for row in () if has_env else _measured(report, RUNNING_TIME):
        printed = (one for one in _measured(report, PRINTED) if one.subject == row.subject)
        numbers = (
            f"; its {one.name.partition(f' {PRINTED} ')[2]} is {_change(one, _SIZES)}" for one in printed
        )
        yield Sentence(
            report.head.label if report.is_comparison else row.subject,
            f"runs {_change(row)}" + "".join(numbers),
        )


def further(report: Report) -> Iterator[Sentence]:
    """The cold start, the memory, and what a script gains beside an env."""
    for row in _measured(report, "cold start", START_UP):
        times = " to ".join(seconds_text(value or 0) for value in (row.base, row.head))
        yield Sentence(row.subject, f"starts {_change(row)}, from {times}")
    for row in report.cases:
        sizes = row.memory or (row.operation == PEAK_MEMORY and row.ratio and (row.base or 0, row.head or 0))
        if sizes:
            when = "as it steps" if row.memory else "at its peak"
            yield Sentence(
                row.subject, f"holds {bytes_text(sizes[1])} {when}, against {bytes_text(sizes[0])}"
            )
    for row in _measured(report, RUNNING_TIME) if _measured(report, "step") else ():
        yield Sentence(row.subject, f"runs {_change(row)} from end to end")
