"""Timing one open case on one side or two: a warm-up, and then turns until whole episodes are covered.

The parent process chooses the batch sizes, so a side may hold an older rlperf, or none.
"""

import functools
import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rlperf.measuring import background
from rlperf.measuring.runners import Runner
from rlperf.model.cases import Case
from rlperf.model.errors import Unpairable
from rlperf.model.outcomes import Sample, Traits, Turn
from rlperf.stats import uniformity
from rlperf.timing.episodes import EpisodeCounter
from rlperf.timing.turns import MAX_CALLS, warm_up

# An env that has ended no episode by then is judged on its steps. One that declares its limit gets longer.
MAX_EPISODE_STEPS = 20_000
MAX_EPISODE_SECONDS = 30
MAX_DECLARED_EPISODE_SECONDS = 300

_WARM_UP_SECONDS = 0.008
_MAX_WARM_UPS = 4
_SLOW_CALL_SECONDS = 1.0  # such a call is its own warm-up
_STEADY = 1.2  # the most by which an early call of a slow case exceeds the later ones, if it counts as warm
_COPIES_SECONDS = 1  # for the whole episodes of copies that `rlperf compare` has made
_UNEQUAL = 4  # times as long, from which the faster side makes more calls than the other
_SMALL_BATCH_SECONDS = 0.00025  # shorter batches would mostly time cold caches


class Pace(NamedTuple):
    """How long the turns are, and how many."""

    turn_seconds: float
    turns: int
    max_seconds: float  # for each side; slow calls get fewer turns

    @property
    def seconds(self) -> float:
        return self.turn_seconds * self.turns

    def lasting(self, seconds: float) -> "Pace":
        """One that takes at least this long on each side."""
        turns = max(self.turns, round(seconds / self.turn_seconds))
        return Pace(self.turn_seconds, turns, max(self.max_seconds, seconds))


SHORT_TURNS = Pace(0.001, 25, 0.075)
LONG_TURNS = Pace(0.03, 6, 0.3)  # for a case with busy background threads
ALONE = Pace(0.005, 8, 0.04)  # with warm caches


def measure(
    runners: Sequence[Runner],
    case: Case,
    traits: Traits,
    deadline: float = math.inf,
    *,
    is_first: bool = False,
    seconds: float = 0,
) -> tuple[list[Sample], Traits]:
    """One sample from each runner, and what is then known of the case. The options are `Turns.take`'s."""
    if case.takes_turns:
        turns = Turns(runners, traits, deadline)
        return turns.take(
            SHORT_TURNS if len(runners) > 1 else ALONE, is_first=is_first, seconds=seconds
        ), turns.traits
    start = time.monotonic()
    samples = {runner: runner.run_once() for runner in random.sample(runners, len(runners))}
    return [samples[runner]._replace(seconds=time.monotonic() - start) for runner in runners], traits


def _wall_and_units(turns: Sequence[Turn]) -> tuple[float, int]:
    """Of one round: the mean wall time, and the fewest units that a runner did."""
    return statistics.fmean(turn.wall for turn in turns), min(turn.batch.units for turn in turns)


