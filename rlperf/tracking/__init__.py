"""All that knows asv. Importing this needs only the standard library."""

from rlperf.tracking.benchmark import Benchmark, MemoryBenchmark

__all__ = ["Benchmark", "MemoryBenchmark"]
