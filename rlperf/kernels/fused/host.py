"""The CPU launcher. Every call goes through one compiled library, which checks the arguments."""

import ctypes
import functools
import math
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.kernels.fused import build
from rlperf.kernels.fused.generating import parameters, translation_unit
from rlperf.kernels.fused.kernel import Kernel, source

ENTRY_SOURCES = ("python.h", "signature.h", "arrays.h", "calls.h", "ring.h")
# Python's own functions are found in the running interpreter.
ENTRY_FLAGS = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []

_pool = ctypes.c_void_p()  # the worker threads, which the first library starts when it needs them
_pool_lock = threading.Lock()


@functools.cache
def entry_points() -> ctypes.CDLL:
    loaded = build.load("entry", "\n".join(map(source, ENTRY_SOURCES)), ENTRY_FLAGS, ctypes.PyDLL)
    loaded.bind_kernel.argtypes = [ctypes.c_void_p, *[ctypes.py_object] * 6]
    loaded.bind_ring.argtypes = [ctypes.py_object] * 6
    loaded.bind_kernel.restype = loaded.bind_ring.restype = ctypes.py_object
    # The library knows how NumPy 2 lays out an array. Any other goes through the buffer protocol.
    known_array = np.ndarray if np.__version__.startswith("2.") else None
    buffer_types = mx.array, np.ndarray, *(np.dtype(code).type for code in "f?dliBbhHILqQeF")
    loaded.describe_python.argtypes = [ctypes.c_long, ctypes.py_object, ctypes.py_object]
    loaded.describe_python(object.__basicsize__, known_array, buffer_types)
    return loaded


@functools.cache
def library(kernel: Kernel) -> ctypes.CDLL:
    entry_points()
    loaded = build.load(kernel.name, translation_unit(kernel))
    loaded.share_pool.restype = ctypes.c_void_p
    with _pool_lock:
        _pool.value = loaded.share_pool(_pool)
    return loaded


@functools.cache
def address(kernel: Kernel, symbol: str) -> int:
    return ctypes.addressof(ctypes.c_char.in_dll(library(kernel), symbol))


def aligned_zeros(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
    """On a cache line's edge, so that no vector load or store straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


@functools.cache
def _places(kernel: Kernel, fixed: tuple[str, ...], takes: tuple[str, ...], returns: tuple[str, ...]) -> Any:
    names, given = list(parameters(kernel)), {*fixed, *takes, *returns}
    axes = {axis for array in kernel.arrays.values() for axis in array.axes}
    if wrong := given.symmetric_difference(names) - axes:
        raise TypeError(f"{kernel.name}: these arguments are missing or unknown: {sorted(wrong)}")
    return [tuple(map(names.index, own)) for own in (fixed, takes, returns)], names


def bind(
    kernel: Kernel,
    fixed: Mapping[str, Any],
    takes: Sequence[str] = (),
    returns: Mapping[str, str | None] | None = None,
    copy: Callable[[Any], Any] = mx.array,
) -> Callable[..., tuple[Any, ...]]:
    """A native function that runs `kernel`. Both it and `bind` raise ValueError for what does not fit.

    Args:
        kernel: what to run.
        fixed: the arguments that are the same in each call. The function keeps them alive.
        takes: the names of the function's own arguments. Where one should be float32, the usual other dtypes
            are converted.
        returns: the outputs that it returns, as new arrays. With None, that is a copy of a fixed output. With
            an input's name, it is a copy of that input, which the kernel then overwrites in place.
        copy: makes a new array from a buffer.
    """
    returns = returns or {}
    (fixed_at, taken_at, returned_at), names = _places(kernel, tuple(fixed), tuple(takes), tuple(returns))
    overwrites = tuple(names.index(name) if name else -1 for name in returns.values())
    signature, values = address(kernel, "signature"), tuple(fixed.values())
    return entry_points().bind_kernel(signature, fixed_at, values, taken_at, returned_at, overwrites, copy)


def run(kernel: Kernel, **arguments: Any) -> None:
    bind(kernel, arguments)()
