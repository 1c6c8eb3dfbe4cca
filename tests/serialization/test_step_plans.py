"""A step's quick way through safetensors, against the general one."""

import re

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from rlperf.serialization import DecodeError, Step, Trajectory, step_plans

DTYPES = st.sampled_from(["float32", "float64", "int64", "uint8", "bool", ">i2", "complex64"])
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3))
LEAVES = (
    ARRAYS | ARRAYS.map(np.transpose) | st.integers(-9, 9) | st.floats() | st.sampled_from(["text", [1, 2]])
)
KEYS = st.sampled_from(["a", "b/c", '"xxh3":"', "present"])
VALUES = st.none() | st.recursive(
    LEAVES, lambda inner: st.tuples(inner, inner) | st.dictionaries(KEYS, inner, max_size=2), max_leaves=3
)
FLAGS = st.sampled_from([False, True, np.True_, 0, np.array([True, False]), mx.array([False, True])])
REWARDS = st.floats() | st.sampled_from([0, 3, np.float32(0.1), np.ones(2, np.float32), mx.ones(2)])
EXTRAS = st.sampled_from([{}, {"a": 1}, {"a": np.arange(2)}, {"b": np.array(["x"], object)}])
STEPS = st.builds(Step, VALUES, VALUES, st.none(), REWARDS, FLAGS, FLAGS, EXTRAS)


def spelled(value):
    """With its types and dtypes, which equality would overlook."""
    if isinstance(value, dict | tuple):
        return type(value), [spelled(item) for item in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, repr(value.tolist()), value.flags.writeable
    return type(value), repr(value)


@settings(max_examples=300)
@given(STEPS, st.sampled_from([bytes, bytearray, memoryview]))
def test_the_same_bytes_and_the_same_values(step, buffer):
    try:
        general = Trajectory([step])._seal("step", "safetensors")
    except ValueError as error:
        with pytest.raises(ValueError, match=re.escape(str(error))):
            step.to_bytes()
        return
    assert step.to_bytes() == step.to_bytes() == general
    expected = spelled(vars(Step.from_bytes(step.to_bytes("json"))))
    assert [spelled(vars(Step.from_bytes(buffer(general)))) for _ in range(2)] == [expected] * 2


def test_a_known_kind_of_step_takes_the_plan_and_any_damage_is_found(monkeypatch):
    def step(number):
        return Step({"a": np.full(3, number, np.float32)}, number, np.ones(2, bool), 0.5, extra={"k": number})

    Step.from_bytes(step(1).to_bytes())
    with monkeypatch.context() as patch:
        patch.setattr(Trajectory, "__init__", None)
        data = step(2).to_bytes()
        assert Step.from_bytes(data).action == 2
    for damaged in [
        data[:-1],
        data + b"\0",
        *(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :] for at in range(len(data))),
    ]:
        with pytest.raises(DecodeError):
            Step.from_bytes(damaged)


def test_the_plans_are_bounded():
    for size in range(600):
        Step.from_bytes(Step(np.zeros(size, np.uint8)).to_bytes())
    assert 0 < len(step_plans._for_reading) + len(step_plans._for_writing) <= 512
