"""The CPU launcher."""

import ctypes
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rlperf.kernels.fused import build
from rlperf.kernels.fused.kernel import Kernel, source

# Compilers vectorise bytes better than bools.
_C_TYPES = {"float32": "float", "int32": "int", "uint32": "unsigned", "bool": "unsigned char"}
_address, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


def translation_unit(kernel: Kernel) -> str:
    buffers = [(name, f"const {_C_TYPES[dtype]}") for name, dtype in kernel.inputs.items()]
    buffers += [(name, _C_TYPES[dtype]) for name, dtype in kernel.outputs.items()]
    return "\n".join(
        [
            kernel.header_text(),
            'extern "C" int run(void* const* buffers) {',
            *(f"{kind}* const {name} = ({kind}*)buffers[{i}];" for i, (name, kind) in enumerate(buffers)),
            "const rl::index n = settings[0], first = 0, last = n;",
            source(kernel.guard) if kernel.guard else "",
            source(kernel.body),
            "return 0;\n}\n",
        ]
    )


@functools.cache
def entry_point(kernel: Kernel) -> Callable[[Any], int]:
    return build.load(kernel.name, translation_unit(kernel)).run


def aligned_zeros(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
    """On a cache line's edge, so that no vector load or store straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    offset = -raw.ctypes.data % 64
    return raw[offset : offset + size].view(dtype).reshape(shape)


@functools.cache
def _signature(kernel: Kernel) -> tuple[list[tuple[str, str, int]], Any]:
    dtypes = {name: np.dtype(dtype) for name, dtype in (kernel.inputs | kernel.outputs).items()}
    buffers = [(name, str(dtype.char), dtype.itemsize) for name, dtype in dtypes.items()]
    return buffers, ctypes.c_void_p * len(buffers)


def addresses(arrays: Iterable[Any]) -> list[int]:
    """Raw pointers. ctypes raises TypeError for an array that is read-only or not contiguous."""
    return list(map(_address, map(_first_byte, arrays)))


def run(kernel: Kernel, pointers: list[int]) -> int:
    """One call, far cheaper than `bind`. The caller has checked dtypes and sizes, and holds the arrays."""
    table = _signature(kernel)[1]()
    table[:] = pointers
    return entry_point(kernel)(table)


def bind(kernel: Kernel, arrays: Sequence[Any], sizes: Sequence[int]) -> Callable[[], int]:
    """A call of `kernel` on these inputs and outputs, of `sizes` elements. It keeps them alive."""
    buffers, pointer_table = _signature(kernel)
    for (name, code, width), array, size in zip(buffers, arrays, sizes, strict=True):
        view = memoryview(array)
        if view.format != code or view.nbytes != size * width or not view.c_contiguous or view.readonly:
            raise ValueError(f"{kernel.name}: {name} must be {size} contiguous, writable {np.dtype(code)}s")
    table = pointer_table(*addresses(arrays))
    table.arrays = arrays
    return functools.partial(entry_point(kernel), table)
