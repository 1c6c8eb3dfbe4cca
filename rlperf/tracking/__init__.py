"""The benchmark base classes, and the entry point of the asv plugin. Needs only the standard library."""

from rlperf.tracking.benchmark import Benchmark, MemoryBenchmark
from rlperf.tracking.scripts import ColdStartBenchmark, ScriptBenchmark

__all__ = ["Benchmark", "ColdStartBenchmark", "MemoryBenchmark", "ScriptBenchmark"]
