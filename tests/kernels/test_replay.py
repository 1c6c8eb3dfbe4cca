import collections
import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlperf
from rlperf.kernels import ReplayBuffer


def held(buffer):
    return set(buffer.sample(10_000)["x"].tolist())


def test_wraps():
    buffer = ReplayBuffer(5)
    buffer.add({"x": np.arange(4)})
    buffer.add({"x": mx.arange(4, 7)})
    assert (len(buffer), held(buffer)) == (5, {2, 3, 4, 5, 6})


def test_samples_only_what_was_added_and_evenly():
    buffer = ReplayBuffer(300)
    buffer.add({"x": np.arange(1, 201)})
    assert held(buffer) == set(range(1, 201))
    counts = np.bincount(buffer.sample(200_000)["x"])[1:]
    assert 140 < ((counts - 1000) ** 2 / 1000).sum() < 260  # chi-squared, 199 degrees


@given(st.integers(1, 9), st.lists(st.none() | st.integers(0, 25), min_size=1, max_size=8))
def test_holds_what_a_deque_would(capacity, adds):
    buffer, expected, total = ReplayBuffer(capacity), collections.deque(maxlen=capacity), 0
    for count in [*adds, None]:
        rows = np.arange(total, total + (1 if count is None else count))
        if count is None:
            buffer.add_one({"x": total, "pair": [total, -total]})
        else:
            buffer.add({"pair": np.stack([rows, -rows], 1), "x": rows})
        expected.extend(rows.tolist())
        total += len(rows)
    assert (len(buffer), held(buffer)) == (len(expected), set(expected))
    batch = buffer.sample(20)
    assert batch["pair"].tolist() == [[x, -x] for x in batch["x"].tolist()]


def test_seeded_and_handed_out_for_good():
    buffers = [ReplayBuffer(50, seed) for seed in (1, 1, 2)]
    for buffer in buffers:
        buffer.add({"x": np.arange(50)})
    batches = [buffer.sample(30)["x"] for buffer in buffers]
    before = batches[0].tolist()
    buffers[0].add({"x": np.zeros(50, int)})
    assert batches[0].tolist() == before == batches[1].tolist() != batches[2].tolist()


@pytest.mark.parametrize("dtype", [mx.uint8, mx.int64, mx.bool_, mx.float16, mx.bfloat16, mx.float32])
def test_dtypes_are_kept(dtype):
    buffer = ReplayBuffer(3)
    buffer.add({"x": mx.ones((2, 2), dtype)})
    assert buffer.sample(2)["x"].dtype == dtype
    assert buffer.sample(1)["x"].tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"x": [9]}, "fields"),
        ({"x": [9], "y": [[1, 1]], "z": [1]}, "fields"),
        ({"x": [9], "y": [[1]]}, r"'y' must have shape \(1, 2\)"),
        ({"x": [9], "y": [[1, 1]] * 2}, "'y' must have shape"),
        ({"x": 9, "y": [1, 1]}, "'x' must have shape"),
        ({"x": [9], "y": [[0.5, 1]]}, "'y' is stored as uint8"),
        ({"x": [9], "y": [[300, 1]]}, "do not fit"),
        ({"x": [9], "y": [["a", "b"]]}, "not an array of numbers"),
        ([9], "expected a dict"),
    ],
)
def test_bad_add_changes_nothing(rows, message):
    buffer = ReplayBuffer(2)
    buffer.add({"x": [1, 2], "y": np.zeros((2, 2), np.uint8)})
    with pytest.raises(ValueError, match=message):
        buffer.add(rows)
    assert (len(buffer), held(buffer)) == (2, {1, 2})


def test_bad_first_add_fixes_no_layout():
    buffer = ReplayBuffer(2)
    with pytest.raises(ValueError, match="add_one"):
        buffer.add({"obs": np.zeros(4), "reward": 1.0})
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
    buffer.add_one({"x": 1.5})
    assert held(buffer) == {1.5}
    with pytest.raises(MemoryError, match="more than this machine"):
        ReplayBuffer(1e9).add_one({"x": np.zeros((1000, 1000))})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda buffer: pickle.loads(pickle.dumps(buffer))])
def test_copies_work(clone):
    buffer = ReplayBuffer(2)
    buffer.add_one({"x": mx.array(1, mx.bfloat16)})
    twin = clone(buffer)
    twin.add_one({"x": 2.0})
    assert (held(buffer), held(twin)) == ({1}, {1, 2})


