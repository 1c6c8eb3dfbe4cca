"""What changed in a history, and at which commit. docs/statistics.md gives the model and its constants."""

import dataclasses
import functools
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median, median_low
from typing import NamedTuple

from rlperf.history import output_changes, steps
from rlperf.history.output_changes import ChangedOutput
from rlperf.history.series import CaseKey, History, Point, Run
from rlperf.history.tracks import STANDARD_ERRORS, Track, comparable_parts, fit, unthrottled

FULLY, PARTLY = "fully", "partly"

# The prior odds that a step shares the commit of a like step in its benchmark, against any one other commit.
_SHARED_COMMIT_ODDS = 100.0
_SURE = 0.9  # the chance of the right commit, below which an entry says that it may be a neighbour


@dataclass(frozen=True)
class Change:
    case: CaseKey
    before: Run  # the last at the old level
    after: Run  # the first at the new one
    size: float  # new / old; or new - old, if `is_difference`
    low: float
    high: float
    is_difference: bool  # a value is zero or negative
    relative: float  # the size as a logarithm, or as a share of the values' usual size
    paired: bool
    runs_before: int  # those that show the old level
    runs_after: int
    undone: str | None  # by later changes: FULLY, if they bring the case back to its old level, or PARTLY
    confirmed: bool  # it rests on no single measurement
    track: int  # its number among `Findings.tracks`, from 1
    levels: tuple[int, int]  # before and after; one that a track comes back to keeps its number


@dataclass(frozen=True)
class Entry:
    """One commit's changes; or, if `since` is set, a creep from that run's commit to this one's."""

    run: Run
    changes: list[Change]  # the largest first
    since: Run | None = None
    sure: bool = True  # of the very commit
    outputs: Sequence[ChangedOutput] = ()


class Fitted(NamedTuple):
    """The results of one case among which changes were sought."""

    case: CaseKey
    runs: list[Run]
    unlisted: float  # the largest `Change.relative` at the last of them that could go unlisted


class Findings(NamedTuple):
    entries: list[Entry]  # the newest first
    tracks: list[Fitted]  # the newest last

    @property
    def unlisted(self) -> dict[CaseKey, float]:
        return {track.case: track.unlisted for track in self.tracks}


def _align(tracks: list[Track]) -> set[tuple[Track, int]]:
    """Move each step to its likeliest commit, given where its benchmark's other cases changed.

    Returns the places of which it is sure.
    """
    found = [(track, index) for track in tracks for index in track.levels.steps]
    # The weakest steps move first, so that the stronger ones decide where the cases meet.
    found.sort(key=lambda one: abs((step := one[0].levels.step(one[1])).size) / step.error)
    rises = {(track, index): track.levels.step(index).size > 0 for track, index in found}

    def kind(track: Track, index: int, place: int) -> tuple[str, str, bool]:
        return track.commit(place), track.case[0], rises[track, index]

    counts = Counter(kind(track, index, track.levels.edges[index]) for track, index in found)
    chances = {}
    for track, index in found * 2:
        counts[kind(track, index, track.levels.edges[index])] -= 1
        odds = {
            place: fit + math.log1p(_SHARED_COMMIT_ODDS * counts[kind(track, index, place)])
            for place, fit in track.levels.places(index).items()
        }
        best = track.levels.edges[index] = max(odds, key=odds.__getitem__)
        counts[kind(track, index, best)] += 1
        chances[track, index] = 1 / sum(math.exp(other - odds[best]) for other in odds.values())
    return {
        (track, track.levels.edges[index]) for (track, index), chance in chances.items() if chance >= _SURE
    }


def _control_agrees(track: Track, shift: steps.Shift) -> bool:
    """An unpaired change has to show both against the reference time and as measured."""
    if track.control is None:
        return True
    start, end = track.levels.span(shift)
    size = median(track.control[shift.after : end]) - median(track.control[start : shift.before + 1])
    return size / shift.size > 0.5


def _net(shifts: Sequence[steps.Shift], margin: float) -> float:
    """What they come to together, or 0 if they cancel."""
    size, error = sum(one.size for one in shifts), math.hypot(*(one.error for one in shifts))
    return size if len(shifts) == 1 or abs(size) >= max(margin, STANDARD_ERRORS * error) else 0


def _level_numbers(shifts: Sequence[steps.Shift], margin: float) -> list[int]:
    numbers = [0]
    for end in range(1, len(shifts) + 1):
        alike = (numbers[start] for start in reversed(range(end)) if not _net(shifts[start:end], margin))
        numbers.append(next(alike, end))
    return numbers


def _support(track: Track, shift: steps.Shift) -> tuple[int, int]:
    """How many runs show its old level, and its new one. Those on a ramp support both of its ends."""
    start, end = track.levels.span(shift)
    return shift.after - start, end - shift.before - 1


def _is_confirmed(track: Track, shifts: Sequence[steps.Shift], at: int) -> bool:
    shift = shifts[at]

    def is_borne_out(runs: int, point: Point, with_neighbour: Sequence[steps.Shift]) -> bool:
        """The baseline's own result is exact, and so is a paired number that never varies."""
        is_exact = bool(point.series) and point.low == point.high
        return (
            runs > 1
            or is_exact
            or (len(with_neighbour) > 1 and _net(with_neighbour, track.margin) / shift.size > 0)
        )

    points = track.points[shift.before], track.points[shift.after]
    neighbours = shifts[max(at - 1, 0) : at + 1], shifts[at : at + 2]
    return all(map(is_borne_out, _support(track, shift), points, neighbours))


