"""Arrays and steps for the tests of the codecs."""

import json
import math

import ml_dtypes  # noqa: F401 (it gives NumPy its bfloat16)
import numpy as np
from hypothesis import strategies as st

from rlperf.arrays.dtypes import ALL_NAMES
from rlperf.serialization import Step, to_numpy

BY_NAME = {name: np.dtype(name) for name in ALL_NAMES}

FORMATS = ["safetensors", "json"]
TEXTS = st.text(st.characters(codec="utf-8"))
NAMES = TEXTS.filter(lambda name: name != "__metadata__")
LAYOUTS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a.copy("F"),
    np.flip,
    lambda a: np.broadcast_to(a, (2, *a.shape)),
]


@st.composite
def arrays(draw):
    """Any bits, so that NaNs with payloads, negative zeros and denormals all occur."""
    dtype, shape = (
        draw(st.sampled_from(list(BY_NAME.values()))),
        draw(st.lists(st.integers(0, 4), max_size=3)),
    )
    size = int(np.prod(shape)) * dtype.itemsize
    byte = (
        st.integers(0, 1)
        if dtype.kind == "b"
        else st.sampled_from([0, 0x7F, 0x80, 0xFF]) | st.integers(0, 255)
    )
    raw = bytes(draw(st.lists(byte, min_size=size, max_size=size)))
    return np.asarray(draw(st.sampled_from(LAYOUTS))(np.frombuffer(raw, dtype).reshape(shape)))


def bits(array):
    array = to_numpy(array)
    return array.dtype, array.shape, array.tobytes()


def strict_json(data):
    """As a parser that has only doubles and no NaN would pass it on."""

    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    parsed = json.loads(data, parse_constant=refuse, parse_int=lambda text: int(float(text)))
    return json.dumps(parsed, indent=2).encode()


def known_steps():
    def observation(n):
        return {"a/b": np.float64(n + 2**-40), "a": {"b": (np.full(2, n, np.uint8), np.int64(n))}}

    extra = {
        "note": "é\n",
        7: (math.inf, None, [b"\0"]),
        "prob": np.float32(0.1),
        "mask": np.eye(2, dtype=np.int8),
    }
    return [
        Step(observation(0)),
        Step(observation(1), np.int64(3), np.array([True, False]), 0.1, truncated=True, extra=extra),
        Step(reward=-1.0, terminated=True),
    ]
