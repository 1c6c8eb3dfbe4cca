"""The points of the scaling charts, chosen so that no line mixes a slow day with a fast one."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any, NamedTuple

from rlperf.history.series import CaseKey, History, Point, Run, usual_slowness

AsvRun = tuple[Run, int]  # a result file, and one of the `asv run`s that added to it
Line = dict[CaseKey, list[Point]]

_SAME_SPEED = 1.35  # the most by which the reference may differ within a line of unpaired points


class CurvePoint(NamedTuple):
    point: Point
    scale: float  # from its stored value to the line's day
    joined: bool  # False if nothing puts it on the same day as the rest of its line


def _asv_runs(points: list[Point]) -> set[AsvRun]:
    return {(point.run, point.run_number) for point in points if point.slowness}


def _shared(line: Line) -> set[AsvRun]:
    """The runs that timed all of these cases alone; failing that, one that timed the most of them."""
    counts = Counter(run for points in line.values() for run in _asv_runs(points))
    whole = {run for run, count in counts.items() if count == len(line)}
    return whole or set(sorted(counts, key=lambda one: (counts[one], one[0].started, one[1]))[-1:])


def _paired(line: Line, runs: set[AsvRun]) -> Iterator[tuple[CaseKey, CurvePoint]]:
    for case, points in line.items():
        shared = [point for point in points if point.slowness and (point.run, point.run_number) in runs]
        yield case, CurvePoint(points[-1], usual_slowness(shared or points), bool(shared) or not runs)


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
        yield case, CurvePoint(best.get(case, points[-1]), 1.0, case in best)


def choose(
    history: History, current: dict[CaseKey, list[Point]], benchmarks: dict[str, Any]
) -> dict[CaseKey, CurvePoint]:
    charts: dict[str, dict[Any, Line]] = defaultdict(lambda: defaultdict(dict))
    chosen = {}
    for (name, params), points in current.items():
        benchmark = benchmarks[name]
        if not benchmark.get("chart") or benchmark.get("axis") not in benchmark["param_names"]:
            continue
        if benchmark.get("unit") != "seconds":  # memory has no slow days
            chosen[name, params] = CurvePoint(points[-1], 1.0, True)
            continue
        axis = benchmark["param_names"].index(benchmark["axis"])
        charts[benchmark["chart"]][name, params[:axis], params[axis + 1 :]][name, params] = points

    order = {run: index for index, run in enumerate(history.runs)}
    for lines in charts.values():
        paired = [{case: p for case, p in line.items() if p[-1].series} for line in lines.values()]
        runs = [_shared(line) for line in paired]
        # Lines are compared with each other too, so they take the same days where they can.
        common = set.intersection(*[own for own in runs if own] or [set()])
        for line, part, own in zip(lines.values(), paired, runs, strict=True):
            if part:
                chosen |= {case: CurvePoint(points[-1], 1.0, False) for case, points in line.items()}
                chosen |= dict(_paired(part, own & common or own))
            else:
                chosen |= dict(_unpaired(line, order))
    return chosen
