"""The GPU launcher: one thread for each lane."""

import functools
from collections.abc import Mapping
from typing import Any

import mlx.core as mx

from rlperf.kernels.fused.kernel import Kernel, source

_THREADS_PER_GROUP = 128  # well under the limit, which shrinks for a kernel with many registers

# MLX declares an attribute such as thread_position_in_grid only if the body names it.
_ONE_LANE = """
const rl::index first = thread_position_in_grid.x, last = first + 1;
if (first >= n) return;
"""


def _inputs(kernel: Kernel) -> dict[str, str]:
    """Their dtypes. The numbers come first, in an array for each kind."""
    numbers = {"settings": "uint32"} | ({"reals": "float32"} if kernel.reals else {})
    return numbers | {name: kernel.arrays[name].dtype for name in kernel.inputs}


@functools.cache
def _compiled(kernel: Kernel) -> Any:
    numbers = [f"const rl::index {name} = settings[{at}];" for at, name in enumerate(kernel.wholes)]
    numbers += [f"const float {name} = reals[{at}];" for at, name in enumerate(kernel.reals)]
    return mx.fast.metal_kernel(
        name=f"rlperf_{kernel.name}",
        input_names=list(_inputs(kernel)),
        output_names=list(kernel.outputs),
        header=kernel.header_text(),
        source="\n".join(numbers) + _ONE_LANE + source(kernel.body),
        ensure_row_contiguous=True,
    )


def numbers(kernel: Kernel, **values: float) -> dict[str, mx.array]:
    """The inputs that hold a kernel's numbers."""
    settings = mx.array([values[name] for name in kernel.wholes], mx.uint32)
    return {"settings": settings, "reals": mx.array([values[name] for name in kernel.reals], mx.float32)}


def launch(
    kernel: Kernel, lanes: int, inputs: Mapping[str, mx.array], output_shapes: Mapping[str, tuple[int, ...]]
) -> list[mx.array]:
    """Lazy outputs. The caller has checked the shapes; MLX makes the inputs contiguous."""
    dtypes = _inputs(kernel)
    for name, dtype in dtypes.items():
        # MLX would pass a scalar by reference, and the body indexes a pointer.
        if inputs[name].dtype != _dtype(dtype) or inputs[name].ndim == 0:
            raise ValueError(f"{kernel.name}: {name} must be an array of {dtype}")
    return _compiled(kernel)(
        inputs=[inputs[name] for name in dtypes],
        output_shapes=[output_shapes[name] for name in kernel.outputs],
        output_dtypes=[_dtype(kernel.arrays[name].dtype) for name in kernel.outputs],
        grid=(lanes, 1, 1),
        threadgroup=(min(lanes, _THREADS_PER_GROUP), 1, 1),
        stream=mx.gpu,
    )


def _dtype(name: str) -> mx.Dtype:
    return mx.bool_ if name == "bool" else getattr(mx, name)
