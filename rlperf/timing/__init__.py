"""The stopwatch: one sampling loop, and the timers built on it."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .comparison import Comparison, compare
    from .measurement import Measurement
    from .memory import MemoryUsage, clear_memory_cache, measure_memory
    from .sections import Sections
    from .timers import (
        measure,
        measure_init,
        measure_render,
        measure_reset,
        measure_step,
        measure_vector_step,
    )

__all__ = [
    "Comparison",
    "Measurement",
    "MemoryUsage",
    "Sections",
    "clear_memory_cache",
    "compare",
    "measure",
    "measure_init",
    "measure_memory",
    "measure_render",
    "measure_reset",
    "measure_step",
    "measure_vector_step",
]

_HOMES = {
    "Comparison": "comparison",
    "compare": "comparison",
    "Measurement": "measurement",
    "MemoryUsage": "memory",
    "clear_memory_cache": "memory",
    "measure_memory": "memory",
    "Sections": "sections",
}


def __getattr__(name: str) -> Any:
    # Late, because asv's own process uses `statistics`, and may have no NumPy.
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'timers')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
