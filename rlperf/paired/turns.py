"""Timing one open case on one side or two: a warm-up, and then turns until whole episodes are covered.

The parent process chooses the batch sizes, so a side may hold an older rlperf, or none.
"""

import functools
import math
import random
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rlperf.paired import background
from rlperf.paired.cases import Case
from rlperf.paired.errors import Unpairable
from rlperf.paired.runner import CaseState, Runner, Sample
from rlperf.timing.episodes import EpisodeCounter
from rlperf.timing.turns import MAX_CALLS, Batch, in_turns, warm_up

# An env that has ended no episode by then is judged on its steps. One that declares its limit gets longer.
MAX_EPISODE_STEPS = 20_000
MAX_EPISODE_SECONDS = 30
MAX_DECLARED_EPISODE_SECONDS = 300

_WARM_UP_SECONDS = 0.008
_MAX_WARM_UPS = 4
_SLOW_CALL_SECONDS = 1.0  # such a call is its own warm-up
_SMALL_BATCH_SECONDS = 0.00025  # shorter batches would mostly time cold caches


class Plan(NamedTuple):
    turn_seconds: float
    turns: int
    max_seconds: float  # for each side; slow calls get fewer turns


SHORT_TURNS = Plan(0.001, 40, 0.12)
LONG_TURNS = Plan(0.03, 6, 0.3)  # for a case with busy background threads
ALONE = Plan(0.01, 5, 0.05)  # with warm caches


class OutOfTime(Exception):
    pass


def measure(
    runners: Sequence[Runner], case: Case, state: CaseState, deadline: float = math.inf, watch: bool = False
) -> list[Sample]:
    """One sample from each runner. `watch`: first see whether they stay busy while they wait."""
    if not case.takes_turns:
        samples = {runner: runner.run_once() for runner in random.sample(runners, len(runners))}
        return [samples[runner] for runner in runners]
    return Turns(runners, state, deadline).take(SHORT_TURNS if len(runners) > 1 else ALONE, watch=watch)


class Turns:
    """All runners do the same calls in each round."""

    def __init__(self, runners: Sequence[Runner], state: CaseState, deadline: float = math.inf) -> None:
        self._runners, self._state, self._deadline = runners, state, deadline
        self._counters = [runner.counter for runner in runners]
        self._rounds = in_turns([functools.partial(self._turn, index) for index in range(len(runners))])
        self._rounds_taken = 0
        self._calls = 1  # in one turn
        self._seconds_per_call = 0.0  # on the clock, in the last turn

    def take(self, plan: Plan, *, watch: bool = False, on_warm: Callable[[], object] = tuple) -> list[Sample]:
        if self._state.has_busy_threads and plan is SHORT_TURNS:
            plan = LONG_TURNS
        for warm_ups in range(1, _MAX_WARM_UPS + 1):
            is_slow = self._round(1)[0] > _SLOW_CALL_SECONDS
            if not is_slow:
                self._calls = warm_up(
                    self._round, plan.turn_seconds, max(_WARM_UP_SECONDS, plan.turn_seconds)
                )
            if watch and plan is SHORT_TURNS and self._any_stays_busy(is_slow):
                self._state.has_busy_threads = True
                return self.take(LONG_TURNS)
            watch = False
            on_warm()
            if self._count(plan, may_give_up=warm_ups < _MAX_WARM_UPS):
                break
        totals = [(self._has_episodes and c.whole_episodes) or (c.calls, c.total) for c in self._counters]
        return [Sample(total.seconds / total.units, calls) for calls, total in totals]

    @property
    def _has_episodes(self) -> bool:
        return any(runner.steps_env for runner in self._runners) or any(c.episodes for c in self._counters)

    def _any_stays_busy(self, is_slow: bool) -> bool:
        if is_slow:  # its turns are long as they are
            for runner in self._runners:
                background.wait_until_idle(runner)
            return False
        turns = [(runner, functools.partial(self._turn, index)) for index, runner in enumerate(self._runners)]
        return any(background.stays_busy(*turn) for turn in turns)

    def _batch_sizes(self, counter: EpisodeCounter) -> list[int]:
        """One batch; or, where episodes are longer than turns, several, to tell where an episode ends."""
        count = 1
        if (
            self._has_episodes
            and not self._state.endless_after
            and 2 * counter.episodes <= self._rounds_taken
        ):
            count = max(
                1, min(round(self._calls * self._seconds_per_call / _SMALL_BATCH_SECONDS), self._calls)
            )
        return [(self._calls + index) // count for index in range(count)]

    def _turn(self, index: int) -> tuple[float, Batch]:
        runner, counter = self._runners[index], self._counters[index]
        sizes = self._batch_sizes(counter)
        batches, wall = runner.run(sizes)
        for calls, batch in zip(sizes, batches, strict=True):
            counter.add(calls, batch)
        if self._state.has_busy_threads and len(self._runners) > 1:
            background.wait_until_idle(runner)
        return wall, functools.reduce(Batch.plus, batches)

    def _round(self, calls: int) -> tuple[float, int]:
        """A turn for each runner. Returns their mean wall time, and the fewest units that one of them did."""
        if time.monotonic() > self._deadline:
            raise OutOfTime
        self._calls, self._rounds_taken = calls, self._rounds_taken + 1
        walls, batches = zip(*next(self._rounds), strict=True)
        self._seconds_per_call = min(batch.seconds for batch in batches) / calls
        return sum(walls) / len(walls), min(batch.units for batch in batches)

    def _count(self, plan: Plan, *, may_give_up: bool) -> bool:
        """Returns False if the calls have become much faster, which shows that the warm-up was not over."""
        for counter in self._counters:
            counter.restart()
        rounds, spent, short_in_a_row = 0, 0.0, 0
        while True:
            wall, units = self._round(self._calls)
            rounds, spent = rounds + 1, spent + wall
            short_in_a_row = short_in_a_row + 1 if units and wall < plan.turn_seconds / 5 else 0
            if short_in_a_row == 2 and may_give_up and self._calls < MAX_CALLS:
                return False
            # Going second has an effect of its own, so each side goes first equally often, unless it is slow.
            is_balanced = rounds % len(self._runners) == 0 or spent > rounds * _SLOW_CALL_SECONDS
            if is_balanced and (rounds >= plan.turns or spent > plan.max_seconds) and self._is_covered(spent):
                return True

    def _is_covered(self, spent: float) -> bool:
        counters, calls = self._counters, self._counters[0].calls
        if not all(counter.total.units for counter in counters):
            if calls > MAX_EPISODE_STEPS:
                raise Unpairable(f"it did no unit of work in {calls:,} calls")
            return False
        if not self._has_episodes or self._state.endless_after or all(c.whole_episodes for c in counters):
            return True
        declared = max(runner.episode_limit or 0 for runner in self._runners)
        if calls <= 2 * declared and spent * declared / calls < MAX_DECLARED_EPISODE_SECONDS:
            return False
        if calls < MAX_EPISODE_STEPS and spent < MAX_EPISODE_SECONDS:
            return False
        if not any(counter.whole_episodes for counter in counters):
            self._state.endless_after = calls
        return True
