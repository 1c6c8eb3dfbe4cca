"""Round trips through bytes."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import safetensors.numpy

from benchmarks.codec import collected, payload, pickled, rollout, step_fields
from rlperf import serialization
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
    yield _one_step("one array", everything=False)
    yield _one_step("three arrays", everything=True)
    yield _step_by_step("one array", everything=False)
    yield _step_by_step("three arrays", everything=True)
    yield _whole_arrays()


def _one_step(content: str, everything: bool) -> Contest:
    fields = step_fields(10, 0, everything)
    step = Step(**fields)
    return Contest(
        f"one step, encoded and decoded, {content} of 10 elements",
        "call",
        (lambda: Step.from_bytes(step.to_bytes()).terminated, 1),
        {"pickle of a dict": (lambda: pickled(fields)["terminated"], 1)},
        0.5,
    )


def _step_by_step(content: str, everything: bool) -> Contest:
    rows = [step_fields(100, seed, everything) for seed in range(1000)]
    return Contest(
        f"append, encode and decode, 1,000 steps x 100 elements, {content} a step",
        "call",
        (lambda: len(collected(serialization, rows)), 1),
        {"pickle of dicts": (lambda: len(pickled([dict(row) for row in rows])), 1)},
        1.5,
    )


def _whole_arrays() -> Contest:
    arrays = rollout(1000, 16, 20)

    def ours(copy: bool) -> int:
        return len(Trajectory.from_bytes(Trajectory.from_arrays(**arrays, copy=copy).to_bytes()))

    def out_of_band() -> int:
        buffers: list[Any] = []
        return len(pickle.loads(pickle.dumps(arrays, 5, buffer_callback=buffers.append), buffers=buffers))

    return Contest(
        f"whole arrays with `copy=False`, encode and decode, {payload(arrays) / 1e6:.1f} MB",
        "call",
        (lambda: ours(copy=False), 1),
        {"pickle protocol 5": (lambda: len(pickled(arrays)), 1)},
        None,
        {
            "with `copy=True`": (lambda: ours(copy=True), 1),
            "pickle out of band, which moves no data": (out_of_band, 1),
        },
    )
