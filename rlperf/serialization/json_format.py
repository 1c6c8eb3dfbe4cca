"""Named tensors as strict JSON.

Values are numbers, except those that some parser would change: they are strings.
"""

import json
import math
from typing import Any

import numpy as np

from rlperf._files import MAX_DOCUMENT_BYTES, check_header
from rlperf.arrays.dtypes import BY_NAME, NAMES, is_float

_VERSION = 1
_WORDS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf, "-0.0": -0.0}
_KINDS: dict[str, set[type]] = {"b": {bool}, "i": {int, str}, "u": {int, str}}
_EXACT_IN_A_DOUBLE = 2**53


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"uint{8 * array.itemsize}")


def _word_bits(dtype: np.dtype) -> dict[str, int]:
    return dict(zip(_WORDS, _bits(np.array(list(_WORDS.values())).astype(dtype)).tolist(), strict=True))


def _values(array: np.ndarray) -> list[Any]:
    flat = array.reshape(-1)
    flat = flat.view(np.float32) if flat.dtype.kind == "c" else flat
    if not is_float(flat.dtype):
        wide = flat.itemsize == 8
        return (
            [str(n) if abs(n) >= _EXACT_IN_A_DOUBLE else n for n in flat.tolist()] if wide else flat.tolist()
        )
    with np.errstate(invalid="ignore"):
        doubles = flat.astype(np.float64)
        special = np.flatnonzero(~np.isfinite(doubles) | ((doubles == 0) & np.signbit(doubles)))
    values: list[Any] = doubles.tolist()
    if special.size:
        words = {bits: word for word, bits in _word_bits(flat.dtype).items()}
        for index, bits in zip(special.tolist(), _bits(flat)[special].tolist(), strict=True):
            values[index] = words.get(bits) or f"NaN:{bits:#x}"
    return values


def _floats(values: list[Any], dtype: np.dtype, kinds: set[type]) -> np.ndarray:
    words = {index: value for index, value in enumerate(values) if type(value) is str} if str in kinds else {}
    with np.errstate(over="ignore"):
        array = np.array([0 if type(v) is str else v for v in values] if words else values, float).astype(
            dtype
        )
    if not np.isfinite(array).all():
        raise ValueError(f"a number is out of range for {dtype}")
    known = _word_bits(dtype) if words else {}
    for index, word in words.items():
        _bits(array)[index] = int(word[4:], 16) if word.startswith("NaN:") else known[word]
    return array


def _array(entry: dict[str, Any]) -> np.ndarray:
    dtype, shape, values = BY_NAME[entry["dtype"]], entry["shape"], entry["data"]
    if type(values) is not list or type(shape) is not list or any(type(n) is not int or n < 0 for n in shape):
        raise ValueError("a tensor's shape or data is not a list of numbers")
    kinds = set(map(type, values))
    if not kinds <= _KINDS.get(dtype.kind, {int, float, str}):
        raise ValueError(f"a {dtype} tensor holds values of another kind")
    if dtype.kind in "biu":
        return np.array(list(map(int, values)) if str in kinds else values, dtype).reshape(shape)
    return (
        _floats(values, np.dtype(np.float32) if dtype.kind == "c" else dtype, kinds)
        .view(dtype)
        .reshape(shape)
    )


def _check_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"JSON is limited to {MAX_DOCUMENT_BYTES >> 20} MiB; use safetensors")


def dump(tensors: dict[str, np.ndarray], metadata: dict[str, str] | None) -> bytes:
    _check_size(2 * sum(array.size for array in tensors.values()))
    entries = {
        name: {"dtype": NAMES[array.dtype], "shape": array.shape, "data": _values(array)}
        for name, array in tensors.items()
    }
    document = {
        "format": "rlperf.tensors",
        "version": _VERSION,
        "metadata": metadata or {},
        "tensors": entries,
    }
    data = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    _check_size(len(data))
    return data


def load(data: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    _check_size(len(data))
    try:
        document = json.loads(data)
    except ValueError as error:
        raise ValueError(f"neither safetensors nor whole JSON ({error})") from None
    check_header(document, "tensors", _VERSION)
    tensors = {name: _array(entry) for name, entry in sorted(document["tensors"].items())}
    metadata = document.get("metadata")
    entries = metadata.items() if isinstance(metadata, dict) else ()
    return tensors, {key: value for key, value in entries if isinstance(value, str)}
