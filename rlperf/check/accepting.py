"""The lines that would accept a check's regressions."""

import math
import re
from collections import defaultdict

from rlperf._text import one_line
from rlperf.check.report import CaseReport, Report
from rlperf.history.acceptances import KEY, PLACEHOLDER, needs_naming


def _escaped(name: str) -> str:
    """As `re.escape`, but spaces and hyphens stay readable."""
    return re.sub(r"[][.^$*+?{}()|\\]", r"\\\g<0>", name)


def _size(case: CaseReport) -> float:
    """It leaves room for the noise of the next check: the end of the interval, within 10% to 50% more."""
    loss, _, most = case.estimate.times_worse(case.higher_is_better)
    return min(max(1.1 * loss, most, 1.1), 1.5 * loss, 1e100)


def _rounded_up(size: float) -> str:
    step = 10 ** (math.floor(math.log10(max(size, 1))) - 1)
    return f"{math.ceil(round(size / step, 6)) * step:.{int(step < 1)}f}"


def lines_to_paste(report: Report) -> list[str]:
    """One for each benchmark. It names a leak, a printed number, or a benchmark's only loss."""
    by_benchmark, lines = defaultdict(list), []
    for case in report.regressions:
        by_benchmark[case.name if needs_naming(case.name) else case.name.partition("(")[0]].append(case)
    for benchmark, cases in by_benchmark.items():
        pattern = _escaped(f"{benchmark}(") if cases[1:] else f"{_escaped(cases[0].name)}$"
        lines.append(one_line(f"{KEY}: ^{pattern} {_rounded_up(max(map(_size, cases)))}x {PLACEHOLDER}"))
    return lines
