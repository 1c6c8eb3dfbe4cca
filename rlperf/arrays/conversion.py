"""NumPy to MLX and back. The one rule: no value changes unless the caller passes `float_dtype`."""

import sys
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlperf.arrays.dtypes import ALL_NAMES, BY_NAME, NAMES, is_bfloat16, is_float

_LISTS = (list, tuple, deque)


def _is_mlx(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("mlx.core"), "array", ()))


def _view(array: Any) -> np.ndarray:
    mx = sys.modules["mlx.core"]
    mx.eval(array)  # inside mx.compile this raises an error, where taking the view would abort
    view = (
        np.asarray(array.view(mx.uint16)).view(BY_NAME["bfloat16"])
        if array.dtype == mx.bfloat16
        else np.asarray(array)
    )
    view.flags.writeable = False  # or writing to it would change the MLX array
    return view


def _entry(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass its data and mask apart")
    return _from_list(value) if isinstance(value, _LISTS) else _view(value) if _is_mlx(value) else value


def _from_list(items: Any) -> np.ndarray:
    entries = [item if type(item) in (float, int, bool) else _entry(item) for item in items]
    try:
        array = np.asarray(entries)
    except ValueError:
        raise ValueError("the list's entries differ in shape, so it is not one array") from None
    if array.dtype.kind == "f" and (np.abs(array) >= np.float64(2**53)).any():
        # As Python's numbers, since NumPy's would be rounded for the comparison too.
        exact = np.array([np.asarray(entry).tolist() for entry in entries], object)
        if ((exact != array.astype(object)) & (array == array)).any():
            raise ValueError("no dtype holds all of the list's numbers exactly")
    return array


def as_array(value: Any) -> np.ndarray:
    """One array, number or list of them as NumPy, in a dtype that every codec knows."""
    if type(value) is not np.ndarray:
        if isinstance(value, Mapping):  # NumPy would take some for a list of their keys
            raise TypeError("cannot handle a dict where an array is expected")
        value = np.asarray(_entry(value))
    if value.dtype not in NAMES and not is_bfloat16(value.dtype):
        if value.dtype.newbyteorder() not in NAMES and not is_bfloat16(value.dtype.newbyteorder()):
            raise TypeError(f"cannot handle dtype {value.dtype}; there are {', '.join(ALL_NAMES)}")
        return value.astype(value.dtype.newbyteorder())
    return value


def row_major(array: np.ndarray) -> np.ndarray:
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else array.copy(order="C")


def fit_for_mlx(array: np.ndarray) -> np.ndarray:
    """mx.array refuses negative strides, even on an axis of length 1, which NumPy counts as row-major."""
    return array.copy() if array.ndim and min(array.strides) < 0 else row_major(array)


def mlx_copy(array: np.ndarray) -> Any:
    import mlx.core as mx

    # Never mx.asarray: on Metal it adopts the buffer, and later writes to `array` would show through.
    # mx.array narrows float64 unless told otherwise.
    return mx.array(fit_for_mlx(array), dtype=mx.float64 if array.dtype == np.float64 else None)


def _float_dtype(dtype: Any) -> np.dtype | None:
    if dtype is None:
        return None
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).rpartition(".")[2]
    if name not in ALL_NAMES or not is_float(BY_NAME[name]):
        raise ValueError(f"float_dtype must be float16, bfloat16, float32 or float64, not {dtype!r}")
    return BY_NAME[name]


def _rounded(array: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    return array.astype(dtype, copy=False) if dtype is not None and is_float(array.dtype) else array


def _is_numbers(value: Any) -> bool:
    if type(value) is list:
        return bool(value) and all(map(_is_numbers, value))
    return isinstance(value, (int, float, np.number, np.bool_))


def _rebuilt(like: Any, items: list[Any]) -> Any:
    return (
        type(like)(*items) if hasattr(like, "_fields") else tuple(items) if isinstance(like, tuple) else items
    )


def _stacked(rows: list[Any]) -> Any:
    first = rows[0]
    if isinstance(first, Mapping):
        if not all(isinstance(row, Mapping) and row.keys() == first.keys() for row in rows):
            raise ValueError("cannot stack dicts whose keys differ")
        return {key: _stacked([row[key] for row in rows]) for key in first}
    if isinstance(first, tuple):
        return _rebuilt(first, [_stacked(list(column)) for column in zip(*rows, strict=True)])
    if _is_numbers(rows):
        return as_array(rows)
    arrays = [as_array(row) for row in rows]
    if len(kinds := {f"{array.dtype}{list(array.shape)}" for array in arrays}) > 1:
        raise ValueError(f"cannot stack arrays of different dtypes or shapes: {', '.join(sorted(kinds)[:4])}")
    return np.stack(arrays)


def _convert(value: Any, leaf: Callable[[Any], Any], stack: bool) -> Any:
    if type(value) is np.ndarray or _is_mlx(value):
        return leaf(value)
    if isinstance(value, Mapping):
        return {key: _convert(item, leaf, stack) for key, item in value.items()}
    if stack and isinstance(value, list) and value:
        return _convert(_stacked(value), leaf, stack)
    if isinstance(value, (tuple, list)) and not _is_numbers(value):
        return _rebuilt(value, [_convert(item, leaf, stack) for item in value])
    return value if value is None or isinstance(value, str) else leaf(value)


def to_numpy(value: Any, *, float_dtype: Any = None, stack: bool = False) -> Any:
    """`value` with each array, number and list of numbers as a NumPy array.

    Dicts, tuples and lists of arrays keep their structure; with `stack`, a list becomes one batch.
    An MLX array becomes a read-only view, and bfloat16 becomes `ml_dtypes.bfloat16`.
    """
    dtype = _float_dtype(float_dtype)
    return _convert(value, lambda item: _rounded(as_array(item), dtype), stack)


def to_mlx(value: Any, *, float_dtype: Any = None, stack: bool = False) -> Any:
    """As `to_numpy`, to MLX arrays. One that is MLX already is returned as it is.

    float64, Python's floats included, stays float64, which MLX has on the CPU only.
    For the GPU, pass `float_dtype="float32"`.
    """
    import mlx.core as mx

    dtype = _float_dtype(float_dtype)

    def leaf(item: Any) -> Any:
        if not _is_mlx(item):
            return mlx_copy(_rounded(as_array(item), dtype))
        if dtype is None or not mx.issubdtype(item.dtype, mx.floating):
            return item
        target = getattr(mx, NAMES[dtype])
        return item.astype(target, stream=mx.cpu if mx.float64 in (item.dtype, target) else None)

    return _convert(value, leaf, stack)
