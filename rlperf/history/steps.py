"""Steps and ramps in one sequence of values. docs/statistics.md gives the model and its sources.

A value is a level plus noise from Student's t, whose heavy tails let one far point prove less than a few near
ones. The fit minimises the negative log-likelihood, called the cost, plus a penalty for each step.
"""

import functools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection
from itertools import accumulate, combinations, pairwise, product
from statistics import median
from typing import NamedTuple

# From values, weights and a penalty for each step, to the index at which each level ends.
Solver = Callable[[list[float], list[float], float], list[int]]

_DEGREES = 4  # of freedom
_MEDIAN_GAP = 0.8  # the median of |a - b| / sqrt(2), for two draws from that t
_ASSUMED_GAPS = 8  # how many gaps between neighbours the stated scales count for
_MOST_REMOVED = 3  # neighbouring steps that are tried for removal together
_PROPOSAL_PENALTY = 3.0  # low, so that the solver proposes every step that could stay
_MOST_STEPS_IN_A_RAMP = 12  # it bounds the search


class Level(NamedTuple):
    value: float
    error: float  # the standard error
    cost: float


class Shift(NamedTuple):
    before: int  # the last point at the old level
    after: int  # the first at the new one; before + 1 for a step, and later for a ramp
    size: float
    error: float


def noise_factor(values: list[float], scales: list[float]) -> float:
    """How much larger the noise is than `scales` says. It comes from neighbours, so a step does not count."""
    neighbours = zip(pairwise(values), pairwise(scales), strict=True)
    gaps = [abs(b - a) / math.hypot(s, t) / _MEDIAN_GAP for (a, b), (s, t) in neighbours]
    return median(gaps + [1.0] * _ASSUMED_GAPS)


