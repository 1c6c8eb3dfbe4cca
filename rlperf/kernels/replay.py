"""A replay buffer."""

import threading
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf._checks import whole_number
from rlperf._text import bytes_text
from rlperf.serialization.conversion import as_array
from rlperf.serialization.dtypes import is_bfloat16

MAX_ROWS = 2**31 - 1

_MAPPINGS = (dict, Mapping)  # dict first: the test for the abstract class is slow
_FLOAT16_MAX = 65504.0

_Writes = list[tuple[np.ndarray, Any]]


class ReplayBuffer:
    """A ring of `capacity` rows, sampled uniformly. The first add fixes its fields, shapes and dtypes.

    Args:
        capacity: the most rows that it holds; beyond that, the oldest make way.
        seed: of the samples.
        dtypes: the dtype of some or all fields, in place of those in the first add.

    Threads may share one. Rows live in host memory, which Apple's GPU shares: a write touches only its
    own rows, where an MLX update could copy the whole ring. float64 is stored as float32.
    """

    def __init__(
        self, capacity: int, seed: int | None = 0, *, dtypes: Mapping[str, Any] | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity, 1, MAX_ROWS)
        self._rng = np.random.default_rng(seed)
        self._columns: dict[str, np.ndarray] = {}
        self._layout: list[tuple[str, np.ndarray, tuple[int, ...], np.dtype]] = []
        self._added, self._lock = 0, threading.Lock()
        self._dtypes = {name: _declared(name, dtype) for name, dtype in (dtypes or {}).items()}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update({"_dtypes": {}, **saved}, _lock=threading.Lock())

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns.values())

    def clear(self) -> None:
        """Forget the rows; keep the layout and the memory."""
        with self._lock:
            self._added = 0

    def add(self, rows: Mapping[str, Any], mask: Any = None) -> None:
        """Append a batch: a dict of arrays, rows first. With a `mask`, only the rows where it is true."""
        with self._lock:
            self._write(self._checked(rows, True, mask))

    def _write(self, checked: _Writes) -> None:
        count = len(checked[0][1])
        kept = min(count, self.capacity)
        start = (self._added + count - kept) % self.capacity
        before_wrap = min(kept, self.capacity - start)
        for column, array in checked:
            if before_wrap == count:
                column[start : start + count] = array
            else:
                column[start : start + before_wrap] = array[count - kept :][:before_wrap]
                column[: kept - before_wrap] = array[count - kept + before_wrap :]
        self._added += count

    def add_one(self, row: Mapping[str, Any]) -> None:
        """Append one row: a dict of arrays or numbers, with no batch axis."""
        with self._lock:
            position = self._added % self.capacity
            for column, array in self._checked(row, False):
                column[position] = array
            self._added += 1

    def sample(self, batch_size: int) -> dict[str, mx.array]:
        """Rows drawn with replacement. They are copies, which later adds do not change."""
        if type(batch_size) is not int or not 0 < batch_size <= MAX_ROWS:
            batch_size = whole_number("batch_size", batch_size, 1, MAX_ROWS)
        with self._lock:
            if not self._added:
                raise ValueError("cannot sample from an empty buffer")
            # Several times cheaper than `integers`, and with 53 bits no less uniform.
            picks = (self._rng.random(batch_size) * min(self._added, self.capacity)).astype(np.intp)
            return {name: _to_mlx(column.take(picks, 0)) for name, column in self._columns.items()}

    def _checked(self, fields: Mapping[str, Any], batched: bool, mask: Any = None) -> _Writes:
        """Each column with its new rows. Nothing is written until all have passed."""
        if not self._layout:
            self._lay_out(fields, batched)
            try:
                return self._checked(fields, batched, mask)
            except ValueError:  # a refused first add fixes no layout
                self._columns, self._layout = {}, []
                raise
        if not isinstance(fields, _MAPPINGS) or len(fields) != len(self._layout):
            raise self._other_fields(fields)
        checked: _Writes = []
        leading: Any = None if batched else ()
        for name, column, shape, dtype in self._layout:
            array: Any = fields.get(name)
            if type(array) is not np.ndarray and type(array) is not dtype.type:
                plain = isinstance(array, float) and not (batched or shape) and dtype.kind == "f"
                if plain and abs(array) <= _FLOAT16_MAX:  # as a reward is: no need to make an array of it
                    checked.append((column, array))
                    continue
                if name not in fields:
                    raise self._other_fields(fields)
                array = _to_numpy(name, array)
            if leading is None:
                leading = array.shape[:1] or (1,)
            if array.shape != leading + shape:
                raise ValueError(f"field {name!r} must have shape {leading + shape}, not {array.shape}")
            checked.append((column, array if array.dtype is dtype else _cast(name, array, dtype)))
        return checked if mask is None else _masked(checked, _to_numpy("mask", mask))

    def _other_fields(self, fields: Any) -> ValueError:
        return ValueError(f"expected a dict with the fields {list(self._columns)}, got {_names(fields)}")

    def _lay_out(self, fields: Mapping[str, Any], batched: bool) -> None:
        import psutil

        if not isinstance(fields, Mapping) or not fields:
            raise ValueError(f"expected a dict of arrays, got {_names(fields)}")
        arrays = {name: _to_numpy(name, value) for name, value in fields.items()}
        if unknown := self._dtypes.keys() - arrays.keys():
            raise ValueError(f"dtypes names {sorted(unknown)}, but the fields are {list(arrays)}")
        dtypes = {name: self._dtypes.get(name, array.dtype) for name, array in arrays.items()}
        layout = {
            name: (arrays[name].shape[batched:], np.dtype(np.float32) if dtype == np.float64 else dtype)
            for name, dtype in dtypes.items()
        }
        counts = {name: array.shape[:1] for name, array in arrays.items()}
        if batched and (() in counts.values() or len(set(counts.values())) > 1):
            raise ValueError(
                f"add needs as many rows in each field, not {counts}; add_one takes a single row"
            )
        size = self.capacity * sum(np.dtype((dtype, shape)).itemsize for shape, dtype in layout.values())
        if size > psutil.virtual_memory().total:
            raise MemoryError(
                f"{self.capacity:,} such rows need {bytes_text(size)}, more than this machine has"
            )
        self._columns = {
            name: np.empty((self.capacity, *shape), dtype) for name, (shape, dtype) in layout.items()
        }
        self._layout = [(name, rows, rows.shape[1:], rows.dtype) for name, rows in self._columns.items()]


