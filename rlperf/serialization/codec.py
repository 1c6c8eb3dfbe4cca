"""Named tensors to bytes and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlperf.serialization import json_format, safetensors_format
from rlperf.serialization.conversion import as_array, mlx_copy, row_major

_FORMATS = {"safetensors": safetensors_format, "json": json_format}

# All that damaged bytes can provoke in the parsers.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)


class DecodeError(ValueError):
    """The bytes are cut short, damaged, of another format, or from a newer version."""


def decode_error(error: Exception) -> DecodeError:
    if isinstance(error, DecodeError):
        return error
    cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
    return DecodeError(f"cannot decode: {cause[:300]}")


def dump(tensors: dict[str, np.ndarray], format: str, metadata: dict[str, str] | None = None) -> bytes:
    if format not in _FORMATS:
        raise ValueError(f"format must be 'safetensors' or 'json', not {format!r}")
    return _FORMATS[format].dump(tensors, metadata)


def load(data: Any, with_metadata: bool) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    if type(data) is not bytes:
        data = data.encode(errors="replace") if isinstance(data, str) else bytes(memoryview(data))
    reader = safetensors_format if safetensors_format.recognises(data) else json_format
    try:
        return reader.load(data, with_metadata)
    except DAMAGE as error:
        raise decode_error(error) from None


def encode(tensors: Mapping[str, Any], format: str = "safetensors") -> bytes:
    """NumPy or MLX arrays, of any layout, as "safetensors" or "json"."""
    if not isinstance(tensors, (dict, Mapping)):
        raise TypeError(f"expected a dict of arrays, got {type(tensors).__name__}")
    arrays = {}
    for name, value in tensors.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise ValueError(f"a tensor's name must be a string other than '__metadata__', not {name!r}")
        try:
            arrays[name] = row_major(as_array(value))
        except (TypeError, ValueError) as error:
            raise type(error)(f"tensor {name!r}: {error}") from None
    return dump(arrays, format)


def decode(data: bytes | bytearray | memoryview | str, backend: str = "numpy") -> dict[str, Any]:
    """The tensors, sorted by name, as "numpy" or "mlx" arrays. Either format is recognised."""
    if backend not in ("numpy", "mlx"):
        raise ValueError(f"backend must be 'numpy' or 'mlx', not {backend!r}")
    tensors = load(data, with_metadata=False)[0]
    if backend == "numpy":
        return tensors
    if any(size >= 2**31 for array in tensors.values() for size in array.shape):
        raise DecodeError("cannot decode: an axis is too long for MLX")
    return {name: mlx_copy(array) for name, array in tensors.items()}
