"""Verdicts on what plain calls return."""

import dataclasses
import enum
import itertools
import os
import time

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf.outputs import sources
from rlperf.outputs.fields import flatten
from rlperf.outputs.verdicts import Fingerprint
from tests.support.outputs import compare

A, B = np.random.default_rng(0).standard_normal((2, 300, 300), np.float32)
VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(), st.floats(), st.text(), st.binary()),
    lambda parts: st.one_of(st.lists(parts), st.tuples(parts, parts), st.dictionaries(st.text(), parts)),
    max_leaves=8,
)


@dataclasses.dataclass
class Result:
    values: object


def verdict(old, new):
    return compare(lambda: old, lambda: new, None).verdict


@given(VALUES, st.integers(0, 2**62))
def test_any_value_equals_itself_and_shows_a_change_beside_it(value, number):
    assert verdict((value, number), (value, number)) == "identical"
    assert verdict((value, number), (value, number + 1)) == "differs"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (A @ B, A[:, ::-1] @ B[::-1], "close"),
        (A @ B, A @ B * 1.001, "differs"),
        (A.astype(float) @ B, A @ B, "close"),
        (0.1 + 0.2, 0.3, "close"),
        (1e6, 1e6 + 1, "differs"),
        (1e-20, 2e-20, "differs"),
        (np.inf, 1e308, "differs"),
        ([np.nan, -0.0], [-np.nan, 0.0], "identical"),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]], np.int8), "identical"),
        (np.zeros(3), np.zeros((3, 1)), "differs"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "identical"),
        ({"a": 1}, {"a": 1, "b": 2}, "differs"),
        ({1, 9, 17}, {17, 9, 1}, "identical"),
        (Result(mx.array([1.0], mx.bfloat16)), Result(np.array([1.004], ml_dtypes.bfloat16)), "close"),
        (Result(mx.array([1.0], mx.bfloat16)), Result(mx.array([1.1], mx.bfloat16)), "differs"),
        (np.float32([-1e9] * 6 + [0.2]), np.float32([-1e9] * 6 + [0.9]), "differs"),
        (np.float16([251]), np.float16([252]), "differs"),
        (((1.0, 2.0), (3.0, 4.0)), np.array([[1.0, 2.0], [3.0, 4.0]]), "identical"),
        ((1.0, 2.0), [1.0, 2.5], "differs"),
        ({1: [np.float32(1), 2.0], 2: []}, {np.int64(1): [1.0, 2.0], 2: np.zeros(0)}, "identical"),
        ([1, 2], [], "differs"),
        ((1, enum.Enum("E", "A B").A), (1, enum.Enum("E", "A B").B), "differs"),
        ((1, [object()]), (1, [object(), object()]), "differs"),
        (np.array([1j]), [2j], "differs"),
        (np.array(["a", "b"]), np.array(["a", "c"]), "differs"),
    ],
)
def test_rounding_is_judged_by_the_dtype(old, new, expected):
    assert verdict(old, new) == expected


@pytest.fixture
def busy_clock(clock, monkeypatch):
    """Is every clock of a machine that pauses the process for 4 ms whenever it asks for its CPU time."""

    def process_time():
        clock.advance(0.004)
        return 0.0

    fakes = [process_time if real is time.process_time else clock for real in sources._CLOCKS]
    monkeypatch.setattr(sources, "_CLOCKS", fakes)
    return clock


@pytest.mark.parametrize(("key", "per_second"), [("took", 1), ("elapsed_ms", 1e3)])
def test_a_time_is_no_result(busy_clock, key, per_second):
    durations = itertools.count(50e-6, 7e-6)

    def timed(value):
        def call():
            start = busy_clock()
            busy_clock.advance(next(durations))
            return {"value": value, key: (busy_clock() - start) * per_second, "at": start}

        return call

    assert compare(timed(1), timed(1), None).verdict == "identical"
    assert (
        compare(timed(1), timed(2), None).note
        == "result['value'] is 1 at base and 2 at head; result['at'] was not compared, since it changes from "
        "run to run (and 1 more)"
    )


def test_what_is_left_when_times_are_taken_out(busy_clock):
    assert compare(busy_clock, busy_clock, None).verdict is None
    assert compare(lambda: 0.0, itertools.count(1e6).__next__, None).verdict == "unrepeatable"
    assert compare(lambda: {"time": 1.5}, lambda: {"time": 2.5}, None).verdict == "differs"
    noisy = [lambda: {"episodes": 10, "success_rate": 0.9 + np.random.default_rng().random() / 100}] * 2
    assert compare(*noisy, None).verdict == "unrepeatable"
    assert compare(lambda: os.urandom(16), lambda: b"", None).verdict == "unrepeatable"


def test_a_value_that_holds_itself_or_is_endless():
    root = Result([])
    root.values += [Result((root, number)) for number in range(18)]
    assert len(flatten("result", root)) == 18
    for child in root.values:
        child.values += tuple(root.values)
    with pytest.raises(ValueError, match="over 200,000 parts"):
        flatten("result", root)


def test_long_text_is_shown_where_it_differs():
    note = compare(lambda: "a" * 500 + "b", lambda: "a" * 500 + "c", None).note
    assert "ab' at base" in note and len(note) < 120


def test_a_fingerprint_matches_only_if_all_of_the_shorter_one_is_in_the_longer():
    long, short, other = map(Fingerprint.parse, ["1:0a 2:0b 4:0c", "1:0a 2:0b", "1:0a 2:0b 3:0d"])
    assert long.matches(short) and short.matches(long) and not long.matches(other)
    assert Fingerprint.parse(str(long)) == long
