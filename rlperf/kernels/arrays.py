"""Crossing between MLX and host memory on the kernels' hot paths."""

from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.arrays.conversion import as_array, fit_for_mlx


def on_cpu() -> bool:
    return mx.default_device().type is mx.cpu


def host_array(value: Any) -> np.ndarray:
    """`value` as NumPy. An MLX array is evaluated and viewed, not copied: do not write to it."""
    if not isinstance(value, mx.array):
        return np.asarray(value)
    if value.dtype == mx.bfloat16:
        value = value.astype(mx.float32)
    # Inside mx.compile this raises an error, where taking the view would abort the process.
    mx.eval(value)
    return np.asarray(value)


def mlx_array(value: Any, dtype: mx.Dtype, name: str) -> mx.array:
    """`name` is the argument's, for an error."""
    if not isinstance(value, mx.array):
        try:
            array = as_array(np.asarray(value))
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} is not an array of numbers: {error}") from None
        if array.dtype.kind == "c":
            raise ValueError(f"{name} must be real, not {array.dtype}")
        return mx.array(fit_for_mlx(array), dtype=dtype)
    if value.dtype == dtype:
        return value
    if value.dtype == mx.complex64:
        raise ValueError(f"{name} must be real, not complex64")
    return value.astype(dtype, stream=mx.cpu if value.dtype == mx.float64 else None)  # a GPU has no float64
