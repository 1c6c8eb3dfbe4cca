"""One history as the pages read it.

Commits, runs and cases are named by their positions. A point is [run, value, low, high, series], where the
figures are those at the machine's full speed, and series 0 is unpaired.
"""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import median
from typing import Any

from rlperf._blas import VARIABLE
from rlperf.builds.publishing import detect_steps
from rlperf.dashboard import curves
from rlperf.dashboard.commits import Log
from rlperf.dashboard.history import Shown
from rlperf.history import acceptances, changes
from rlperf.history.output_changes import ChangedOutput
from rlperf.history.rates import DAY_TO_DAY
from rlperf.history.series import CaseKey, Point, Run, by_series, changed_versions
from rlperf.paired.cases import case_name
from rlperf.paired.direction import higher_is_better, is_rate
from rlperf.paired.estimates import Estimate

_ENOUGH_RUNS = 8


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")


def _unpaired_margin(points: list[Point]) -> float:
    """What the day's speed adds to an unpaired time: half a 99% interval, as a logarithm."""
    logs = [math.log(point.value) for point in points if not point.series and point.value > 0]
    gaps = [abs(b - a) for a, b in pairwise(logs)]
    one_day = median(gaps) / 0.95 if len(gaps) >= _ENOUGH_RUNS else DAY_TO_DAY
    return 3.5 * one_day  # single days have heavy tails


def _bisect_command(change: changes.Change | ChangedOutput, flags: str = "") -> str:
    pattern = re.escape(case_name(*change.case)).replace("\\ ", " ")
    # Most names hold single quotes, which double ones keep readable.
    quoted = shlex.quote(pattern) if re.search(r'[$`"!\n]|\\\\', pattern) else f'"{pattern}"'
    return f"rlperf bisect{flags} {change.before.commit[:8]} {change.after.commit[:8]} -b {quoted}"