def _change(track: Track, shifts: Sequence[steps.Shift], at: int, levels: Sequence[int]) -> Change:
    shift = shifts[at]
    after, unit = track.points[shift.after], track.usual_size
    ends = (shift.size + sign * STANDARD_ERRORS * shift.error for sign in (0, -1, 1))
    size, low, high = (end * unit if unit else math.exp(end) for end in ends)
    (runs_before, runs_after), confirmed = _support(track, shift), _is_confirmed(track, shifts, at)
    # One measurement does not undo a confirmed change.
    lasts = (last for last in range(at, len(shifts)) if not confirmed or _is_confirmed(track, shifts, last))
    least_left = min(_net(shifts[at : last + 1], track.margin) / shift.size for last in lasts)
    return Change(
        track.case,
        track.last_run(shift.before),
        after.run,
        size,
        low,
        high,
        is_difference=bool(unit),
        relative=shift.size,
        paired=bool(after.series),
        runs_before=runs_before,
        runs_after=runs_after,
        undone=FULLY if least_left <= 0 else PARTLY if least_left < 1 else None,
        confirmed=confirmed,
        track=track.number,
        levels=(levels[at], levels[at + 1]),
    )


def _largest_first(changes: list[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: -abs(change.relative))


def _creeps(changes: list[Change], order: Mapping[Run, int]) -> Iterator[Entry]:
    """One entry for the cases that crept over overlapping commits."""

    def overlap(a: Change, b: Change) -> bool:
        return max(order[a.before], order[b.before]) < min(order[a.after], order[b.after])

    groups: list[list[Change]] = []
    for change in _largest_first(changes):
        if group := next((group for group in groups if overlap(change, group[0])), None):
            group.append(change)
        else:
            groups.append([change])
    runs = list(order)
    for group in groups:
        since = runs[median_low(order[change.before] for change in group)]
        yield Entry(runs[median_low(order[change.after] for change in group)], group, since)


def _entries(
    tracks: list[Track], sure_places: set[tuple[Track, int]], order: Mapping[Run, int], creeps: list[Entry]
) -> list[Entry]:
    by_commit, sure, gradual = defaultdict(list), set(), []
    for track in tracks:
        nearest = functools.partial(bisect_left, track.points, key=lambda point: order[point.run])
        known = [(nearest(order[creep.since]), nearest(order[creep.run])) for creep in creeps if creep.since]
        shifts = [one for one in track.levels.shifts(track.margin, known) if _control_agrees(track, one)]
        levels = _level_numbers(shifts, track.margin)
        for at, shift in enumerate(shifts):
            change = _change(track, shifts, at, levels)
            if shift.after - shift.before > 1:
                gradual.append(change)
            else:
                by_commit[track.commit(shift.after)].append(change)
                sure |= {track.commit(shift.after)} if (track, shift.after) in sure_places else set()
    sudden = (
        Entry(changes[0].after, _largest_first(changes), sure=commit in sure)
        for commit, changes in by_commit.items()
    )
    return [*sudden, *_creeps(gradual, order)]


def _with_outputs(entries: list[Entry], changed: list[ChangedOutput]) -> Iterator[Entry]:
    """A commit whose output changed has an entry, even if its speed did not."""
    by_commit = defaultdict(list)
    for one in changed:
        by_commit[one.after.commit].append(one)
    for entry in entries:
        yield (
            entry if entry.since else dataclasses.replace(entry, outputs=by_commit.pop(entry.run.commit, ()))
        )
    yield from (Entry(own[0].after, [], outputs=own) for own in by_commit.values())


def find(
    history: History, speeds: Container[str], solve: steps.Solver, thresholds: Mapping[str, float | None]
) -> Findings:
    """`speeds` has the benchmarks whose values are times or rates, and `thresholds` those that set one."""
    comparable = [
        (case, points)
        for case, every in history.points.items()
        for points in comparable_parts(unthrottled(case, every) if case[0] in speeds else every)
    ]
    tracks = [
        fit(case, points, case[0] in speeds, thresholds.get(case[0]), len(comparable), solve)
        for case, points in comparable
        if len(points) > 1
    ]
    order = {run: index for index, run in enumerate(history.runs)}
    fitted = []
    for track in sorted(tracks, key=lambda track: order[track.runs[-1]]):
        fitted.append(Fitted(track.case, track.runs, max(track.levels.least_last_step(), track.margin)))
        track.number = len(fitted)
    tracks = [track for track in tracks if track.levels.steps]
    sure_places = _align(tracks)
    entries = _entries(tracks, sure_places, order, [])
    # In a noisy case, a creep looks like a step. So each creep that was found is tried on every case.
    if creeps := [entry for entry in entries if entry.since]:
        entries = _entries(tracks, sure_places, order, creeps)
    changed = [one for case, points in comparable for one in output_changes.find(case, points)]
    return Findings(sorted(_with_outputs(entries, changed), key=lambda entry: -order[entry.run]), fitted)
