"""Serialization, per byte of payload: the arrays' own bytes, without headers."""

import pickle
from typing import Any

import numpy as np

from benchmarks.inputs import normal
from rlperf.tracking import Benchmark

DTYPES = ["uint8", "int16", "int32", "int64", "float32", "float64", "bool", "float16", "bfloat16"]
SIZES = [1, 10, 15, 25, 50, 100, 250, 500, 1000, 10000]
LENGTHS = [5, 10, 15, 25, 50, 100, 250, 500, 1000, 10000]


def tensor(dtype: str, size: int) -> np.ndarray:
    import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)

    values = normal(size)
    return values > 0 if dtype == "bool" else (40 * np.abs(values)).astype(dtype)


def step_fields(size: int, seed: int, everything: bool = True) -> dict[str, Any]:
    arrays = list(normal(3, size, seed=seed))[: 3 if everything else 1]
    fields = dict(zip(["observation", "action", "mask"], arrays, strict=False))
    return fields | {"reward": float(arrays[0][0]), "terminated": False, "truncated": False}


def payload(fields: dict[str, Any]) -> int:
    return sum(np.asarray(value).nbytes for value in fields.values())


class _Codec(Benchmark):
    work_unit = "byte"
    axis = "elements"
    duration = 0.08  # there are hundreds of these, and each is steady

    def trajectory_round_trip(self, elements: int, steps: int, format: str) -> Any:
        size = steps * payload(step_fields(elements, 0))
        self.require_memory(4 * size)
        rows = (step_fields(elements, seed) for seed in range(steps))
        if format == "pickle":
            dicts = list(rows)
            return self.call(lambda: len(pickle.loads(pickle.dumps(dicts, pickle.HIGHEST_PROTOCOL))), size)
        records = self.require("rlperf.serialization")
        trajectory = records.Trajectory(records.Step(**row) for row in rows)
        return self.call(lambda: len(records.Trajectory.from_bytes(trajectory.to_bytes(format))), size)


class Encode(_Codec):
    """One tensor to safetensors."""

    version = "1"
    chart, label = "Tensor codec", "encode"
    grid = {"dtype": DTYPES, "elements": SIZES}
    headline = {"dtype": "float32", "elements": 10000}

    def workload(self, dtype: str, elements: int) -> Any:
        encode, tensors = self.require("rlperf.serialization:encode"), {"x": tensor(dtype, elements)}
        return self.call(lambda: encode(tensors), tensors["x"].nbytes)


class Decode(_Codec):
    """One tensor from safetensors."""

    version = "1"
    chart, label = "Tensor codec", "decode"
    grid = {"dtype": DTYPES, "elements": SIZES}

    def workload(self, dtype: str, elements: int) -> Any:
        codec, array = self.require("rlperf.serialization"), tensor(dtype, elements)
        data = codec.encode({"x": array})
        return self.call(lambda: codec.decode(data), array.nbytes)


class Step(_Codec):
    """The round trip of one step record."""

    version = "1"
    chart = "Step codec"
    grid = {"fields": ["observation", "all"], "format": ["safetensors", "json"], "elements": SIZES}

    def workload(self, fields: str, format: str, elements: int) -> Any:
        record, values = self.require("rlperf.serialization:Step"), step_fields(elements, 0, fields == "all")
        step = record(**values)
        return self.call(lambda: record.from_bytes(step.to_bytes(format)), payload(values))


class Trajectory(_Codec):
    """A trajectory's round trip through safetensors: observation, action and mask of one size."""

    version = "1"
    chart, axis, label = "Trajectory codec", "steps", "safetensors"
    grid = {"elements": SIZES, "steps": LENGTHS}
    headline = {"elements": 100, "steps": 1000}

    def workload(self, elements: int, steps: int) -> Any:
        return self.trajectory_round_trip(elements, steps, "safetensors")


class TrajectoryBaseline(_Codec):
    """The same as JSON, and as a pickled list with a dict for each step."""

    version = "1"
    chart, axis = "Trajectory codec", "steps"
    grid = {"format": ["json", "pickle"], "elements": [10, 100], "steps": [10, 100, 1000]}

    def workload(self, format: str, elements: int, steps: int) -> Any:
        return self.trajectory_round_trip(elements, steps, format)