def test_600_000_single_adds_in_bounded_memory():
    buffer, row = ReplayBuffer(1000), {"x": mx.ones(8)}

    def fill():
        for _ in range(600_000):
            buffer.add_one(row)

    usage = rlperf.measure_memory(fill)
    assert usage.python_peak + usage.mlx_peak < 2**20
    assert len(buffer) == 1000


def test_threads_add_whole_rows():
    def fill(start):
        for value in range(start, start + 3000, 3):
            rows = np.arange(value, value + 3)
            buffer.add({"a": rows[:2], "b": -rows[:2]})
            buffer.add_one({"a": rows[2], "b": -rows[2]})

    buffer, interval = ReplayBuffer(9000), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(3) as threads:
            list(threads.map(fill, [0, 3000, 6000]))
    finally:
        sys.setswitchinterval(interval)
    batch = copy.deepcopy(buffer).sample(200_000)
    assert (batch["a"] == -batch["b"]).all() and set(batch["a"].tolist()) == set(range(9000))


def test_a_mask_leaves_rows_out():
    buffer = ReplayBuffer(8)
    buffer.add({"a": [1, 2, 3]}, mask=np.zeros(3, bool))
    buffer.add({"a": [1, 2, 3]}, mask=[True, False, True])
    with pytest.raises(ValueError, match="mask must be bools"):
        buffer.add({"a": [1, 2, 3]}, mask=[0, 1, 2])
    assert (len(buffer), set(buffer.sample(99)["a"].tolist())) == (2, {1, 3})


@pytest.mark.parametrize("dtype", ["float32", np.float32, float, mx.float32])
def test_declared_dtypes(dtype):
    buffer = ReplayBuffer(8, dtypes={"reward": dtype})
    buffer.add_one({"reward": 0})
    buffer.add_one({"reward": 0.5})
    assert set(buffer.sample(99)["reward"].tolist()) == {0, 0.5}
    with pytest.raises(ValueError, match="dtypes names"):
        ReplayBuffer(8, dtypes={"rewrad": dtype}).add_one({"reward": 0})


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float16", 7e4),
        ("float16", -70_000),
        ("float32", 1e39),
        (mx.bfloat16, 1e39),
        ("float16", np.float32(7e4)),
    ],
)
def test_a_float_that_would_become_infinite_is_refused(dtype, value):
    buffer = ReplayBuffer(1, dtypes={"y": dtype})
    buffer.add_one({"x": 1, "y": 0.5})
    with pytest.raises(ValueError, match=r"'y' .* do not fit"):
        buffer.add_one({"x": 2, "y": value})
    with pytest.raises(ValueError, match=r"'y' .* do not fit"):
        buffer.add({"x": [2, 3], "y": [np.inf, value]})
    assert held(buffer) == {1}
    buffer.add_one({"x": 4, "y": -np.inf})
    assert buffer.sample(1)["y"].item() == -np.inf


@pytest.mark.parametrize(("rows", "mask"), [({"x": [300], "r": [1]}, None), ({"x": [3], "r": [1]}, [1, 0])])
def test_a_refused_first_add_fixes_no_layout(rows, mask):
    buffer = ReplayBuffer(4, dtypes={"x": "uint8"})
    with pytest.raises(ValueError, match=r"do not fit|mask must"):
        buffer.add(rows, mask)
    buffer.add_one({"x": 3, "r": 0.5})
    assert buffer.sample(1)["r"].item() == 0.5


def test_rows_are_skipped_by_an_envs_own_flags():
    buffer, terminated, truncated = ReplayBuffer(8), mx.array([1, 0, 0]) > 0, mx.array([0, 0, 1]) > 0
    for _ in range(2):
        buffer.add({"x": mx.array([1, 2, 3])}, skip=(terminated, truncated))
    buffer.add({"x": mx.array([4, 5, 6])}, skip=[True, True, False])
    with pytest.raises(ValueError, match="skip must be bools"):
        buffer.add({"x": [1, 2]}, skip=(terminated,))
    assert (len(buffer), held(buffer)) == (3, {2, 6})


@pytest.mark.parametrize(
    "odd", [np.ma.array(np.ones(2, np.uint8), mask=[0, 1]), b"ab", np.datetime64(1, "s")]
)
def test_a_buffer_that_is_no_plain_array_is_refused_at_any_add(odd):
    buffer = ReplayBuffer(9)
    buffer.add({"x": np.ones(2, np.uint8)})
    with pytest.raises(ValueError, match="not an array of numbers"):
        buffer.add({"x": odd})
