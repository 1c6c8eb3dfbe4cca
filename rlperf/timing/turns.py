"""Batches of calls: sizing them in a warm-up, and taking them in turns.

Timers in one process and the two sides of a pair share the warm-up. It needs only the standard library,
since asv's own process may have nothing else.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

MAX_CALLS = 2**22  # in one batch

T = TypeVar("T")


class Batch(NamedTuple):
    """Some calls that were timed together."""

    seconds: float
    units: int
    episodes: int = 0  # that ended
    reset_seconds: float | None = None  # part of `seconds`; None where resets cannot be told apart

    def plus(self, other: "Batch") -> "Batch":
        resets = [batch.reset_seconds for batch in (self, other) if batch.reset_seconds is not None]
        seconds, units = self.seconds + other.seconds, self.units + other.units
        return Batch(seconds, units, self.episodes + other.episodes, sum(resets) if resets else None)


def warm_up(run: Callable[[int], tuple[float, int]], batch_seconds: float, seconds: float) -> int:
    """Run growing batches for about `seconds`, and return the number of calls that takes `batch_seconds`.

    `run(calls)` returns the wall time and the units of work done. Batches are sized by wall time, so that
    untimed preparation cannot stretch a run.
    """
    calls, spent = 1, 0.0
    recent: deque[float] = deque(maxlen=3)  # seconds per call; using the least ignores a reset or a stall
    while spent < seconds and calls < MAX_CALLS:
        wall, units = run(calls)
        spent += wall
        if units or not wall:  # a vector env can spend a whole call on resets
            recent.append(wall / calls)
            most = 4 * calls if wall < batch_seconds else calls
            calls = max(1, min(round(batch_seconds / max(min(recent), 1e-12)), most, MAX_CALLS))
    return calls


def in_turns(players: Sequence[Callable[[], T]]) -> Iterator[list[T]]:
    """Call each player once a round, without end. The order alternates, so that drift hits all alike."""
    order = list(range(len(players)))
    while True:
        results = {index: players[index]() for index in order}
        order.reverse()
        yield [results[index] for index in range(len(players))]
