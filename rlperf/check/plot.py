"""A report's rates by env count, as a chart."""

from pathlib import Path

from rlperf import _plots
from rlperf._text import one_line
from rlperf.check import summary
from rlperf.check.report import Report
from rlperf.check.wording import side_text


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
                _plots.add_curve(axes, one_line(name + side_text(side)), counts, seconds)
    return True
