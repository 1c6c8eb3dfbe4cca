"""Comparing two sides' episodes over their seeds, which still works after chaos has parted the sides."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..timing.statistics import t_quantile
from .columns import as_array
from .fields import ENDED, TEXT, Row

_ERROR_RATE = 0.001  # of each test: on the lengths, on the returns, and on all steps' rewards together
_LEAST_SHIFT = 0.001  # as a share of base's size; rounding can lean one way in every episode
_FEWEST_AT_A_STEP = 10  # episodes; fewer rewards of 0 or 1 could all differ by chance


class _Episodes(NamedTuple):
    """The first of each seed and sub-env."""

    rewards: np.ndarray  # [episode, step]; step 0 is the reset
    is_playing: np.ndarray  # the same shape
    is_whole: np.ndarray


class Spread(NamedTuple):
    summary: str = ""  # of each side's lengths and returns
    has_shifted: bool = False  # one of those, by more than chance allows
    step: str = ""  # the first whose reward has, with both means


def ends(rows: Sequence[Row], sub_envs: int) -> np.ndarray:
    found = np.zeros((len(rows), sub_envs), bool)
    for number, row in enumerate(rows):
        if field := row.fields.get(ENDED):
            flags = as_array([field]).ravel()
            found[number] = flags if len(flags) == sub_envs else flags.any()
    return found


def _reward(row: Row, sub_envs: int) -> np.ndarray:
    """Over all agents and objectives."""
    total = np.zeros(sub_envs)
    for name, field in row.fields.items():
        if (place := re.match(r"reward(?:\[(\d+)\])?", name)) and field.dtype != TEXT and field.data:
            values = as_array([field])[0]
            if place[1] and sub_envs > 1:  # the rewards came as a list, with an entry for each sub-env
                total[int(place[1]) % sub_envs] += values.sum(dtype=float)
            else:
                total += values.reshape(sub_envs if values.shape[:1] == (sub_envs,) else 1, -1).sum(1, float)
    return total


def _episodes(rows: Sequence[Row], sub_envs: int, steps: int) -> _Episodes:
    found = []
    for _, group in itertools.groupby(rows, lambda row: row.episode):
        own = list(group)
        ended = ends(own, sub_envs)
        is_playing = np.cumsum(ended, 0) == ended
        rewards = np.where(is_playing, [_reward(row, sub_envs) for row in own], 0)
        padded = (np.pad(part.T, [(0, 0), (0, steps - len(own))]) for part in (rewards, is_playing))
        found.append((*padded, ended.any(0) | own[-1].is_last))
    return _Episodes(*map(np.concatenate, zip(*found, strict=True)))


def _has_shifted(old: np.ndarray, new: np.ndarray, error_rate: float = _ERROR_RATE) -> bool:
    """A paired t-test."""
    shifts = new - old
    if len(shifts) < 2 or not abs(shifts.mean()) > _LEAST_SHIFT * abs(old).mean():
        return False
    margin = t_quantile(len(shifts) - 1, error_rate) * shifts.std(ddof=1) / len(shifts) ** 0.5
    return bool(abs(shifts.mean()) > margin)


def _shifted_step(old: _Episodes, new: _Episodes) -> str:
    both = old.is_playing & new.is_playing
    steps = np.flatnonzero(both.sum(0) >= _FEWEST_AT_A_STEP)
    for step in steps:
        first, second = (side.rewards[both[:, step], step] for side in (old, new))
        if _has_shifted(first, second, _ERROR_RATE / len(steps)):
            return (
                f"at step {step:,}, the reward averages {first.mean():.6g} at base and {second.mean():.6g} "
                f"at head, over {len(first):,} episodes"
            )
    return ""


def compare(old_rows: Sequence[Row], new_rows: Sequence[Row], sub_envs: int) -> Spread:
    steps = 1 + max(row.step for row in (*old_rows, *new_rows))
    sides = [_episodes(rows, sub_envs, steps) for rows in (old_rows, new_rows)]
    count = min(len(side.is_whole) for side in sides)
    old, new = (_Episodes(*(part[:count] for part in side)) for side in sides)
    whole = np.flatnonzero(old.is_whole & new.is_whole)
    chosen = whole if len(whole) else np.arange(count)
    lengths = [side.is_playing[chosen].sum(1) - 1 for side in (old, new)]
    returns = [side.rewards[chosen].sum(1) for side in (old, new)]
    means = [
        f"{length.mean():,.4g} steps and a return of {total.mean():,.6g}"
        for length, total in zip(lengths, returns, strict=True)
    ]
    lead = {0: "so far, an episode has", 1: "an episode has"}.get(
        len(whole), f"{len(whole):,} episodes average"
    )
    return Spread(
        f"{lead} {means[0]} at base, and {means[1]} at head",
        bool(len(whole)) and (_has_shifted(*lengths) or _has_shifted(*returns)),
        _shifted_step(old, new),
    )
