"""Where a replay buffer's rows lie: a column for each field, written and sampled natively or by NumPy."""

import threading
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.arrays.conversion import row_major
from rlperf.kernels.forms import has_entry_points
from rlperf.kernels.fused import host

Columns = dict[str, np.ndarray]


class Ring:
    """`add` and `add_one` take what needs no checking in Python, which here is nothing, and say so."""

    def __init__(self, columns: Columns, rng: np.random.Generator, added: int = 0) -> None:
        self.columns, self._rng, self._lock = columns, rng, threading.Lock()
        self.added = np.array([added], np.int64)

    def add(self, rows: Any, required: tuple[Any, ...], skipped: tuple[Any, ...]) -> bool:
        return False

    def add_one(self, row: Any) -> bool:
        return False

    def write(self, rows: Columns) -> None:
        """Rows that have the columns' dtypes and shapes."""
        with self._lock:
            for name, column in self.columns.items():
                count, capacity = len(rows[name]), len(column)
                kept = rows[name][max(count - capacity, 0) :]
                start = (int(self.added[0]) + count - len(kept)) % capacity
                before_wrap = min(len(kept), capacity - start)
                column[start : start + before_wrap] = kept[:before_wrap]
                column[: len(kept) - before_wrap] = kept[before_wrap:]
            self.added += count

    def sample(self, count: int) -> dict[str, mx.array]:
        with self._lock:
            if not (added := int(self.added[0])):
                raise ValueError("cannot sample from an empty buffer")
            held = min(added, len(next(iter(self.columns.values()))))
            # Several times cheaper than `integers`, and with 53 bits no less uniform.
            picks = (self._rng.random(count) * held).astype(np.intp)
            return {name: mx.array(column.take(picks, 0)) for name, column in self.columns.items()}


class NativeRing(Ring):
    """It draws the same samples."""

    def __init__(self, columns: Columns, rng: np.random.Generator, added: int) -> None:
        super().__init__(columns, rng, added)
        source = rng.bit_generator
        arguments = tuple(columns), tuple(columns.values()), self.added, source, source.capsule, mx.array
        vars(self).update(
            zip(("add", "add_one", "sample"), host.entry_points().bind_ring(*arguments), strict=True)
        )

    def write(self, rows: Columns) -> None:
        if not self.add({name: row_major(array) for name, array in rows.items()}, (), ()):
            raise ValueError("the rows changed while they were being added")


def make_ring(columns: Columns, rng: np.random.Generator, added: int = 0) -> Ring:
    # bfloat16, whose kind is "V", has no format in Python's buffers.
    is_plain = columns and all(column.size and column.dtype.kind != "V" for column in columns.values())
    return (NativeRing if is_plain and has_entry_points() else Ring)(columns, rng, added)
