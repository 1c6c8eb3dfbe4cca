"""The dtypes that NumPy, MLX and safetensors share."""

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

BY_CODE: dict[str, np.dtype] = {
    "BOOL": np.dtype(bool),
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": BFLOAT16,
    "C64": np.dtype(np.complex64),
}
BY_NAME = {dtype.name: dtype for dtype in BY_CODE.values()}
NAMES = {dtype: name for name, dtype in BY_NAME.items()}  # `dtype.name` takes microseconds


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def from_buffer(buffer: bytes | bytearray, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if dtype.kind == "b" and buffer.translate(None, b"\0\1"):
        raise ValueError("a bool tensor holds a byte other than 0 and 1")
    return np.frombuffer(buffer, dtype).reshape(shape)
