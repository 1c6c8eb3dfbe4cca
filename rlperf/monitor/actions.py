"""A fixed-size, uniform sample of the actions taken."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlperf.arrays.conversion import as_array

PENDING_NUMBERS = 2**16


def rows_of(actions: Any, count: int) -> np.ndarray:
    """A copy, with one entry for each env. A Dict or Tuple action becomes one flat row."""
    if isinstance(actions, (Mapping, tuple)):
        parts = actions.values() if isinstance(actions, Mapping) else actions
        return np.hstack([rows_of(part, count).reshape(count, -1) for part in parts])
    return as_array(actions).copy()


class ActionSample:
    """Actions pile up in `pending`, which is cheap, and are thinned out many at a time."""

    def __init__(self, size: int, batched: bool) -> None:
        self.size, self._batched = size, batched
        self.pending: list[Any] = []  # plain values, or arrays of rows if batched
        self._rng = np.random.default_rng(0)
        self.clear()

    def clear(self) -> None:
        self.pending.clear()
        self._kept: list[Any] = []
        self._seen = 0

    def thin(self) -> list[Any]:
        """The sample, as a new list."""
        if not self.pending:
            return self._kept.copy()
        new = np.concatenate(self.pending) if self._batched else self.pending
        if self._seen + len(new) > self.size:
            # Of a uniform draw from all actions so far, these would be new ones.
            draw = self._rng.choice(self._seen + len(new), self.size, replace=False)
            picks = draw[draw >= self._seen] - self._seen
            survivors = self._rng.permutation(len(self._kept))[: self.size - len(picks)]
            self._kept = [self._kept[index] for index in survivors.tolist()]
            chosen = new[picks] if isinstance(new, np.ndarray) else [new[index] for index in picks.tolist()]
        else:
            chosen = new
        self._kept += chosen.tolist() if isinstance(chosen, np.ndarray) else chosen
        self._seen += len(new)
        self.pending.clear()
        return self._kept.copy()
