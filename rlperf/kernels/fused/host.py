"""The CPU launcher."""

import ctypes
import functools
import math
import threading
from array import array as packed
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rlperf.kernels.fused import build
from rlperf.kernels.fused.kernel import Kernel, source

# Compilers vectorise bytes better than bools.
_C_TYPES = {"float32": "float", "int32": "int", "uint32": "unsigned", "bool": "unsigned char"}
_C_TYPES |= {"float64": "double", "uint64": "unsigned long", "uintp": "unsigned long"}
_address, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


def translation_unit(kernel: Kernel) -> str:
    buffers = [(name, f"const {_C_TYPES[dtype]}") for name, dtype in kernel.inputs.items()]
    buffers += [(name, _C_TYPES[dtype]) for name, dtype in kernel.outputs.items()]
    names = "\n".join(
        f"{kind}* const {name} = ({kind}*)buffers[{i}];" for i, (name, kind) in enumerate(buffers)
    )
    return f"""{kernel.header_text("threads.h")}
extern "C" __attribute__((noinline))
void lanes(void* const* buffers, const rl::index first, const rl::index last) {{
{names}
const rl::index n = settings[0];
{source(kernel.body)}
}}

extern "C" int run(void* const* buffers) {{
{names}
const rl::index n = settings[0], tasks = rl::smaller({kernel.tasks}, rl::MAX_TASKS);
rl::Team team(tasks);  // first, so that the workers wake while the guard runs
{source(kernel.guard) if kernel.guard else ""}
if (team.size() == 1) return lanes(buffers, 0, n), 0;
team.run(tasks, [=](rl::index task, rl::index) {{
  lanes(buffers, rl::part_start(task, tasks, n), rl::part_start(task + 1, tasks, n));
}});
return 0;
}}
"""


_pool = ctypes.c_void_p()  # the worker threads, which the first library starts when it needs them
_pool_lock = threading.Lock()


@functools.cache
def library(kernel: Kernel) -> ctypes.CDLL:
    loaded = build.load(kernel.name, translation_unit(kernel))
    loaded.share_pool.restype = ctypes.c_void_p
    with _pool_lock:
        _pool.value = loaded.share_pool(_pool)
    return loaded


def lanes_address(kernel: Kernel) -> int:
    """Of the kernel's loop over a range of lanes, for another kernel to call."""
    return ctypes.cast(library(kernel).lanes, ctypes.c_void_p).value or 0


def aligned_zeros(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
    """On a cache line's edge, so that no vector load or store straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


@functools.cache
def _signature(kernel: Kernel) -> list[tuple[str, str, int]]:
    dtypes = {name: np.dtype(dtype) for name, dtype in (kernel.inputs | kernel.outputs).items()}
    return [(name, str(dtype.char), dtype.itemsize) for name, dtype in dtypes.items()]


def addresses(arrays: Iterable[Any]) -> list[int]:
    """Raw pointers. ctypes raises TypeError for an array that is read-only or not contiguous."""
    return list(map(_address, map(_first_byte, arrays)))


def run(kernel: Kernel, pointers: list[int]) -> int:
    """One call, far cheaper than `bind`. The caller has checked dtypes and sizes, and holds the arrays."""
    return library(kernel).run(packed("Q", pointers).tobytes())


def bind(kernel: Kernel, arrays: Sequence[Any], sizes: Sequence[int]) -> Callable[[], int]:
    """A call of `kernel` on these inputs and outputs, of `sizes` elements. It keeps them alive."""
    for (name, code, width), array, size in zip(_signature(kernel), arrays, sizes, strict=True):
        view = memoryview(array)
        if view.format != code or view.nbytes != size * width or not view.c_contiguous or view.readonly:
            raise ValueError(f"{kernel.name}: {name} must be {size} contiguous, writable {np.dtype(code)}s")
    table: Any = (ctypes.c_void_p * len(arrays))(*addresses(arrays))
    table.arrays = arrays
    return functools.partial(library(kernel).run, table)
