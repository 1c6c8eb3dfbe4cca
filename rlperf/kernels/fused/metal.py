"""The GPU launcher: one thread for each lane."""

import functools
from collections.abc import Sequence
from typing import Any

import mlx.core as mx

from rlperf.kernels.fused.kernel import Kernel, source

_THREADS_PER_GROUP = 128  # well under the limit, which shrinks for a kernel with many registers

# MLX declares an attribute such as thread_position_in_grid only if the body names it.
_ONE_LANE = """
const rl::index n = settings[0], first = thread_position_in_grid.x, last = first + 1;
if (first >= n) return;
"""


@functools.cache
def _compiled(kernel: Kernel) -> Any:
    return mx.fast.metal_kernel(
        name=f"rlperf_{kernel.name}",
        input_names=list(kernel.inputs),
        output_names=list(kernel.outputs),
        header=kernel.header_text(),
        source=_ONE_LANE + source(kernel.body),
        ensure_row_contiguous=True,
    )


def launch(
    kernel: Kernel, lanes: int, inputs: Sequence[mx.array], output_shapes: Sequence[tuple[int, ...]]
) -> list[mx.array]:
    """Lazy outputs. The caller has checked the shapes; MLX makes the inputs contiguous."""
    for (name, dtype), array in zip(kernel.inputs.items(), inputs, strict=True):
        # MLX would pass a scalar by reference, and the body indexes a pointer.
        if array.dtype != _dtype(dtype) or array.ndim == 0:
            raise ValueError(f"{kernel.name}: {name} must be an array of {dtype}")
    return _compiled(kernel)(
        inputs=list(inputs),
        output_shapes=list(output_shapes),
        output_dtypes=[_dtype(dtype) for dtype in kernel.outputs.values()],
        grid=(lanes, 1, 1),
        threadgroup=(min(lanes, _THREADS_PER_GROUP), 1, 1),
        stream=mx.gpu,
    )


def _dtype(name: str) -> mx.Dtype:
    return mx.bool_ if name == "bool" else getattr(mx, name)
