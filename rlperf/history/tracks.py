"""The results of one case that may be compared with each other, and the levels that fit them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from rlperf.history import steps
from rlperf.history.series import CaseKey, Point, Run, by_series, measurements

# The smallest changes that are listed.
PAIRED_MARGIN = 1.03
UNPAIRED_MARGIN = 1.10

# The scale of the noise, until a history is long enough to show its own.
_PER_HALF_WIDTH = 0.22  # of a paired point's 99% interval
_UNPAIRED_SPEED = 0.08  # for a time or a rate
UNPAIRED_OTHER = 0.01
_LEAST_SCALE = 0.001
_LEAST_NOISE = 0.75  # of what the intervals of paired points imply

_PENALTY = 3.5  # Log-likelihood threshold for one case. With N cases, log(N) is added.
_LEAST_CASES = 100  # for that N: every publish tests again, so even a small suite gives chance many tries
STANDARD_ERRORS = 2.8  # to each side of a 99% interval, with room for the noise being an estimate


@dataclass(eq=False)
class Track:
    """Points of one case that may be compared with each other."""

    case: CaseKey
    points: list[Point]  # each measurement once
    runs: list[Run]  # those of the copies too
    levels: steps.Levels
    usual_size: float | None  # by which the values were divided, if they have no logarithm
    control: list[float] | None  # the values as measured, if `levels` has them over the reference time
    margin: float  # the smallest `Change.relative` that is listed
    number: int = 0

    def commit(self, index: int) -> str:
        return self.points[index].run.commit

    def last_run(self, index: int) -> Run:
        """That shows this measurement, which is not the last."""
        return self.runs[max(self.runs.index(self.points[index + 1].run) - 1, 0)]


def comparable_parts(points: list[Point]) -> Iterator[list[Point]]:
    """A backfill among commits with other pins would show those pins' effect at the wrong commit."""
    for track in by_series(points).values():
        own = [point for point in track if not point.run.backfill]
        groups: dict[str | None, list[Point]] = defaultdict(list)
        passed = 0
        for point in track if len(own) < len(track) else ():
            around = {p.run.environment for p in own[max(passed - 1, 0) : passed + 1]}
            fits = not point.run.backfill or around == {point.run.environment}
            groups[None if fits else point.run.environment].append(point)
            passed += not point.run.backfill
        yield from groups.values() or [track]


def unthrottled(case: CaseKey, points: list[Point]) -> list[Point]:
    """Without the unpaired speeds that were measured on a throttled machine, which would look like losses."""
    return [
        p
        for p in points
        if p.series or not (case in p.run.conditions and p.run.conditions[case].is_throttled)
    ]


def fit(
    case: CaseKey,
    shown: list[Point],
    is_speed: bool,
    threshold: float | None,
    cases: int,
    solve: steps.Solver,
) -> Track:
    points, usual_size, control = measurements(shown), None, None
    scales = [_UNPAIRED_SPEED if is_speed else UNPAIRED_OTHER] * len(points)
    if min(point.value for point in points) <= 0:
        usual_size = median([abs(point.value) for point in points if point.value] or [1.0])
        values = [point.value / usual_size for point in points]
    else:
        values = [math.log(point.value) for point in points]
        if points[0].series:
            widths = [math.log(point.high / point.low) / 2 for point in points]
            usual = median([width for width in widths if width] or [0.0])  # the baseline's own point has none
            # A few pairs give a rough interval, so each is blended with the usual one.
            scales = [max(_PER_HALF_WIDTH * math.hypot(w, usual) / 2**0.5, _LEAST_SCALE) for w in widths]
        elif references := [point.reference for point in points if point.reference]:
            usual = median(references)
            control, values = values, [math.log(point.value / (point.reference or usual)) for point in points]
    if is_over_seeds := any(point.is_over_seeds for point in points):
        # Equal code repeats its values exactly, so the history itself shows too little of the seeds' noise.
        halves = ((point.high - point.low) / 2 / (usual_size or point.value) for point in points)
        scales = [max(scale, half / STANDARD_ERRORS) for scale, half in zip(scales, halves, strict=True)]
    factor = max(steps.noise_factor(values, scales), _LEAST_NOISE if points[0].series or is_over_seeds else 0)
    penalty = _PENALTY + math.log(max(cases, _LEAST_CASES))
    joined = {
        at
        for at, (old, new) in enumerate(pairwise(points), 1)
        if old.run is new.run or (new.inputs and new.inputs == old.inputs)
    }
    scales = [max(scale * factor, _LEAST_SCALE) for scale in scales]
    levels = steps.Levels(values, scales, penalty, solve, joined)
    margin = 1 + threshold if threshold else PAIRED_MARGIN if points[0].series else UNPAIRED_MARGIN
    return Track(case, points, [point.run for point in shown], levels, usual_size, control, math.log(margin))
