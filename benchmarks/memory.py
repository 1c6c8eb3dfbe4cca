"""What stored transitions (8 observations, 4 actions) and an update cost in memory."""

from typing import Any

import rlperf
from benchmarks import DEVICES, agents
from benchmarks.inputs import transitions
from rlperf.tracking import Benchmark, MemoryBenchmark

GRID: dict[str, list[Any]] = {"transitions": [1000, 10000, 100000], "device": DEVICES}


def storing(case: Any, count: int) -> Any:
    replay_buffer, rows = case.require("rlperf.kernels:ReplayBuffer"), transitions(count)

    def store() -> Any:
        buffer = replay_buffer(count)
        buffer.add(rows)
        return buffer

    return store


class Create(Benchmark):
    """Making a replay buffer and storing the transitions in it."""

    version = "1"
    work_unit = "transition"
    chart, axis, label = "Storing transitions", "transitions", "ReplayBuffer"
    grid = GRID | {"device": ["cpu"]}  # the rows live in host memory

    def workload(self, transitions: int, device: str) -> Any:
        return self.call(storing(self, transitions), transitions)

    def compared_output(self, buffer: Any) -> Any:
        return len(buffer), buffer.sample(1000)


class Held(MemoryBenchmark):
    """The bytes that the stored transitions hold."""

    version = "1"
    chart, axis, label = "Memory held by transitions", "transitions", "ReplayBuffer"
    grid = GRID | {"device": ["cpu"]}  # the rows live in host memory

    def workload(self, transitions: int, device: str) -> Any:
        store = storing(self, transitions)
        store()  # its imports are no part of the answer

        def held() -> int:
            usage = rlperf.measure_memory(store)
            return usage.python_held + usage.mlx_active

        return held


class UpdatePeak(MemoryBenchmark):
    """MLX's peak during one portable update on all the transitions."""

    version = "2"
    chart, axis, label = "Peak memory of an update", "transitions", "MLX"
    grid = GRID

    def workload(self, transitions: int, device: str) -> Any:
        update = agents.update(self, "portable", transitions)
        update()
        # How far MLX's scheduler runs ahead varies, and with it the peak: by a fifth for a small update.
        tries = max(3, 40_000 // transitions)
        return lambda: max(rlperf.measure_memory(update).mlx_peak for _ in range(tries))
