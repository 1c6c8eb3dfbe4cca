"""A replay buffer."""

import threading
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf._checks import whole_number
from rlperf._text import bytes_text
from rlperf.arrays.conversion import as_array
from rlperf.arrays.dtypes import is_bfloat16
from rlperf.kernels.rings import Columns, Ring, make_ring

MAX_ROWS = 2**31 - 1

_Flags = tuple[Any, ...]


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
        self._ring, self._lock = Ring({}, self._rng), threading.Lock()
        self._dtypes = {name: _declared(name, dtype) for name, dtype in (dtypes or {}).items()}

    def __getstate__(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name not in ("_ring", "_lock")}
        return own | {"_columns": self._ring.columns, "_added": int(self._ring.added[0])}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        own = {name: value for name, value in saved.items() if name not in ("_columns", "_added", "_layout")}
        ring = make_ring(saved["_columns"], saved["_rng"], saved["_added"])
        vars(self).update({"_dtypes": {}, **own}, _ring=ring, _lock=threading.Lock())

    def __len__(self) -> int:
        return min(self._ring.added.item(), self.capacity)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._ring.columns.values())

    def clear(self) -> None:
        """Forget the rows; keep the layout and the memory."""
        self._ring.added[0] = 0

    def add(self, rows: Mapping[str, Any], mask: Any = None, *, skip: tuple[Any, ...] = ()) -> None:
        """Append a batch: a dict of arrays, rows first.

        Args:
            rows: the fields.
            mask: only the rows where it is true are added.
            skip: a tuple of flags, such as `(terminated, truncated)`. A row is left out if any is true.
        """
        required = () if mask is None else (mask,)
        if type(skip) is not tuple:
            skip = tuple(skip) if isinstance(skip, list) and all(map(np.ndim, skip)) else (skip,)
        if not self._ring.add(rows, required, skip):
            self._convert_and_add(rows, True, required, skip)

    def add_one(self, row: Mapping[str, Any]) -> None:
        """Append one row: a dict of arrays or numbers, with no batch axis."""
        if not self._ring.add_one(row):
            self._convert_and_add(row, False, (), ())

    def sample(self, batch_size: int) -> dict[str, mx.array]:
        """Rows drawn with replacement. They are copies, which later adds do not change."""
        if type(batch_size) is not int or not 0 < batch_size <= MAX_ROWS:
            batch_size = whole_number("batch_size", batch_size, 1, MAX_ROWS)
        return self._ring.sample(batch_size)

    def _convert_and_add(self, fields: Any, batched: bool, required: _Flags, skipped: _Flags) -> None:
        """Nothing is written until all has passed, and a refused first add fixes no layout."""
        with self._lock:
            columns = self._ring.columns or self._lay_out(fields, batched)
            rows = _masked(_checked(columns, fields, batched), required, skipped)
            if not self._ring.columns:
                self._ring = make_ring(columns, self._rng)
            self._ring.write(rows)

    def _lay_out(self, fields: Mapping[str, Any], batched: bool) -> Columns:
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
        return {name: np.empty((self.capacity, *shape), dtype) for name, (shape, dtype) in layout.items()}


def _checked(columns: Columns, fields: Any, batched: bool) -> Columns:
    """The fields as batches, in their columns' dtypes."""
    if not isinstance(fields, (dict, Mapping)) or fields.keys() != columns.keys():
        raise ValueError(f"expected a dict with the fields {list(columns)}, got {_names(fields)}")
    rows, leading = {}, None if batched else ()
    for name, column in columns.items():
        array = fields[name] if type(fields[name]) is np.ndarray else _to_numpy(name, fields[name])
        leading = (array.shape[:1] or (1,)) if leading is None else leading
        if array.shape != leading + column.shape[1:]:
            raise ValueError(
                f"field {name!r} must have shape {leading + column.shape[1:]}, not {array.shape}"
            )
        array = array if array.dtype == column.dtype else _cast(name, array, column.dtype)
        rows[name] = array if batched else array[None]
    return rows


def _masked(rows: Columns, required: _Flags, skipped: _Flags) -> Columns:
    if not required and not skipped:
        return rows
    kept = np.ones(len(next(iter(rows.values()))), bool)
    for name, given in [("mask", flags) for flags in required] + [("skip", flags) for flags in skipped]:
        flags = _to_numpy(name, given)
        if flags.shape != kept.shape or flags.dtype != bool:
            raise ValueError(
                f"{name} must be bools of shape {kept.shape}, not {flags.dtype} of {flags.shape}"
            )
        kept &= flags if name == "mask" else ~flags
    return {name: array[kept] for name, array in rows.items()}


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
