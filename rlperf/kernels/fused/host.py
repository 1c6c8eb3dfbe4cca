"""The CPU launcher."""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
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


def bind(kernel: Kernel, arrays: Sequence[Any], sizes: Sequence[int]) -> Callable[[], int]:
    """A call of `kernel` on these inputs and outputs, which must hold `sizes` elements.

    This is the only place where an array becomes a raw pointer. The call keeps the arrays alive.
    """
    buffers, pointer_table = _signature(kernel)
    addresses = []
    for (name, code, width), array, size in zip(buffers, arrays, sizes, strict=True):
        view = array if type(array) is memoryview else memoryview(array)
        try:
            if view.format == code and view.nbytes == size * width:
                addresses.append(_address(_first_byte(view)))
                continue
        except TypeError:  # ctypes refuses a view that is read-only or not contiguous
            pass
        raise ValueError(f"{kernel.name}: {name} must be {size} contiguous, writable {np.dtype(code)}s")
    table = pointer_table()
    table[:] = addresses  # faster than the constructor
    table.arrays = arrays
    return functools.partial(entry_point(kernel), table)
