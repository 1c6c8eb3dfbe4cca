"""A case's figure at each commit. Every page, chart and CSV shows what is computed here, and nothing else."""

import math
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from rlperf.dashboard.suite import Benchmark
from rlperf.history import rates
from rlperf.history.series import CaseKey, History, Point, Run, by_series, measurements
from rlperf.history.tracks import UNPAIRED_OTHER

_ENOUGH_GAPS = 8  # between runs, for a case to show its own noise
_MEDIAN_GAP = 0.95  # the median of |a - b|, for two draws with an s.d. of 1
_DEVIATIONS = 3.5  # to each side of a 99% interval, since single runs have heavy tails


class Figure(NamedTuple):
    """In the stored unit. A paired time is the one at the machine's full speed."""

    run: Run
    measured_at: str  # another commit than its run's, if it is a copy
    series: int  # numbered within its case; 0 if unpaired
    value: float
    low: float  # its 99% interval
    high: float
    noise_low: float  # the interval that counts against another commit of its series
    noise_high: float


class CaseFigures(NamedTuple):
    shown: list[Figure]  # one for each commit
    links: list[Figure]  # a commit's results in further series, which serve only to compare it within those
    latest: Figure
    current_series: int


def _widened(value: float, low: float, high: float, margin: float) -> tuple[float, float]:
    """With a further, independent error, which is given as a logarithm."""
    below, above = math.hypot(math.log(value / low), margin), math.hypot(math.log(high / value), margin)
    return value / math.exp(below), value * math.exp(above)


def _paired(points: list[Point], series: int, scale: rates.Scale) -> list[Figure]:
    """The error of the level is the same in a whole series, so it is no part of the noise."""
    figures, (factor, margin) = [], scale
    for point in points:
        value, low, high = factor * point.value, factor * point.low, factor * point.high
        ends = _widened(value, low, high, margin) if low > 0 else (low, high)
        figures.append(Figure(point.run, point.measured_at, series, value, *ends, low, high))
    return figures


def _unpaired(points: list[Point], is_speed: bool) -> list[Figure]:
    """A run's own interval leaves out how runs differ, which for a speed is the machine's speed that day."""
    values = [point.value for point in measurements(points) if not point.first] or [points[0].value]
    usual = (
        None
        if min(point.value for point in points) > 0
        else median([abs(value) for value in values if value] or [0.0])
    )
    gaps = [math.log(b / a) if usual is None else (b - a) / (usual or 1) for a, b in pairwise(values)]
    assumed = rates.DAY_TO_DAY if is_speed else UNPAIRED_OTHER
    margin = _DEVIATIONS * (median(map(abs, gaps)) / _MEDIAN_GAP if len(gaps) >= _ENOUGH_GAPS else assumed)
    figures = []
    for point in points:
        run, value, low, high, *_ = point
        if usual is None:
            noise = _widened(value, low, high, margin)
        else:
            below, above = (math.hypot(end - value, margin * usual) for end in (low, high))
            noise = value - below, value + above
        shown = noise if is_speed and usual is None else (low, high)
        figures.append(Figure(run, point.measured_at, 0, value, *shown, *noise))
    return figures


class Figures:
    """Those of one history."""

    def __init__(self, history: History) -> None:
        self._history, self._order = history, {run: number for number, run in enumerate(history.runs)}
        levels = (point.level for points in history.points.values() for point in points if point.level)
        self._references = rates.best_references(levels)

    def _scale(self, points: list[Point], benchmark: Benchmark) -> rates.Scale:
        levels = [point.level for point in points if point.level]
        # A script may print a rate under any name. A number that repeats exactly from run to run is none.
        repeats = len(levels) > 1 and len({level.ratio for level in levels}) == 1
        if benchmark.is_speed or (benchmark.is_printed and not repeats):
            return rates.scale(levels, self._references)
        return rates.Scale(1, rates.Z_99 * max((level.error or 0 for level in levels), default=0))

    def of(self, case: CaseKey, benchmark: Benchmark) -> CaseFigures:
        tracks, current = by_series(self._history.points[case]), self._history.current_series(case)
        numbers = {series: number if series else 0 for number, series in enumerate(tracks, 1)}
        shown: dict[str, Figure] = {}
        links = []
        # At a commit, the current series goes first, and then an unpaired result.
        for series in sorted(tracks, key=lambda series: (series != current, series is not None)):
            points = tracks[series]
            for figure in (
                _paired(points, numbers[series], self._scale(points, benchmark))
                if series
                else _unpaired(points, benchmark.is_speed)
            ):
                if shown.setdefault(figure.run.commit, figure) is not figure:
                    links.append(figure)
        ordered = sorted(shown.values(), key=lambda figure: self._order[figure.run])
        number = numbers.get(current, 0)
        latest = next((figure for figure in reversed(ordered) if figure.series in (number, 0)), ordered[-1])
        return CaseFigures(ordered, links, latest, number)
