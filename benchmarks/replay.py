"""The replay buffer. The rows live in host memory, so only sampling has a `gpu` case."""

from typing import Any

from benchmarks import DEVICES
from benchmarks.inputs import transitions
from rlperf.tracking import Benchmark

CAPACITIES = [1000, 10000, 100000]


def adding(buffer: Any, rows: int) -> Any:
    """A function that adds `rows` transitions; one goes in as a single row."""
    batch = transitions(rows)
    row = {name: column[0] for name, column in batch.items()}
    return (lambda: buffer.add_one(row)) if rows == 1 else (lambda: buffer.add(batch))


class _Replay(Benchmark):
    work_unit = "transition"
    axis, label = "capacity", "ReplayBuffer"

    def full_buffer(self, capacity: int) -> Any:
        buffer = self.buffer = self.require("rlperf.kernels:ReplayBuffer")(capacity)
        buffer.add(transitions(capacity))
        return buffer


class Fill(_Replay):
    """Filling an empty buffer, by single rows or by batches."""

    version = "1"
    chart = "Replay fill"
    grid = {"rows_per_add": [1, 250], "capacity": CAPACITIES, "device": ["cpu"]}

    def workload(self, rows_per_add: int, capacity: int, device: str) -> Any:
        buffer = self.full_buffer(capacity)
        add = adding(buffer, rows_per_add)

        def fill() -> None:
            buffer.clear()
            for _ in range(capacity // rows_per_add):
                add()

        return self.call(fill, capacity)

    def compared_output(self, _: None) -> Any:
        return len(self.buffer), self.buffer.sample(1000)


class Add(_Replay):
    """Adding to a full buffer, which wraps."""

    version = "1"
    chart = "Replay add"
    grid = {"rows_per_add": [1, 256], "capacity": CAPACITIES, "device": ["cpu"]}

    def workload(self, rows_per_add: int, capacity: int, device: str) -> Any:
        self.rows = rows_per_add
        return self.call(adding(self.full_buffer(capacity), rows_per_add), rows_per_add)

    def compared_output(self, _: None) -> Any:
        """From a small buffer that has wrapped, since a sample of a large one would miss the new rows."""
        buffer = type(self.buffer)(self.rows + 3)
        buffer.add({name: column[::-1] for name, column in transitions(self.rows + 2).items()})
        adding(buffer, self.rows)()
        return len(buffer), buffer.sample(1000)


class Sample(_Replay):
    """Sampling a batch from a full replay buffer."""

    version = "1"
    chart, axis = "Replay sample", "batch"
    grid = {"capacity": CAPACITIES, "batch": [32, 128, 512], "device": DEVICES}
    headline = {"capacity": 100000, "batch": 512, "device": "cpu"}

    def workload(self, capacity: int, batch: int, device: str) -> Any:
        buffer = self.full_buffer(capacity)
        return self.call(lambda: buffer.sample(batch), batch)