class Turns:
    """Runners of like speed do the same calls in each round. Each follows the other, so none is favoured."""

    def __init__(self, runners: Sequence[Runner], traits: Traits, deadline: float = math.inf) -> None:
        self._runners, self.traits, self._deadline = runners, traits, deadline
        self._order = random.sample(runners, len(runners))
        self._core = random.randrange(2**16) if len(runners) > 1 else None
        self._counters = [runner.counter for runner in runners]
        self._skips_episodes = len(runners) > 1 and uniformity.is_uniform(traits.episodes)
        self._is_visit = False  # the turns that are counted can serve for a level
        self._rounds_taken = 0
        self._calls = 1  # in one turn
        self._repeats = dict.fromkeys(runners, 1)  # of each call
        self._seconds_per_call = 0.0  # on the clock, in the last turn

    def take(
        self, pace: Pace, *, is_first: bool = False, seconds: float = 0, on_warm: Callable[[], object] = tuple
    ) -> list[Sample]:
        """`seconds` is the least for each side. A first sample sees whether they stay busy while they wait.

        It cannot show how long the case takes to warm up, since its first call came with the recording.
        """
        if self.traits.has_busy_threads and pace is SHORT_TURNS:
            pace = LONG_TURNS
        for warm_ups in range(1, _MAX_WARM_UPS + 1):
            early_calls = self._warm_up(pace)
            is_slow = early_calls[0] > _SLOW_CALL_SECONDS if early_calls else True
            if is_first and warm_ups == 1 and pace is SHORT_TURNS and self._any_stays_busy(is_slow):
                self._learn(has_busy_threads=True)
                return self.take(LONG_TURNS, seconds=seconds)
            on_warm()
            start = time.monotonic()
            if rounds := self._count(pace.lasting(seconds), may_give_up=warm_ups < _MAX_WARM_UPS):
                break
        spent, sides = time.monotonic() - start, list(zip(*rounds, strict=True))
        if self.traits.cold_calls is None and not is_first:
            later = statistics.median(turn.wall for turns in rounds for turn in turns) / self._calls
            least = _SLOW_CALL_SECONDS, pace.max_seconds / 4  # beside these, what is cold by chance is small
            warm = [n for n, wall in enumerate(early_calls) if least[n] < wall < _STEADY * later]
            self._learn(cold_calls=min(warm, default=None))
        if self._has_episodes and len(sides) > 1 and not (self.traits.endless_after or self.traits.remarks):
            episode = uniformity.describe([[turn.batch for turn in side] for side in sides], pace.turns)
            self._learn(episodes=(*self.traits.episodes, *filter(None, [episode])))
        totals = [(self._has_episodes and c.whole_episodes) or (c.calls, c.total) for c in self._counters]
        return [
            Sample(total.seconds / total.units, calls, turns=turns if self._is_visit else (), seconds=spent)
            for (calls, total), turns in zip(totals, sides, strict=True)
        ]

    def _learn(self, **traits: Any) -> None:
        self.traits = self.traits._replace(**traits)

    def _warm_up(self, pace: Pace) -> list[float]:
        """Returns the times of its first two calls, as far as it made them."""
        walls = [self._warm_up_round(1)[0] for _ in range(self.traits.cold_calls != 0)]

        def run(calls: int) -> tuple[float, int]:
            walls.append((found := self._warm_up_round(calls))[0])
            return found

        if self.traits.cold_calls is None and walls[0] <= _SLOW_CALL_SECONDS:
            self._calls = warm_up(run, pace.turn_seconds, max(_WARM_UP_SECONDS, pace.turn_seconds))
        return walls[:2]

    @property
    def _has_episodes(self) -> bool:
        """Whether there are any that it must cover."""
        steps_env = any(runner.steps_env for runner in self._runners)
        return not self._skips_episodes and (steps_env or any(c.episodes for c in self._counters))

    def _any_stays_busy(self, is_slow: bool) -> bool:
        if is_slow:  # its turns are long as they are
            for runner in self._runners:
                background.wait_until_idle(runner)
            return False
        return any(background.stays_busy(one, functools.partial(self._turn, one)) for one in self._order)

    def _batch_sizes(self, counter: EpisodeCounter) -> list[int]:
        """One batch; or, where episodes are longer than turns, several, to tell where an episode ends."""
        count = 1
        if (
            self._has_episodes
            and not self.traits.endless_after
            and 2 * counter.episodes <= self._rounds_taken
        ):
            count = max(
                1, min(round(self._calls * self._seconds_per_call / _SMALL_BATCH_SECONDS), self._calls)
            )
        return [(self._calls + index) // count for index in range(count)]

    def _turn(self, runner: Runner) -> Turn:
        sizes = [size * self._repeats[runner] for size in self._batch_sizes(runner.counter)]
        turn = runner.run(sizes, self._is_visit, self._core)
        if self.traits.has_busy_threads and len(self._runners) > 1:
            background.wait_until_idle(runner)
        return turn

    def _round(self) -> list[Turn]:
        if time.monotonic() > self._deadline:
            raise TimeoutError
        self._rounds_taken += 1
        turns = {runner: self._turn(runner) for runner in self._order}
        self._seconds_per_call = min(turn.batch.seconds for turn in turns.values()) / self._calls
        return [turns[runner] for runner in self._runners]

    def _warm_up_round(self, calls: int) -> tuple[float, int]:
        self._calls, self._is_visit = calls, False
        turns = self._round()
        walls = [turn.wall / self._repeats[runner] for runner, turn in zip(self._runners, turns, strict=True)]
        # A far faster side would otherwise have such short turns that it is timed with cold caches.
        enough = min(max(walls) / _UNEQUAL, 2 * SHORT_TURNS.turn_seconds)
        for runner, wall in zip(self._runners, walls, strict=True):
            self._repeats[runner] = max(int(2 * enough / wall), 1) if 0 < wall < enough else 1
        return _wall_and_units(turns)

    def _count(self, pace: Pace, *, may_give_up: bool) -> list[list[Turn]]:
        """The rounds; none if the calls have become much faster, which shows that they were not yet warm."""
        for counter in self._counters:
            counter.restart()
        is_warm = len(self._runners) == 1 or self._calls * self._seconds_per_call >= ALONE.turn_seconds
        self._is_visit = is_warm and not self._skips_episodes
        rounds, spent, short_in_a_row = [], 0.0, 0
        while True:
            rounds.append(self._round())
            wall, units = _wall_and_units(rounds[-1])
            spent += wall
            short_in_a_row = short_in_a_row + 1 if units and wall < pace.turn_seconds / 5 else 0
            if short_in_a_row == 2 and may_give_up and self._calls < MAX_CALLS:
                self._learn(cold_calls=None)
                return []
            if (len(rounds) >= pace.turns or spent > pace.max_seconds) and self._is_covered(spent):
                return rounds

    def _is_covered(self, spent: float) -> bool:
        counters, calls = self._counters, self._counters[0].calls
        if not all(counter.total.units for counter in counters):
            if calls > MAX_EPISODE_STEPS:
                raise Unpairable(f"it did no unit of work in {calls:,} calls")
            return False
        if not self._has_episodes or self.traits.endless_after or all(c.whole_episodes for c in counters):
            return True
        unfinished = [runner.facts for runner in self._runners if not runner.counter.whole_episodes]
        if spent > _COPIES_SECONDS and all(
            one and one.form == "copies" and one.sub_envs > 64 for one in unfinished
        ):
            self._learn(
                remarks=("so many copies take long to end their episodes, so only the start is timed",)
            )
            return True
        declared = max(runner.episode_limit or 0 for runner in self._runners)
        if calls <= 2 * declared and spent * declared / calls < MAX_DECLARED_EPISODE_SECONDS:
            return False
        if calls < MAX_EPISODE_STEPS and spent < MAX_EPISODE_SECONDS:
            return False
        if not any(counter.whole_episodes for counter in counters):
            self._learn(endless_after=calls)
        return True
