"""How much memory a piece of work takes."""

import gc
import sys
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._machine import memory_of
from .._text import bytes_text
from . import lazy
from .functions import refuse_unfinished


@dataclass(frozen=True, repr=False)
class MemoryUsage:
    """Bytes. "Held" and "active" are with the result still alive; all but `process` are growth."""

    process: int  # the whole process afterwards: its resident size, or on a Mac its footprint
    process_growth: int
    python_held: int  # Python objects and NumPy data
    python_peak: int
    mlx_active: int
    mlx_peak: int
    mlx_cache: int  # freed by the work, but kept by MLX for reuse

    def __repr__(self) -> str:
        sizes = {name: bytes_text(size) for name, size in vars(self).items()}
        return (
            "process {process} (grew {process_growth}); Python and NumPy hold {python_held}, "
            "peak {python_peak}; MLX holds {mlx_active}, peak {mlx_peak}, cache {mlx_cache}"
        ).format(**sizes)


def clear_memory_cache() -> None:
    """Collect garbage, and hand the buffers that MLX keeps for reuse back to the system."""
    gc.collect()
    if mx := sys.modules.get("mlx.core"):
        mx.synchronize()
        mx.clear_cache()


def _mlx_bytes() -> tuple[int, int, int]:
    mx = sys.modules.get("mlx.core")
    if mx is None:
        return 0, 0, 0
    mx.synchronize()
    return mx.get_active_memory(), mx.get_peak_memory(), mx.get_cache_memory()


def measure_memory(fn: Callable[[], Any]) -> MemoryUsage:
    """Call `fn` once and finish its lazy results. Clears MLX's cache and resets its peak first."""
    import psutil

    process = psutil.Process()
    clear_memory_cache()
    if mx := sys.modules.get("mlx.core"):
        mx.reset_peak_memory()
    mlx_before = _mlx_bytes()[0]
    process_before = memory_of(process)
    already_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        python_before = tracemalloc.get_traced_memory()[0]
        result = fn()
        refuse_unfinished(result)
        lazy.finish(result)
        gc.collect()
        python_held, python_peak = tracemalloc.get_traced_memory()
    finally:
        if not already_tracing:
            tracemalloc.stop()
    active, peak, cache = _mlx_bytes()
    process_after = memory_of(process)
    return MemoryUsage(
        process=process_after,
        process_growth=process_after - process_before,
        python_held=python_held - python_before,
        python_peak=python_peak - python_before,
        mlx_active=active - mlx_before,
        mlx_peak=max(peak - mlx_before, 0),
        mlx_cache=cache,
    )
