"""Round trips through bytes."""

import pickle
from collections.abc import Iterator

import numpy as np
import safetensors.numpy

from benchmarks.codec import payload, step_fields
from rlperf.serialization import Step, Trajectory, decode, encode
from tools.peers.contest import Contest


def contests() -> Iterator[Contest]:
    tensors = {"x": np.random.default_rng(0).standard_normal(10_000, np.float32)}
    size = tensors["x"].nbytes
    yield Contest(
        "tensor round trip, 10,000 float32",
        "byte",
        (lambda: decode(encode(tensors)), size),
        {"safetensors.numpy": (lambda: safetensors.numpy.load(safetensors.numpy.save(tensors)), size)},
        1 / 1.3,
        {"one memory copy": (tensors["x"].copy, size)},
    )
    dicts = [step_fields(100, seed) for seed in range(1000)]
    trajectory, size = Trajectory(Step(**fields) for fields in dicts), sum(map(payload, dicts))
    yield Contest(
        "trajectory round trip, 1,000 steps x 100 elements",
        "byte",
        (lambda: len(Trajectory.from_bytes(trajectory.to_bytes())), size),
        {"pickle": (lambda: len(pickle.loads(pickle.dumps(dicts, pickle.HIGHEST_PROTOCOL))), size)},
        5,
        {"one memory copy": (np.ones(size, np.uint8).copy, size)},
    )
