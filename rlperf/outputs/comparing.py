"""The verdict on two sides' recordings. It needs NumPy, so it runs in a process of its own."""

import itertools
import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from rlperf.outputs import drift, fields
from rlperf.outputs.columns import Column, as_array, differing
from rlperf.outputs.fields import ENDED, TEXT, Row
from rlperf.outputs.verdicts import CLOSE, DIFFERS, IDENTICAL, UNREPEATABLE, Output
from rlperf.timing.statistics import t_quantile

_ERROR_RATE = 0.001  # of the test on the episodes' lengths, and of that on their returns
_LEAST_SHIFT = 0.001  # of a mean length or return; rounding can lean one way in every episode


class _Episodes(NamedTuple):
    """The first of each seed and sub-env."""

    lengths: np.ndarray
    returns: np.ndarray
    is_whole: np.ndarray


def _ends(rows: Sequence[Row], sub_envs: int) -> np.ndarray:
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


def _episodes(rows: Sequence[Row], sub_envs: int) -> _Episodes:
    found = []
    for _, group in itertools.groupby(rows, lambda row: row.episode):
        own = list(group)
        ends = _ends(own, sub_envs)
        is_playing = np.cumsum(ends, 0) == ends
        rewards = np.array([_reward(row, sub_envs) for row in own])
        found.append((is_playing.sum(0) - 1, (rewards * is_playing).sum(0), ends.any(0) | own[-1].is_last))
    return _Episodes(*map(np.concatenate, zip(*found, strict=True)))


def _has_shifted(old: np.ndarray, new: np.ndarray) -> bool:
    shifts = new - old
    if len(shifts) < 2:
        return False
    margin = t_quantile(len(shifts) - 1, _ERROR_RATE) * shifts.std(ddof=1) / math.sqrt(len(shifts))
    return bool(abs(shifts.mean()) > max(margin, _LEAST_SHIFT * abs(old).mean()))


def _about_episodes(old_rows: Sequence[Row], new_rows: Sequence[Row], sub_envs: int) -> tuple[bool, str]:
    """Whether the lengths or the returns differ beyond their spread over seeds, and both sides' means."""
    old, new = _episodes(old_rows, sub_envs), _episodes(new_rows, sub_envs)
    count = min(len(old.lengths), len(new.lengths))
    whole = np.flatnonzero(old.is_whole[:count] & new.is_whole[:count])
    chosen = whole if len(whole) else np.arange(count)
    lengths, returns = ((old[part][chosen], new[part][chosen]) for part in (0, 1))
    means = [
        f"{length.mean():,.6g} steps and returns {total.mean():,.6g}"
        for length, total in zip(lengths, returns, strict=True)
    ]
    basis = f"means of {len(whole):,}" if len(whole) > 1 else "one episode" if len(whole) else "cut short"
    text = f"an episode lasts {means[0]} at base, and lasts {means[1]} at head ({basis})"
    return bool(len(whole)) and (_has_shifted(*lengths) or _has_shifted(*returns)), text


def _difference(columns: Sequence[Column], jump: drift.Jump, *, is_real: bool) -> tuple[str, str, str]:
    """`is_real`: pass over the fields whose difference is one of rounding."""
    found = (
        column.difference(jump.row, jump.sub_env, max(jump.limit, column.tolerance * is_real))
        for column in sorted(columns, key=lambda column: (column.name != fields.ERROR, column.name == ENDED))
        if jump.row in column.rows
    )
    return next(filter(None, found))


def _place(row: Row) -> str:
    return f"at {f'step {row.step:,}' if row.step else 'the reset'} of seed {row.episode * row.sub_envs}, "


def _first_difference(columns: Sequence[Column]) -> drift.Jump:
    places = (
        (column.rows[row], sub_env) for column in columns for row, sub_env in np.argwhere(column.largest)[:1]
    )
    return drift.Jump(*min(places), 0)


def _compare(old: Sequence[Row], new: Sequence[Row], unit: str, *, is_one_side: bool = False) -> Output:
    by_place = {row[:2]: row for row in new}
    pairs = [(row, by_place[row[:2]]) for row in old if row[:2] in by_place]
    sub_envs = old[0].sub_envs if old[0].sub_envs == new[0].sub_envs else 1
    columns = list(differing(pairs, sub_envs, unit == "call"))
    olds, news = zip(*pairs, strict=True)
    starts = [not row.step for row in olds]
    with np.errstate(all="ignore"):
        jump, compared = drift.follow(columns, starts, _ends(olds, sub_envs), _ends(news, sub_envs))
        has_shifted, episodes = (
            _about_episodes(old, new, sub_envs) if columns and unit == "step" else (False, "")
        )
    count = int(compared[np.logical_not(starts)].sum()) if unit == "step" else len(pairs)
    if not columns:
        return Output(IDENTICAL, count, unit)
    first = jump or _first_difference(columns)
    wording = "{} is {} in one run and {} in the next" if is_one_side else "{} is {} at base and {} at head"
    note = wording.format(*_difference(columns, first, is_real=bool(jump)))
    note = note if unit == "call" else _place(olds[first.row]) + note
    if has_shifted and not jump:
        note += ", which may be rounding, but the episodes differ by more than chance allows"
    note += f"; {episodes}" if episodes and not is_one_side else ""
    return Output(DIFFERS if jump or has_shifted else CLOSE, count, unit, note)


def _without(rows: Sequence[Row], names: Collection[str]) -> list[Row]:
    return [
        row._replace(fields={n: field for n, field in row.fields.items() if n not in names}) for row in rows
    ]


def verdict(base: list[str], head: list[str], unit: str, times: list[str]) -> Output:
    """Each side has the path of a recording, and of a second one if it may disagree with itself.

    A field in `times` is left out if it does: it looks like a time, and is no result then.
    """
    sides = [[list(fields.read(path)) for path in paths] for paths in (base, head)]
    varying = {
        name
        for runs in sides
        for name in times
        if runs[0][0].fields.get(name) != runs[-1][0].fields.get(name)
    }
    sides = [[_without(rows, varying) for rows in runs] for runs in sides]
    if not any(runs[0][0].fields for runs in sides) and varying:
        return Output()
    found = _compare(sides[0][0], sides[1][0], unit)
    own = {
        name: _compare(runs[0], runs[1], unit, is_one_side=True)
        for name, runs in zip(("base", "head"), sides, strict=True)
        if runs[1:]
    }
    unsteady = {name: one for name, one in own.items() if one.verdict != IDENTICAL}
    # Where a side only rounds differently from run to run, as on a GPU, a real change still shows.
    if not unsteady or (found.verdict == DIFFERS and {one.verdict for one in unsteady.values()} == {CLOSE}):
        return found
    who = "each side" if len(unsteady) > 1 else next(iter(unsteady))
    last = [*unsteady.values()][-1]
    how = "rounds differently from run to run" if last.verdict == CLOSE else "disagrees with itself"
    return Output(UNREPEATABLE, last.count, unit, f"{who} {how}: {last.note}", list(unsteady))
