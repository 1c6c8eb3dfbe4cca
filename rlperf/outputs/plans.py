"""How far a recording goes, and what it keeps."""

import math
import os
from collections.abc import Sequence
from typing import NamedTuple

_SECONDS_IN_ALL, _LEAST_SECONDS, _MOST_SECONDS = 2, 0.02, 0.15


class Policy(NamedTuple):
    name: str  # FILE:NAME
    folder: str  # in which that was typed

    @classmethod
    def named(cls, text: str) -> "Policy":
        file = text.strip().rpartition(":")[0] or text.strip()
        if file.endswith(".py") and not os.path.isfile(os.path.expanduser(file)):
            raise ValueError(f"there is no file {file} for --policy")
        return cls(text, os.getcwd())


class Plan(NamedTuple):
    """It ends once it has its seconds, its episodes and its rows, or else after `most_seconds`."""

    seconds: float
    episodes: int = 1
    most_seconds: float = 5
    least_rows: int = 0
    policy: Policy | None = None  # in place of the case's own, or of random actions
    stops: Sequence[int] = ()  # the rows at which an earlier run's stretches ended; it plays those first
    keeps_from: int | None = None  # the seed from which it keeps the values themselves, in a file
    has_output: bool = True  # without, it only plays
    ends_when_reached: bool = False  # once the statements that the sides watch have all run
    watches_memory: bool = False
    in_turns: bool = False  # or else the sides play at the same time

    @classmethod
    def among(cls, cases: int) -> "Plan":
        """For a recording that adds little to a run of so many cases."""
        return cls(min(max(_SECONDS_IN_ALL / max(cases, 1), _LEAST_SECONDS), _MOST_SECONDS))

    def with_episodes(self, episodes: int | None) -> "Plan":
        """At least that many, however long they take."""
        return self._replace(episodes=episodes, most_seconds=math.inf) if episodes else self


SHORT = Plan(0.5)
LONG_RUN = Plan(2.5, episodes=30, most_seconds=15)
