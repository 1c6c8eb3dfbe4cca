"""Text as an array of strings, and that array as two tensors."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from rlperf.arrays.conversion import as_array
from rlperf.serialization.formats import Tensors

TEXT = np.dtypes.StringDType()
# No key gives a name that ends so, since a key's own "%" is escaped.
_BYTES = "%utf8"
_content = str.__str__  # for an enum of strings, str() would give the member's name


def is_text(array: np.ndarray) -> bool:
    return array.dtype.kind == "T"


def is_packed_text(name: str) -> bool:
    return name.endswith(_BYTES)


def _as_text(value: Any) -> np.ndarray | None:
    if type(value) is not np.ndarray and not isinstance(value, (str, list, tuple)):
        return None
    if isinstance(value, str):
        return np.array(_content(value), TEXT)
    items = np.array(value, object)  # NumPy's fixed-width strings would drop a trailing NUL
    if not all(isinstance(item, str) for item in items.flat):
        return None
    return np.array(list(map(_content, items.flat)), TEXT).reshape(items.shape)


def as_leaf(value: Any, name: str) -> np.ndarray:
    """As `as_array`, but text is taken too, and an error begins with `name`."""
    try:
        try:
            return as_array(value)
        except TypeError:
            if (text := _as_text(value)) is None:
                raise
            return text
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"{name}: {error}") from None


def pack(leaves: Tensors) -> Tensors:
    """Text becomes each string's length in bytes, in its shape, and beside that all of its UTF-8."""
    tensors = dict(leaves)
    for name, array in leaves.items():
        if is_text(array):
            strings = [string.encode() for string in array.reshape(-1).tolist()]
            tensors[name] = np.array(list(map(len, strings)), np.uint64).reshape(array.shape)
            tensors[name + _BYTES] = np.frombuffer(b"".join(strings), np.uint8)
    return tensors


def unpack(tensors: Tensors) -> Tensors:
    leaves = dict(tensors)
    for name in tensors:
        if is_packed_text(name):
            data, name = leaves.pop(name).tobytes(), name.removesuffix(_BYTES)
            offsets = [0, *accumulate(tensors[name].reshape(-1).tolist())]
            if tensors[name].dtype != np.uint64 or offsets[-1] != len(data):
                raise ValueError(f"the lengths in {name!r} do not fit its text")
            strings = [data[start:end].decode() for start, end in pairwise(offsets)]
            leaves[name] = np.array(strings, TEXT).reshape(tensors[name].shape)
    return leaves
