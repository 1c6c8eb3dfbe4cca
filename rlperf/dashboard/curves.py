"""The points of the scaling charts, chosen so that no line mixes a slow day with a fast one."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

from rlperf.history.series import CaseKey, History, Point, Run

Line = dict[CaseKey, list[Point]]

_SAME_SPEED = 1.35  # the most by which the reference may differ within a line of unpaired points


class CurvePoint(NamedTuple):
    point: Point
    joined: bool  # False if nothing puts it on the same day as the rest of its line


def _unpaired(line: Line, order: dict[Run, int]) -> Iterator[tuple[CaseKey, CurvePoint]]:
    """The latest of the runs that measured the most of the line at one speed."""
    runs: dict[Run, dict[CaseKey, Point]] = defaultdict(dict)
    for case, points in line.items():
        for point in points:
            runs[point.run][case] = point
    for run, found in runs.items():
        # A filtered run of the same commit replaces part of a file, and only the references show it.
        usual = median([point.reference for point in found.values() if point.reference] or [1.0])
        runs[run] = {
            case: point
            for case, point in found.items()
            if 1 / _SAME_SPEED < (point.reference or usual) / usual < _SAME_SPEED
        }
    best = runs[max(runs, key=lambda run: (len(runs[run]), order[run]))]
    for case, points in line.items():
        yield case, CurvePoint(best.get(case, points[-1]), case in best)


def choose(
    history: History, current: dict[CaseKey, list[Point]], benchmarks: dict[str, Any]
) -> dict[CaseKey, CurvePoint]:
    lines: dict[Any, Line] = defaultdict(dict)
    chosen = {}
    for (name, params), points in current.items():
        benchmark = benchmarks[name]
        if not benchmark.get("chart") or benchmark.get("axis") not in benchmark["param_names"]:
            continue
        if benchmark.get("unit") != "seconds":  # memory has no slow days
            chosen[name, params] = CurvePoint(points[-1], True)
            continue
        axis = benchmark["param_names"].index(benchmark["axis"])
        lines[name, params[:axis], params[axis + 1 :]][name, params] = points

    order = {run: index for index, run in enumerate(history.runs)}
    for line in lines.values():
        if any(points[-1].series for points in line.values()):  # levels can be compared with one another
            chosen |= {case: CurvePoint(points[-1], bool(points[-1].series)) for case, points in line.items()}
        else:
            chosen |= dict(_unpaired(line, order))
    return chosen
