"""Playing a case on one side or two, a stretch of rows at a time, so that the sides get equally far."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from .plans import Plan

_SECONDS = 0.01  # of one stretch
_MEMORY_READINGS = 12  # in a plan's seconds


class Stretch(NamedTuple):
    """The totals of a recording, at the end of one stretch."""

    rows: int = 0
    seed: int = 0  # counted from 0, of its last row
    steps: int = 0
    episodes: int = 0
    terminated: int = 0  # of the episodes
    cut: int = 0  # of those too, since the env had not ended them
    seconds: float = 0  # in the env, as its timer counts them
    spent: float = 0  # in all, but for the first reset and step, which may compile
    sub_envs: int = 1
    reference: float = 0  # the fixed workload's seconds just then, if the recording has no output
    checksums: Mapping[str, int] = {}  # of each field's values
    is_over: bool = False
    has_reached_all: bool = False  # the statements that it watches
    memory: int | None = None  # bytes, where they were read


class Player(Protocol):
    """One side's recording."""

    def start(self, rows: int, core: int, collects: bool) -> Callable[[], Stretch]:
        """Begin a stretch, and return what waits for it. `collects`: collect garbage after it."""

    def memory(self) -> int | None:
        """None if the machine has almost none left."""


def _is_done(plan: Plan, latest: Sequence[Stretch], spent: float) -> bool:
    if any(one.is_over for one in latest) or (
        plan.ends_when_reached and all(one.has_reached_all for one in latest)
    ):
        return True
    if latest[0].rows < max(plan.stops, default=0):
        return False
    # More episodes are no use where the env ends none.
    has_episodes = all(
        one.episodes >= max(plan.episodes, one.sub_envs) or one.episodes == one.cut > 0 for one in latest
    )
    is_enough = has_episodes and spent >= plan.seconds and latest[0].rows >= plan.least_rows
    return is_enough or spent > plan.most_seconds


def play(players: Sequence[Player], plan: Plan) -> list[list[Stretch]]:
    """Each player's stretches. Players at the same time swap cores, which may differ in speed."""
    played: list[list[Stretch]] = []
    latest, stops, size, next_reading = [Stretch()] * len(players), iter(plan.stops), 1, 0.0
    while not _is_done(plan, latest, spent := max(one.spent for one in latest)):
        rows = max(next(stops, latest[0].rows + size) - latest[0].rows, 1)
        reads, number = plan.watches_memory and spent >= next_reading, len(played)
        if plan.in_turns:
            latest = [player.start(rows, 0, reads)() for player in players]
        else:
            waits = [player.start(rows, number + at, reads) for at, player in enumerate(players)]
            latest = [wait() for wait in waits]
        if reads:
            next_reading = spent + max(plan.seconds, spent) / _MEMORY_READINGS
            sizes = zip(latest, [player.memory() for player in players], strict=True)
            latest = [one._replace(memory=size, is_over=one.is_over or size is None) for one, size in sizes]
        played.append(latest)
        took = max(one.spent for one in latest) - spent
        size = 2 * rows if took < _SECONDS / 2 else max(rows // 2, 1) if took > 4 * _SECONDS else rows
    return [list(own) for own in zip(*played, strict=True)]
