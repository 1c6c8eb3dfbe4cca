"""One leaf of a trajectory over time: an array with spare rows, which takes only what it can hold exactly."""

from typing import Any

import numpy as np

from rlperf.serialization.text import as_leaf, is_text

# The types of number that a dtype holds whatever their value, besides its own.
_EXACT: dict[type, tuple[type, ...]] = {np.float64: (float, np.float32), np.bool_: (bool,)}
_SMALL_INTS: dict[type, range] = {np.int64: range(-(2**63), 2**63), np.float64: range(-(2**53), 2**53)}


class Column:
    """Spare rows are all zero. Only they are ever written to, so a full column may be read-only."""

    __slots__ = ("_dtype", "_exact", "name", "rows", "shape")

    def __init__(self, name: str, rows: np.ndarray) -> None:
        self.name, self.rows = name, rows
        self._dtype, self.shape = rows.dtype, rows.shape[1:]
        number = rows.dtype.type
        self._exact = () if self.shape else (number, *_EXACT.get(number, ()))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Column":
        return Column(self.name, self.rows.copy())  # NumPy 2.0's own deep copy of text crashes

    def put(self, index: int, value: Any) -> None:
        kind = type(value)
        if kind is np.ndarray:
            fits = value.dtype == self._dtype and value.shape == self.shape
        else:
            fits = kind in self._exact or (
                kind is int and not self.shape and value in _SMALL_INTS.get(self._dtype.type, ())
            )
        if fits:
            self.rows[index] = value
            return
        array = as_leaf(value, self.name)
        if array.shape != self.shape:
            raise ValueError(f"{self.name} must have shape {self.shape}, as at first, not {array.shape}")
        self.rows[index, ...] = exactly(array, self._dtype, self.name)

    def clear(self, index: int) -> None:
        self.rows[index, ...] = np.zeros((), self._dtype)

    def grow(self, capacity: int) -> None:
        larger = np.zeros((capacity, *self.shape), self._dtype)
        larger[: len(self.rows)] = self.rows
        self.rows = larger

    def copy_of(self, index: int) -> Any:
        row = self.rows[index]
        return row.copy() if self.shape else row


def exactly(array: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    """`array` as `dtype`, or an error if that would change a value."""
    if array.dtype == dtype:
        return array
    if is_text(array) or dtype.kind == "T":
        raise ValueError(f"{name} holds {'numbers, not text' if is_text(array) else 'text, not numbers'}")
    if dtype == np.float64 and array.dtype.kind in "biuf" and array.itemsize <= 4:
        return array.astype(dtype)
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        same = ((cast == array) & (cast.astype(array.dtype) == array)) | ((cast != cast) & (array != array))
    if not same.all():
        raise ValueError(f"{name} is stored as {dtype}, which would change these {array.dtype} values")
    return cast
