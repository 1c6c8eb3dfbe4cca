"""The stopwatch: one sampling loop, and the timers built on it."""

from rlperf.timing.comparison import Comparison, compare
from rlperf.timing.measurement import Measurement
from rlperf.timing.memory import MemoryUsage, clear_memory_cache, measure_memory
from rlperf.timing.sections import Sections
from rlperf.timing.timers import (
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
