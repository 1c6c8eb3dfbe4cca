"""The dtypes that NumPy, MLX and safetensors share."""

from typing import Any

import numpy as np

Schema = tuple[tuple[str, np.dtype, tuple[int, ...]], ...]  # names, in order, with dtypes and shapes


class _Table(dict[Any, Any]):
    """Gains bfloat16 when that is first looked up: importing ml_dtypes 0.7 takes most of a second."""

    def __missing__(self, key: Any) -> Any:
        if str(key) in ("BF16", "bfloat16"):
            import ml_dtypes

            BY_CODE["BF16"] = BY_NAME["bfloat16"] = dtype = np.dtype(ml_dtypes.bfloat16)
            NAMES[dtype], CODES[dtype] = "bfloat16", "BF16"
        if key not in self:
            raise KeyError(key)
        return self[key]


BY_CODE: dict[str, np.dtype] = _Table(
    {
        "BOOL": np.dtype(bool),
        **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
        **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
        **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
        "C64": np.dtype(np.complex64),
    }
)
BY_NAME: dict[str, np.dtype] = _Table({dtype.name: dtype for dtype in BY_CODE.values()})
# `dtype.name` takes microseconds.
NAMES: dict[np.dtype, str] = _Table({dtype: name for name, dtype in BY_NAME.items()})
CODES: dict[np.dtype, str] = _Table({dtype: code for code, dtype in BY_CODE.items()})
ALL_NAMES = (*BY_NAME, "bfloat16")


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16" and dtype == BY_NAME["bfloat16"]


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def schema_of(tensors: dict[str, np.ndarray]) -> Schema:
    """A stream of messages has few of these, so what follows from one alone is cached."""
    return tuple([(name, array.dtype, array.shape) for name, array in sorted(tensors.items())])


def raw_bytes(array: np.ndarray) -> Any:
    """A row-major array as a buffer. bfloat16 has no buffer of its own."""
    return array.view(np.uint16) if array.dtype.kind == "V" else array


def from_buffer(buffer: bytes | bytearray | memoryview, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if dtype.kind == "b" and bytes(buffer).translate(None, b"\0\1"):
        raise ValueError("a bool tensor holds a byte other than 0 and 1")
    return np.frombuffer(buffer, dtype).reshape(shape)
