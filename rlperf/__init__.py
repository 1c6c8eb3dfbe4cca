"""The performance tracker for reinforcement learning on Apple silicon."""

import importlib
from typing import TYPE_CHECKING, Any

from ._blas import use_openblas

if TYPE_CHECKING:
    from rlperf.timing import (
        Comparison,
        Measurement,
        MemoryUsage,
        Sections,
        clear_memory_cache,
        compare,
        measure,
        measure_init,
        measure_memory,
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
    "use_openblas",
]


def __getattr__(name: str) -> Any:
    # Late, because asv imports its plugins from this package where not even NumPy is installed.
    if name in __all__:
        return getattr(importlib.import_module("rlperf.timing"), name)
    raise AttributeError(f"module 'rlperf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
