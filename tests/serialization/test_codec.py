import collections
import json
import pickle
import struct
import subprocess
import sys
import tomllib
from collections import deque

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from rlperf.serialization import DecodeError, Step, decode, encode, to_mlx, to_numpy
from tests.support.repos import SAMPLES
from tests.support.serialized import (
    BY_NAME,
    FORMATS,
    NAMES,
    arrays,
    bits,
    strict_json,
)

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


@settings(max_examples=400)
@given(arrays(), NAMES, st.sampled_from(FORMATS), st.booleans(), st.booleans())
def test_round_trip_bit_for_bit(array, name, format, from_mlx, to_backend):
    data = encode({name: to_mlx(array) if from_mlx else array}, format)
    decoded = decode(strict_json(data) if format == "json" else data, "mlx" if to_backend else "numpy")[name]
    assert isinstance(decoded, mx.array if to_backend else np.ndarray)
    assert bits(decoded) == (array.dtype, array.shape, array.tobytes())


def known_tensors():
    return {
        "brain": mx.array([1.0, 2.0], mx.bfloat16),
        "double": np.array(1 + 2**-40),
        "fortran": np.asfortranarray([[0, 1, 2], [3, 4, 5]]),
        "odd": np.array([np.nan, -np.inf, -0.0], np.float32),
    }


@pytest.mark.parametrize("format", FORMATS)
def test_known_cases_and_the_released_format(format):
    for data in encode(known_tensors(), format), (SAMPLES / f"tensors-v1.{format}").read_bytes():
        tensors = decode(data)
        assert (tensors["brain"].dtype, tensors["brain"].view(np.uint16).tolist()) == (
            BFLOAT16,
            [0x3F80, 0x4000],
        )
        assert tensors["double"].item() == 1 + 2**-40
        assert tensors["fortran"].tolist() == [[0, 1, 2], [3, 4, 5]]
        assert repr(tensors["odd"].tolist()) == "[nan, -inf, -0.0]"


def test_others_read_our_safetensors(tmp_path):
    tensors = {name: np.arange(6).reshape(2, 3).T.astype(dtype) for name, dtype in BY_NAME.items()}
    for_mlx = {name: array for name, array in tensors.items() if name != "float64"}
    for_numpy = {name: array for name, array in tensors.items() if name != "bfloat16"}
    (tmp_path / "t.safetensors").write_bytes(encode(for_mlx))
    for loaded, given_tensors in [
        (mx.load(str(tmp_path / "t.safetensors")), for_mlx),
        (safetensors.numpy.load(encode(for_numpy)), for_numpy),
    ]:
        assert {k: bits(v) for k, v in loaded.items()} == {k: bits(v) for k, v in given_tensors.items()}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(encoding):
    text = encode({"x": [1.5]}, "json").decode()
    assert decode(f"\r\n {text}\r\n".encode(encoding))["x"].tolist() == decode(text)["x"].tolist() == [1.5]


@settings(max_examples=400)
@given(st.sampled_from(FORMATS), st.data())
def test_damage_gives_tensors_or_the_one_error(format, data):
    damaged = bytearray(encode(known_tensors(), format))
    cut = data.draw(st.integers(0, len(damaged) - 1))
    with pytest.raises(DecodeError):
        decode(damaged[:cut])
    damaged[cut] = data.draw(st.sampled_from(b'09-"[]{}e.') | st.integers(0, 255))
    try:
        assert len(decode(damaged, "mlx")) <= 4
    except DecodeError as error:
        assert str(error).startswith("cannot decode")  # noqa: PT017


def with_header(**entry):
    header = json.dumps({"x": {"dtype": "U8", "data_offsets": [0, 0]} | entry}).encode()
    return struct.pack("<Q", len(header)) + header


def as_json(version=1, **entry):
    tensors = {"x": {"dtype": "uint8", "shape": [1], "data": [1]} | entry}
    return json.dumps({"format": "rlperf.tensors", "version": version, "tensors": tensors})


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"[" * 100_000,
        pickle.dumps({"x": 1}),
        struct.pack("<Q", 2**60) + b"{}",
        with_header(shape=[2**40], data_offsets=[0, 2**40]),
        with_header(shape=[0, 2**62, 2**62]),
        with_header(shape=[0], dtype="F8_E4M3"),
        as_json(version=2),
        as_json(shape=[2**40]),
        as_json(shape=[-1]),
        as_json(data=[256]),
        as_json(data=[1.5]),
        as_json(dtype="object"),
        as_json(dtype="float16", data=[1e9]),
    ],
    ids=range(14),
)
def test_foreign_or_boastful_bytes(data):
    with pytest.raises(DecodeError):
        decode(data)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"x": print}, "tensor 'x'.*dtype"),
        ({"x": {"y": ["text", 1]}}, "tensor 'x/y'.*dtype"),
        ({"x": collections.UserDict({0: 1})}, "x: a dict's keys must be strings"),
        ({"x": [[1], [1, 2]]}, "differ in shape"),
        ({"x": [2**60 + 1, 0.5]}, "exactly"),
        ({"__metadata__": 1}, "name"),
        (np.zeros(2), "dict of arrays"),
    ],
)
def test_what_cannot_be_encoded(tensors, message):
    with pytest.raises((TypeError, ValueError), match=message):
        encode(tensors)


