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


def rollout(steps: int, envs: int, elements: int) -> dict[str, Any]:
    rewards = normal(steps, envs, seed=1)
    return {
        "observations": normal(steps, envs, elements),
        "actions": (rewards > 0).astype(np.int64),
        "rewards": rewards,
        "terminated": rewards > 2,
        "truncated": rewards < -2,
    }


def pickled(value: Any) -> Any:
    return pickle.loads(pickle.dumps(value, 5))


def collected(records: Any, rows: list[dict[str, Any]]) -> Any:
    trajectory = records.Trajectory()
    for row in rows:
        trajectory.append(records.Step(**row))
    return records.Trajectory.from_bytes(trajectory.to_bytes())


class _Codec(Benchmark):
    work_unit = "byte"
    axis = "elements"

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
    """A trajectory's round trip, without its appends: observation, action and mask of one size."""

    version = "1"
    chart, axis, label = "Trajectory codec", "steps", "safetensors"
    grid = {"elements": SIZES, "steps": LENGTHS}

    def workload(self, elements: int, steps: int) -> Any:
        return self.trajectory_round_trip(elements, steps, "safetensors")


class TrajectoryBaseline(_Codec):
    """The same as JSON, and as a pickled list of dicts. `Collect` counts the appends too."""

    version = "1"
    chart, axis = "Trajectory codec", "steps"
    grid = {"format": ["json", "pickle"], "elements": [10, 100], "steps": [10, 100, 1000]}

    def workload(self, format: str, elements: int, steps: int) -> Any:
        return self.trajectory_round_trip(elements, steps, format)


class Collect(_Codec):
    """The whole job: append each step, encode and decode. Pickle takes a list with a dict for each step."""

    version = "1"
    grid = {"fields": ["observation", "all"], "format": ["safetensors", "pickle"], "steps": [1000]}
    headline = {"fields": "all", "format": "safetensors", "steps": 1000}

    def workload(self, fields: str, format: str, steps: int) -> Any:
        rows = [step_fields(100, seed, fields == "all") for seed in range(steps)]
        size = steps * payload(rows[0])
        if format == "pickle":
            return self.call(lambda: len(pickled([dict(row) for row in rows])), size)
        records = self.require("rlperf.serialization")
        return self.call(lambda: len(collected(records, rows)), size)


class WholeArrays(_Codec):
    """A rollout of 16 envs that is in arrays already: wrap, encode and decode. Pickle takes their dict."""

    version = "1"
    grid = {"format": ["safetensors", "pickle"], "steps": [1000]}

    def workload(self, format: str, steps: int) -> Any:
        arrays = rollout(steps, 16, 20)
        if format == "pickle":
            return self.call(lambda: len(pickled(arrays)), payload(arrays))
        self.require("rlperf.serialization.columns")  # as old as from_arrays
        record = self.require("rlperf.serialization:Trajectory")
        return self.call(
            lambda: len(record.from_bytes(record.from_arrays(**arrays, copy=False).to_bytes())),
            payload(arrays),
        )
