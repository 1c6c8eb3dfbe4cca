"""The verdict on two sides' recordings. It needs NumPy, so it runs in a process of its own."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from . import drift, fields, spread
from .columns import Column, differing
from .fields import ENDED, Row
from .verdicts import CLOSE, DIFFERS, IDENTICAL, UNREPEATABLE, Output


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


@np.errstate(all="ignore")
def _compare(old: Sequence[Row], new: Sequence[Row], unit: str, *, is_one_side: bool = False) -> Output:
    by_place = {row[:2]: row for row in new}
    pairs = [(row, by_place[row[:2]]) for row in old if row[:2] in by_place]
    sub_envs = old[0].sub_envs if old[0].sub_envs == new[0].sub_envs else 1
    columns = list(differing(pairs, sub_envs, unit == "call"))
    if unit == "call":  # its fields have no order in time, so the one that differs most is named
        columns.sort(key=lambda column: -column.largest.max())
    olds, news = zip(*pairs, strict=True)
    starts = [not row.step for row in olds]
    jump, compared = drift.follow(columns, starts, *(spread.ends(rows, sub_envs) for rows in (olds, news)))
    count = int(compared[np.logical_not(starts)].sum()) if unit == "step" else len(pairs)
    if not columns:
        return Output(IDENTICAL, count, unit)
    episodes = spread.compare(old, new, sub_envs) if unit == "step" else spread.Spread()
    first = jump or _first_difference(columns)
    wording = "{} is {} in one run and {} in the next" if is_one_side else "{} is {} at base and {} at head"
    note = wording.format(*_difference(columns, first, is_real=bool(jump)))
    note = note if unit == "call" else _place(olds[first.row]) + note
    has_shifted = episodes.step or episodes.has_shifted
    if has_shifted and not jump:
        note += f", which may be rounding, but {episodes.step or 'the episodes differ beyond their spread'}"
    note += f"; {episodes.summary}" if episodes.summary and not is_one_side else ""
    if jump or has_shifted:
        return Output(DIFFERS, sub_envs * starts.count(False) or len(pairs), unit, note)
    return Output(CLOSE, count, unit, note)


def _without(rows: Iterable[Row], names: Collection[str]) -> list[Row]:
    return [
        row._replace(fields={n: field for n, field in row.fields.items() if n not in names}) for row in rows
    ]


def verdict(base: list[str], head: list[str], unit: str, left_out: list[str]) -> Output:
    """Each side has the path of a recording, and of a second one if it may disagree with itself."""
    sides = [[_without(fields.read(path), set(left_out)) for path in paths] for paths in (base, head)]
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
