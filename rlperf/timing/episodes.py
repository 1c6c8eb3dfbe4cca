"""Counting an env's work in whole episodes, so that resets weigh as much as they do in training.

It uses only the counts that every release's timers give, since a side may hold an older rlperf.
"""

import math

from .turns import Batch


class EpisodeCounter:
    """Adds up batches since `restart`.

    Counting may start in mid-episode. It then covers whole episodes at the same step of a later one.
    A vector env has played one episode when it has ended as many as it has sub-envs.
    """

    def __init__(self, sub_envs: int = 1) -> None:
        self.episodes = 0  # that ever ended
        self._sub_envs = sub_envs
        # The steps since the last episode ended, and whether a call came since, which may have been a reset.
        self._position = 0, False
        self.restart()

    def restart(self) -> None:
        self.calls, self.total = 0, Batch(0.0, 0)
        self._whole = self.calls, self.total
        self._start, self._has_ended = self._position, False

    def add(self, calls: int, batch: Batch) -> bool:
        """Returns whether the total now covers whole episodes."""
        self._sub_envs = max(self._sub_envs, math.ceil(batch.units / calls))
        ends = (self.episodes + batch.episodes) // self._sub_envs > self.episodes // self._sub_envs
        was_too_short = ends and self._has_ended  # that episode ended before it reached the starting step
        self.episodes += batch.episodes
        self.calls, self.total = self.calls + calls, self.total.plus(batch)
        self._position = (0, False) if ends else (self._position[0] + batch.units, True)
        is_back = (ends or self._has_ended) and self._position >= self._start
        self._has_ended = (ends or self._has_ended) and not is_back
        if is_back or was_too_short:
            self._whole = self.calls, self.total
        return is_back or was_too_short

    @property
    def whole_episodes(self) -> tuple[int, Batch] | None:
        """Their calls and their total; None until they make up at least half of the calls."""
        calls, total = self._whole
        return self._whole if total.units and 2 * calls >= self.calls else None