def test_nested_batches_keep_their_structure():
    pair = collections.namedtuple("Pair", "a b")
    batch = {
        "obs": pair(np.ones(2, ">i4"), [np.zeros(1), np.zeros(3)]),
        "r": [1, 2.5],
        "n": 2**40,
        "tag": None,
    }
    converted = to_mlx(batch)
    assert [a.dtype for a in (converted["obs"].a, converted["r"], converted["n"])] == [
        mx.int32,
        mx.float64,
        mx.int64,
    ]
    back = to_numpy(converted)
    assert [a.shape for a in back["obs"].b] == [(1,), (3,)]
    assert (back["obs"].a.tolist(), back["r"].tolist(), back["n"], back["tag"]) == (
        [1, 1],
        [1, 2.5],
        2**40,
        None,
    )


def test_stacking():
    rows = [{"obs": mx.array([n, n]), "done": n == 1} for n in range(2)]
    assert {k: v.tolist() for k, v in to_mlx(rows, stack=True).items()} == {
        "obs": [[0, 0], [1, 1]],
        "done": [0, 1],
    }
    with pytest.raises(ValueError, match="different dtypes"):
        to_numpy([np.zeros(1, np.int64), np.zeros(1, np.float32)], stack=True)


def test_values_change_only_on_request():
    batch = {"x": np.array([1 + 2**-40]), "n": np.array([2**40 + 1]), "b": mx.ones(1, mx.bfloat16)}
    assert to_numpy(to_mlx(batch))["x"].item() == 1 + 2**-40
    for rounded in to_numpy(to_mlx(batch, float_dtype=mx.float32)), to_numpy(batch, float_dtype=np.float32):
        assert [(a.dtype, a.item()) for a in rounded.values()] == [("f4", 1), ("i8", 2**40 + 1), ("f4", 1)]
    with pytest.raises(ValueError, match="float_dtype"):
        to_mlx(batch, float_dtype="int8")


def test_no_needless_copies():
    host, array = np.zeros((3, 2)).T, mx.arange(6).reshape(2, 3).T
    assert to_numpy(host) is host
    assert to_mlx(array) is array
    assert np.shares_memory(to_numpy(array), to_numpy(array))
    assert not to_numpy(array).flags.writeable


@pytest.mark.parametrize(
    "use",
    [
        "s.decode(open(sys.argv[1] + '/safetensors', 'rb').read())['x']",
        "s.decode(open(sys.argv[1] + '/json', 'rb').read())['x']",
        "s.to_numpy(mx.array([1.5], mx.bfloat16))",
        "s.to_numpy([1.5], float_dtype='bfloat16')",
        "s.decode(s.encode({'x': np.array([1.5], __import__('ml_dtypes').bfloat16)}))['x']",
    ],
)
def test_bfloat16_is_loaded_by_its_first_use(tmp_path, use):
    for format in ("safetensors", "json"):
        (tmp_path / format).write_bytes(encode({"x": np.array([1.5], BFLOAT16)}, format=format))
    program = f"""
import sys, numpy as np, mlx.core as mx, rlperf.serialization as s
s.decode(s.encode(dict(x=np.arange(3)), format="json"))
print("ml_dtypes" in sys.modules, (array := {use}).dtype, float(array[0]))
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert printed == "False bfloat16 1.5\n"


def test_mlx_arrays_never_share_numpy_memory():
    host = np.zeros(2**14, np.float32)
    converted = to_mlx(host)
    host[:] = 1
    assert not converted.any()


def test_float64_keeps_to_the_rules_of_a_gpu(monkeypatch):
    """There, it may be neither cast on the default stream nor evaluated together with other arrays."""
    casts, evaluations, astype, evaluate = [], [], mx.array.astype, mx.eval
    batch = {"double": to_mlx([0.5]), "single": mx.ones(2) + 1}
    monkeypatch.setattr(
        mx.array, "astype", lambda a, dtype, stream=None: casts.append(stream) or astype(a, dtype, stream)
    )
    monkeypatch.setattr(mx, "eval", lambda *arrays: evaluations.append(arrays) or evaluate(*arrays))
    assert to_numpy(to_mlx(batch["double"], float_dtype="float32")).tolist() == [0.5]
    assert to_numpy(to_mlx(batch["single"], float_dtype="float64")).tolist() == [2, 2]
    assert casts == [mx.cpu, mx.cpu]
    to_numpy(batch), encode({"nested": batch}), Step(batch).to_bytes()
    assert {tuple(map(type, arrays)) for arrays in evaluations} == {(mx.array,)}


def test_no_mlx_that_misreads_bfloat16_is_allowed():
    project = tomllib.loads((SAMPLES.parents[1] / "pyproject.toml").read_text())["project"]
    allowed = [r.specifier for r in map(Requirement, project["dependencies"]) if r.name == "mlx"]
    assert allowed and not any(version in range_ for range_ in allowed for version in ("0.31.0", "0.31.1"))


def test_a_reversed_axis_of_length_one_converts():
    assert to_mlx(np.arange(3).reshape(1, 3)[::-1]).tolist() == [[0, 1, 2]]


@pytest.mark.parametrize(
    "numbers", [[np.int64(2**53 + 1), 0.5], [np.uint64(2**63 + 1), np.int64(1)], deque([2**53 + 1, 0.5])]
)
def test_no_kind_of_list_rounds_a_large_integer(numbers):
    with pytest.raises(ValueError, match="exactly"):
        encode({"ids": numbers})


def test_a_masked_array_in_a_list_is_refused():
    with pytest.raises(TypeError, match="mask"):
        encode({"rows": [np.ma.array([1, 2], mask=[0, 1])]})