def _masked(checked: _Writes, mask: np.ndarray) -> _Writes:
    shape = checked[0][1].shape[:1]
    if mask.shape != shape or mask.dtype != bool:
        raise ValueError(f"mask must be bools of shape {shape}, not {mask.dtype} of {mask.shape}")
    return [(column, array[mask]) for column, array in checked]


def _declared(name: str, dtype: Any) -> np.dtype:
    try:
        return as_array(mx.array([0], dtype) if isinstance(dtype, mx.Dtype) else np.zeros(1, dtype)).dtype
    except (TypeError, ValueError):
        raise ValueError(f"field {name!r} needs a dtype of numbers, not {dtype!r}") from None


def _names(fields: Any) -> Any:
    return list(fields) if isinstance(fields, Mapping) else type(fields).__name__


def _to_numpy(name: str, value: Any) -> np.ndarray:
    try:
        return as_array(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"field {name!r} is not an array of numbers: {error}") from None


def _to_mlx(rows: np.ndarray) -> mx.array:
    # MLX reads a memoryview fastest, but bfloat16 (kind "V") has none.
    return mx.array(rows if rows.dtype.kind == "V" else rows.data)


@np.errstate(all="ignore", over="raise")
def _astype(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return array.astype(dtype, copy=False)


def _cast(name: str, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Floats may round, but not to infinity; an integer or a bool must keep its value."""
    if array.dtype.kind in "biuf" or array.dtype == dtype or is_bfloat16(array.dtype):
        try:
            cast = _astype(array, dtype)
        except FloatingPointError:
            pass
        else:
            if dtype.kind not in "biu" or (cast == array).all():
                return cast
    raise ValueError(
        f"field {name!r} is stored as {dtype}, and these {array.dtype} values do not fit; "
        "the first add sets a field's dtype, unless ReplayBuffer is given `dtypes`"
    )
