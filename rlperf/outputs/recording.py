"""Turning rows into checksums and totals, inside a side."""

import contextlib
import functools
import gc
import itertools
import os
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from typing import Any
from zlib import crc32

from ..timing.reference import reference_now
from . import fields
from .fields import Row
from .plans import Plan
from .stretches import Stretch

_MOST_BYTES = 64 * 2**20  # of the values that are kept


def _described(error: Exception) -> str:
    last = traceback.extract_tb(error.__traceback__)[-1]
    text = traceback.format_exception_only(type(error), error)[-1].strip()
    return f"{text} (at {os.path.basename(last.filename)}:{last.lineno})"


@functools.lru_cache(256)
def _layout(*parts: tuple[str, str, tuple[int, ...]]) -> tuple[bytes, list[tuple[int, bool]]]:
    """Of a row: its own as it is stored; and each field's checksum, with whether that field is stored.

    Most of an env's info is not, since a time there would give each run another fingerprint.
    """
    are_stored = [
        not name.startswith(fields.INFO) or "final_obs" in name or "mask" in name for name, *_ in parts
    ]
    checksums = (crc32(repr(part).encode()) for part in parts)
    return repr([*itertools.compress(parts, are_stored)]).encode(), [*zip(checksums, are_stored, strict=True)]


class Recorder:
    def __init__(
        self,
        rows: Iterator[Row],
        plan: Plan,
        unit: str = "step",
        source: str = "",
        times: Sequence[str] = (),
        stack: contextlib.ExitStack | None = None,
    ) -> None:
        """`times` are the fields whose value has looked like a time. `stack` is closed at the end."""
        self._rows, self._plan, self._stack = self._until_error(rows), plan, stack or contextlib.ExitStack()
        self._about = {"unit": unit, "source": source, "times": times}
        self._error: str | None = None
        self._totals: dict[str, Any] = Stretch()._asdict() | {"checksums": {}}
        self._fingerprint, self._checkpoints = 0, dict[int, int]()
        self._objects: dict[str, None] = {}
        self._rewards: set[bytes] = set()  # up to two
        self._file = None
        if plan.keeps_from is not None:
            self._file = self._stack.enter_context(tempfile.NamedTemporaryFile(delete=False))  # noqa: SIM115

    def _until_error(self, rows: Iterator[Row]) -> Iterator[Row]:
        """An exception is an output too, unless nothing came before it."""
        row = None
        try:
            for row in rows:
                yield row
        except Exception as error:
            self._error = _described(error)
            if row:
                episode, step = (row.episode + 1, 0) if row.is_last else (row.episode, row.step + 1)
                yield Row(episode, step, {fields.ERROR: fields.text(type(error).__name__)}, row.sub_envs)

    def _add_checksums(self, row: Row, number: int) -> None:
        layout, parts = _layout(*[(name, field[0], field[1]) for name, field in row.fields.items()])
        checksums, fingerprint = self._totals["checksums"], crc32(layout, self._fingerprint)
        for (name, (dtype, _, data)), (start, is_stored) in zip(row.fields.items(), parts, strict=True):
            checksums[name] = crc32(data, checksums.get(name, 0) + start + number)
            if is_stored:
                fingerprint = crc32(data, fingerprint)
            if dtype == fields.OTHER:
                self._objects[name] = None
        self._fingerprint = fingerprint

    def _add(self, row: Row) -> None:
        totals, had_episode = self._totals, self._totals["episodes"] >= row.sub_envs
        number = totals["rows"] = totals["rows"] + 1
        totals["seed"], totals["sub_envs"] = row.episode, row.sub_envs
        totals["steps"] += row.sub_envs if row.step else 0
        totals["episodes"] += row.ended
        totals["cut"] += row.ended * row.is_cut
        totals["seconds"] += row.seconds
        if not row.fields:
            return
        self._add_checksums(row, number)
        if row.ended:
            flags = fields.data_of("terminated", row.fields)
            totals["terminated"] += min(len(flags) - flags.count(0), row.ended)
        if row.step and len(self._rewards) < 2 and (reward := fields.data_of("reward", row.fields)):
            self._rewards.add(reward)
        # A checkpoint's place depends on the rows alone, and not on the clock.
        if not number & (number - 1) or had_episode != (totals["episodes"] >= row.sub_envs):
            self._checkpoints[number] = self._fingerprint
        if self._file and row.episode >= (self._plan.keeps_from or 0) and not totals["is_over"]:
            fields.write(self._file, row)
            totals["is_over"] = self._file.tell() > _MOST_BYTES

    def advance(self, count: int, collects: bool = False) -> Stretch:
        totals, end = self._totals, self._totals["rows"] + count
        start, before = time.monotonic(), totals["seconds"]
        for row in itertools.islice(self._rows, count):
            self._add(row)
            if totals["rows"] <= 2:
                start, before = time.monotonic(), totals["seconds"]
        totals["spent"] += max(time.monotonic() - start, totals["seconds"] - before)
        if totals["rows"] < end or self._error:
            totals["is_over"], self._checkpoints[totals["rows"]] = True, self._fingerprint
        totals["reference"] = 0 if self._plan.has_output else reference_now()
        if collects:
            gc.collect()
        return Stretch(**totals)._replace(checksums=dict(totals["checksums"]))

    def close(self) -> dict[str, Any]:
        """The fields of a `Recording`, but for its stretches."""
        try:
            self._stack.close()
        except Exception as error:
            self._error = self._error or _described(error)
        return self._about | {
            "checkpoints": [*self._checkpoints.items()],
            "objects": [*self._objects],
            "reward_varied": len(self._rewards) > 1,
            "error": self._error,
            "path": self._file and self._file.name,
        }