class Levels:
    """Each level is `values[edge:next edge]`. `scales` are those of each value's noise."""

    def __init__(
        self,
        values: list[float],
        scales: list[float],
        penalty: float,
        solve: Solver,
        joined: Collection[int] = (),
    ) -> None:
        """No step can lie just before a value whose index is among `joined`."""
        self._values, self._scales, self._penalty, self._joined = values, scales, penalty, joined
        self.level = functools.cache(self._level)
        free = [at for at in range(len(values) + 1) if at not in joined]
        proposed = solve(values, [1 / scale for scale in scales], _PROPOSAL_PENALTY)
        around = (
            free[find(free, at) + shift]
            for at in proposed
            for find, shift in ((bisect_left, 0), (bisect_right, -1))
        )
        self.edges = sorted({0, *around})
        self._prune()

    @property
    def steps(self) -> range:
        """Their indices in `edges`."""
        return range(1, len(self.edges) - 1)

    def _cost(self, start: int, expected: list[float]) -> float:
        end = start + len(expected)
        rows = zip(self._values[start:end], expected, self._scales[start:end], strict=True)
        return (_DEGREES + 1) / 2 * sum([math.log1p(((y - e) / s) ** 2 / _DEGREES) for y, e, s in rows])

    def _level(self, start: int, end: int) -> Level:
        """One step of reweighted least squares from the median, which is near the maximum likelihood."""
        values, scales = self._values[start:end], self._scales[start:end]
        middle = sorted(values)[len(values) // 2]
        weights = [1 / (_DEGREES * s * s + (y - middle) ** 2) for y, s in zip(values, scales, strict=True)]
        value = sum(map(float.__mul__, weights, values)) / sum(weights)
        # A point has (degrees + 1) / (degrees + 3) of the information that a normal one has.
        error = math.sqrt((_DEGREES + 3) / (_DEGREES + 1) / sum([s**-2 for s in scales]))
        return Level(value, error, self._cost(start, [value] * len(values)))

    def _total(self, edges: list[int]) -> float:
        return sum(self.level(*span).cost for span in pairwise(edges)) + self._penalty * (len(edges) - 2)

    def _prune(self) -> None:
        """Remove steps while that lowers the total: one at a time, or else several neighbours together."""
        count = 1
        while count <= _MOST_REMOVED:
            spans = {
                first: self.edges[first - 1 : first + count + 1]
                for first in range(1, len(self.edges) - count)
            }
            savings = {
                first: self._total(span) - self._total([span[0], span[-1]]) for first, span in spans.items()
            }
            if max(savings.values(), default=0) <= 0:
                count += 1
                continue
            first = max(savings, key=savings.__getitem__)
            del self.edges[first : first + count]
            for index in {first - 1, first}.intersection(self.steps):
                places = self.places(index)
                self.edges[index] = max(places, key=places.__getitem__)
            count = 1

    def places(self, index: int) -> dict[int, float]:
        """The log-likelihood of each place for a step, between its neighbours."""
        start, edge, end = self.edges[index - 1 : index + 2]
        old, new = self.level(start, edge).value, self.level(edge, end).value
        gains = (self._cost(at, [new]) - self._cost(at, [old]) for at in range(start + 1, end - 1))
        fits = enumerate(accumulate(gains, initial=0.0), start + 1)
        return {place: fit for place, fit in fits if place not in self._joined}

    def _shift(self, start: int, before: int, after: int, end: int) -> Shift:
        old, new = self.level(start, before + 1), self.level(after, end)
        return Shift(before, after, new.value - old.value, math.hypot(old.error, new.error))

    def step(self, index: int) -> Shift:
        start, edge, end = self.edges[index - 1 : index + 2]
        return self._shift(start, edge - 1, edge, end)

    def span(self, shift: Shift) -> tuple[int, int]:
        """Where its old level starts and its new one ends."""
        start = max(edge for edge in self.edges if edge <= shift.before)
        return start, min(edge for edge in self.edges if edge > shift.after)

    def least_last_step(self) -> float:
        """The size from which a step to the last value would earn its penalty."""
        return self._scales[-1] * math.sqrt(_DEGREES * math.expm1(2 * self._penalty / (_DEGREES + 1)))

    def _ramp(self, edges: list[int], known: Collection[tuple[int, int]]) -> tuple[float, Shift]:
        """The best straight line from the first of these levels to the last, and the cost that it saves."""
        start, end = edges[0], edges[-1]

        @functools.cache
        def cost(ends: tuple[int, int]) -> float:
            before, after = ends
            old, new = self.level(start, before + 1), self.level(after, end)
            line = [
                old.value + (new.value - old.value) * at / (after - before) for at in range(1, after - before)
            ]
            return old.cost + self._cost(before + 1, line) + new.cost

        ends, stride = (edges[1] - 1, edges[-2]), end - start
        while stride > 1:  # a search for its two ends, from coarse to fine
            stride = (stride + 1) // 2
            tries = product(*([at + k * stride for k in range(-2, 3)] for at in ends))
            ends = min(((a, b) for a, b in tries if start <= a < b < end), key=cost)
        # A ramp pays the penalty of a step for each end that it chose, and none for a known one.
        totals = {ends: cost(ends) + 2 * self._penalty}
        totals |= {(a, b): cost((a, b)) for a, b in known if start <= a < edges[1] and edges[-2] <= b < end}
        ends = min(totals, key=totals.__getitem__)
        return self._total(edges) - totals[ends], self._shift(start, *ends, end)

    def shifts(self, least: float, known: Collection[tuple[int, int]] = ()) -> list[Shift]:
        """The steps of at least `least`, and the ramps and runs of smaller steps that add up to it.

        `known` has the ends of ramps that other sequences have shown.
        """
        found = {index: self.step(index) for index in self.steps}
        ramps = []
        for first, end in combinations(range(1, len(self.edges)), 2):
            if (
                end - first <= _MOST_STEPS_IN_A_RAMP
                and len({found[i].size > 0 for i in range(first, end)}) == 1
            ):
                saving, ramp = self._ramp(self.edges[first - 1 : end + 1], known)
                if saving > 0 and ramp.after - ramp.before > max(2, abs(ramp.size) / least):
                    ramps.append((saving, set(range(first, end)), ramp))
        free = set(found)
        for _, indices, ramp in sorted(ramps, key=lambda option: -option[0]):
            if indices <= free:
                free -= indices
                found = {index: shift for index, shift in found.items() if index not in indices}
                found[min(indices)] = ramp

        def is_gradual(shift: Shift) -> bool:
            return abs(shift.size) < least or shift.after - shift.before > 1

        joined: list[Shift] = []
        for _, shift in sorted(found.items()):
            if joined and is_gradual(shift) and is_gradual(last := joined[-1]) and last.size * shift.size > 0:
                joined[-1] = Shift(
                    last.before, shift.after, last.size + shift.size, math.hypot(last.error, shift.error)
                )
            else:
                joined.append(shift)
        return [shift for shift in joined if abs(shift.size) >= least]
