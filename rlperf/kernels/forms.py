"""Choosing between a kernel's fused form and its portable one."""

import warnings
from collections.abc import Callable

import mlx.core as mx

from rlperf.kernels.arrays import on_cpu
from rlperf.kernels.fused import host
from rlperf.kernels.fused.kernel import Kernel, Unavailable

FORMS = ("fused", "portable")

_obstacles: dict[tuple[str, bool], str | None] = {}
_warned: set[str] = set()


def _find_obstacle(kernel: Kernel, agrees_on_gpu: Callable[[], bool] | None) -> str | None:
    if on_cpu():
        try:
            host.entry_point(kernel)
        except Unavailable as error:
            return str(error)
        return None
    if not mx.metal.is_available() or agrees_on_gpu is None:
        return f"{kernel.name} has no form for this GPU"
    try:
        return None if agrees_on_gpu() else f"on this GPU, {kernel.name} disagrees with its portable form"
    except RuntimeError as error:
        return f"Metal could not run {kernel.name}: {error}"


def use_fused(form: str | None, kernel: Kernel, agrees_on_gpu: Callable[[], bool] | None = None) -> bool:
    """Whether to run `kernel` on the default device. A form asked for by name runs or raises."""
    if form is not None and form not in FORMS:
        raise ValueError(f"form must be 'fused', 'portable' or None, not {form!r}")
    if form == "portable":
        return False
    key = kernel.name, on_cpu()
    if key not in _obstacles:
        _obstacles[key] = _find_obstacle(kernel, agrees_on_gpu)
    obstacle = _obstacles[key]
    if obstacle and form:
        raise RuntimeError(f"the fused form cannot run: {obstacle}")
    if obstacle and obstacle not in _warned:
        _warned.add(obstacle)
        warnings.warn(f"using the slower portable kernels: {obstacle}", RuntimeWarning, stacklevel=3)
    return obstacle is None
