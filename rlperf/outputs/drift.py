"""Following rounding errors through episodes, to find a difference that they do not explain.

In a chaotic env, an error grows from step to step until the two sides have nothing in common. The largest
relative error so far in an episode is its drift. A step whose error is far beyond the drift is a jump.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .columns import Column

_GROWTH = 100  # the most by which one step multiplies the drift
# Drift alone causes a jump when a threshold, such as a wall, falls between the two sides. The chance of that
# in one step is taken to be at most the drift times this.
_THRESHOLDS = 10
_STANDARD_DEVIATIONS = 4  # by which the number of jumps must exceed what that chance gives


class Jump(NamedTuple):
    row: int
    sub_env: int
    limit: float  # the largest error that rounding explains there


class Followed(NamedTuple):
    jump: Jump | None  # one that rounding does not explain
    compared: np.ndarray  # in each row, the number of sub-envs that were still near enough to compare


def _significant(drifts: np.ndarray, all_drifts: np.ndarray) -> np.ndarray:
    """Of the jumps at `drifts`, those at the least drift that are too many for chance; by position."""
    order, every = np.argsort(drifts, kind="stable"), np.sort(all_drifts)
    expected = _THRESHOLDS * np.cumsum(every)[np.searchsorted(every, drifts[order], "right") - 1]
    too_many = np.arange(1, len(order) + 1) > expected + _STANDARD_DEVIATIONS * np.sqrt(expected)
    return order[: np.argmax(too_many) + 1 if too_many.any() else 0]


def follow(
    columns: Sequence[Column], starts: Sequence[bool], old_ends: np.ndarray, new_ends: np.ndarray
) -> Followed:
    """`starts` marks the rows of seeded resets. The ends of each side's episodes are [row, sub-env]."""
    rounding, beyond, limits = np.zeros((3, *old_ends.shape))
    for column in columns:
        rows, is_rounding = column.rows, column.largest <= column.tolerance
        rounding[rows] = np.maximum(rounding[rows], np.where(is_rounding, column.largest, 0))
        beyond[rows] = np.maximum(beyond[rows], np.where(is_rounding, 0, column.largest))
        # A float64 reward may be computed from a float32 observation, and has that one's rounding then.
        limits[rows] = np.maximum(limits[rows], column.tolerance * (is_rounding & (column.largest > 0)))
    drifts, followed, jumps = np.zeros_like(limits), *np.zeros((2, *old_ends.shape), bool)
    for row, is_start in enumerate(starts):
        if is_start:
            drift, is_near = np.zeros_like(limits[row]), np.ones_like(followed[row])
        if (parted := old_ends[row] != new_ends[row]).any():
            is_near &= parted  # sub-envs may share a random generator, so from here on any may differ
        limits[row], drifts[row] = np.maximum(limits[row], _GROWTH * drift), np.maximum(drift, rounding[row])
        followed[row], jumps[row] = is_near, is_near & (beyond[row] > limits[row])
        drift = np.maximum(drifts[row], beyond[row])
        is_near &= ~jumps[row] & (drift < 1 / _GROWTH)
        drift[old_ends[row]] = 0
    found = _significant(drifts[jumps], drifts[followed])
    row, sub_env = map(int, np.argwhere(jumps)[found.min()]) if len(found) else (0, 0)
    return Followed(Jump(row, sub_env, limits[row, sub_env]) if len(found) else None, followed.sum(1))