class HistoryData:
    def __init__(self, shown: Shown, benchmarks: dict[str, Any], numbers: dict[CaseKey, int]) -> None:
        self.shown, self.benchmarks, self.numbers = shown, benchmarks, numbers
        self.history = history = shown.history
        history.points = {case: points for case, points in history.points.items() if case in numbers}
        self.runs = {run: number for number, run in enumerate(history.runs)}
        self.commits = {commit: n for n, commit in enumerate(dict.fromkeys(run.commit for run in self.runs))}
        self.current = {case: history.current(case) for case in history.points}
        units = {name: str(benchmark.get("unit")) for name, benchmark in benchmarks.items()}
        self.speeds = {name for name, unit in units.items() if unit == "seconds" or is_rate(unit)}

    def _margins(self, case: CaseKey) -> list[float]:
        """What the machine's speed adds to the error of an unpaired time, and of a paired one."""
        paired = self.history.scale(case, self.history.current_series(case)).margin
        return [round(_unpaired_margin(self.history.points[case]), 4), round(paired, 4)]

    def _point(self, case: CaseKey, point: Point) -> list[float]:
        figures = map(_rounded, self.history.true_value(case, point))
        return [self.runs[point.run], *figures, int(bool(point.series))]

    def files(self) -> Iterator[tuple[str, str]]:
        """JSON for each case and for each commit, so that a page loads only what it shows."""
        by_commit = defaultdict(list)
        for case, points in self.history.points.items():
            number, tracks = self.numbers[case], by_series(points)
            scales = {series: self.history.scale(case, series).factor for series in tracks}
            ids = {series: n if series else 0 for n, series in enumerate(tracks, 1)}
            rows = []
            for run, value, low, high, _, series, _, _, measured, *_ in points:
                # Formatted by hand, and once: a long history has most of a million points.
                scale = scales[series]
                row = (
                    f"{self.runs[run]},{value * scale:.5g},{low * scale:.5g},{high * scale:.5g},{ids[series]}"
                )
                rows.append(f"[{row},{measured:.4g}]" if measured else f"[{row}]")
                by_commit[run.commit].append(f"[{number},{row}]")
            pairs = (pair for track in tracks.values() for pair in pairwise(track))
            replaced = [self.runs[new.run] for old, new in pairs if old.baseline != new.baseline]
            current = ids.get(self.history.current_series(case), 0)
            yield (
                f"case-{number}",
                f'{{"current":{current},"baselines":{replaced},"points":[{",".join(rows)}]}}',
            )
        for commit, number in self.commits.items():
            yield f"commit-{number}", f"[{','.join(by_commit[commit])}]"

    def _accepted(self, change: changes.Change, log: Log) -> str | None:
        """The reason, if it is a loss that a commit in its range accepts."""
        is_higher = higher_is_better(self.benchmarks[change.case[0]])
        if (change.relative > 0) == is_higher:
            return None
        lines = log.acceptances(change.before.commit, change.after.commit)
        found = acceptances.largest_for(case_name(*change.case), lines)
        before, ratio = change.before.points[change.case].value, None if change.is_difference else change.size
        size, *_ = Estimate(before, change.size, None, ratio).times_worse(is_higher)
        return found.reason if found and round(size, 9) <= found.size else None

    def _output(self, change: ChangedOutput) -> dict[str, Any]:
        positions, (before, after) = self.shown.positions, (change.before.commit, change.after.commit)
        is_range = positions[after] - positions[before] > 1
        return {
            "case": self.numbers[change.case],
            "verdict": change.verdict,
            "note": change.note,
            "command": _bisect_command(change, " --output") if is_range else None,
        }

    def _entry(self, entry: changes.Entry, log: Log) -> dict[str, Any]:
        positions = self.shown.positions
        gaps: dict[str, dict[str, Any]] = {}
        for change in () if entry.since else entry.changes:
            if (between := positions[change.after.commit] - positions[change.before.commit] - 1) > 0:
                gap = {"since": self.commits[change.before.commit], "command": _bisect_command(change)}
                known = positions[change.before.commit] >= 0
                gaps.setdefault(
                    change.before.commit, gap | {"between": between if known else None, "cases": 0}
                )
                gaps[change.before.commit]["cases"] += 1
        spans = dict.fromkeys((change.before, change.after) for change in entry.changes)
        spans |= dict.fromkeys((output.before, output.after) for output in entry.outputs)
        spans = {(entry.since, entry.run): None} if entry.since else spans
        return {
            "commit": self.commits[entry.run.commit],
            "creepSince": entry.since and self.commits[entry.since.commit],
            "sure": entry.sure,
            "backfill": entry.run.backfill,
            "gaps": list(gaps.values()),
            "packages": list(dict.fromkeys(found for span in spans for found in changed_versions(*span))),
            "changes": [
                [
                    self.numbers[c.case],
                    *map(_rounded, (c.size, c.low, c.high)),
                    c.paired,
                    c.confirmed,
                    c.is_difference,
                    self._accepted(c, log),
                ]
                for c in entry.changes
            ],
            "outputs": list(map(self._output, entry.outputs)),
        }

    def _events(self) -> list[dict[str, Any]]:
        """Where a package or the system changed. A backfill's pins are not its commit's."""
        firsts: dict[str, Run] = {}
        for run in self.runs:
            if not run.backfill:
                firsts.setdefault(run.commit, run)
        found = ((new, changed_versions(old, new)) for old, new in pairwise(firsts.values()))
        return [
            {"commit": self.commits[run.commit], "packages": changed} for run, changed in found if changed
        ]

    def _breaks(self) -> list[tuple[int, int]]:
        """Each commit at which cases that have earlier results are compared with none, and how many."""
        counts: Counter[int] = Counter()
        for points in self.history.points.values():
            tracks = by_series(points).values()
            if starts := {track[0].run.commit for track in tracks} - {points[0].run.commit}:
                linked = {point.run.commit for track in tracks for point in track[1:]}
                counts.update(self.commits[commit] for commit in starts - linked)
        return sorted(counts.items())

    def _coverage(self) -> dict[str, Any]:
        """What the list of changes can speak for."""
        every, newest = self.history.points, self.history.runs[-1].commit
        return {
            "compared": sum(len(points) > len(by_series(points)) for points in every.values()),
            "breaks": self._breaks(),
            "stale": sum(
                points[-1].run.commit != newest and case not in self.history.missing
                for case, points in every.items()
            ),
        }

    def summary(self, log: Log) -> dict[str, Any]:
        history, numbers, last = self.history, self.numbers, self.history.runs[-1]
        params, machine = last.header.params, last.header.params["machine"]
        dates = {run.commit: run.header.date for run in self.runs}
        latest = {
            numbers[case]: [
                *self._point(case, points[-1]),
                self._margins(case) if case[0] in self.speeds else [0, 0],
                points[-1].run.remarks.get(case),
            ]
            for case, points in self.current.items()
        }
        chosen = curves.choose(history, self.current, self.benchmarks)
        return {
            "machine": {key: params.get(key) for key in ("machine", "cpu", "num_cpu", "ram")},
            "branch": self.shown.branch,
            # Longer addresses of this history, the released kind among them.
            "aliases": list(
                dict.fromkeys(
                    f"{machine}/{run.environment}{tail}"
                    for run in self.runs
                    for tail in (f"@{self.shown.branch}", f"/{run.header.params.get('os')}")
                )
            ),
            "system": last.system,
            "versions": {"python": last.header.python, **last.header.requirements},
            "variables": {
                "BLAS" if name == VARIABLE else name: value for name, value in last.header.env_vars.items()
            },
            "commits": [[commit, dates[commit], log.subjects.get(commit, "")] for commit in self.commits],
            "runs": [[self.commits[run.commit], int(run.backfill)] for run in self.runs],
            "latest": latest,
            "curves": {
                numbers[case]: [*self._point(case, one.point), one.joined] for case, one in chosen.items()
            },
            "missing": {numbers[case]: why for case, why in history.missing.items() if case in numbers},
            **self._coverage(),
            "events": self._events(),
            "entries": [
                self._entry(entry, log) for entry in changes.find(history, self.speeds, detect_steps)
            ],
        }
