import collections
import dataclasses
import json
import os
import sys
import types

import mlx.core as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlperf
from rlperf import Measurement
from rlperf.timing import lazy
from tests.support.made_up import measurement
from tests.support.repos import SAMPLES
from tests.support.versions import older

SAMPLE = SAMPLES / "measurement-v1.json"


def test_first_call_is_reported_apart(clock):
    costs = iter([0.1])
    m = rlperf.measure(lambda: clock.advance(next(costs, 0.001)))
    assert m.first_call == pytest.approx(0.1)
    assert (m.seconds, m.rate, *m.interval) == pytest.approx((0.001, 1000, 0.001, 0.001))
    assert m.count == pytest.approx(900, abs=10)
    assert "1.00 ms/call" in str(m)
    assert "first call 100 ms" in str(m)


@pytest.mark.parametrize("cost", [1e-6, 1e-3, 0.04])
def test_run_takes_about_its_duration(clock, cost):
    rlperf.measure(lambda: clock.advance(cost), duration=0.5)
    assert 0.5 <= clock.now <= 0.65


def test_slow_function_still_gets_an_interval(clock):
    m = rlperf.measure(lambda: clock.advance(5), duration=0.1, unit="byte", units_per_call=1000)
    assert (m.seconds, m.count, clock.now) == (0.005, 3000, 25)


@pytest.mark.parametrize("duration", [0, -1, float("nan"), float("inf"), "1", None, 1e9])
def test_bad_duration(duration):
    with pytest.raises(ValueError, match="duration"):
        rlperf.measure(lambda: None, duration)


def test_a_result_passed_in_place_of_a_function():
    with pytest.raises(TypeError, match="lambda"):
        rlperf.measure(np.zeros(3))


@dataclasses.dataclass
class Box:
    value: object


@dataclasses.dataclass(slots=True)
class SlottedBox:
    value: object


def cyclic(value):
    items = [value]
    items.append(items)
    return items


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: {"a": (1, [x])},
        lambda x: (Box({"a": x}),),
        SlottedBox,
        lambda x: collections.namedtuple("Pair", "a b")(0, x),
        lambda x: collections.deque([x]),
        lambda x: types.SimpleNamespace(a=x),
        lambda x: types.MappingProxyType({"a": x}),
        cyclic,
    ],
)
def test_lazy_mlx_work_is_done_on_the_clock(clock, monkeypatch, wrap):
    def evaluate(arrays):
        real(arrays)
        clock.advance(0.01 * len(arrays))

    real = mx.eval
    monkeypatch.setattr(mx, "eval", evaluate)
    assert rlperf.measure(lambda: wrap(mx.ones(3) * 2), 0.1).seconds == pytest.approx(0.01)


def test_finish_really_computes():
    result = Box(mx.arange(2**18) + 1)
    before = mx.get_active_memory()
    lazy.finish(result)
    assert mx.get_active_memory() - before >= 2**20 - 100


def test_jax_and_torch_are_waited_for(clock, monkeypatch):
    class JaxArray:
        def block_until_ready(self):
            clock.advance(0.002)

    class Tensor:
        device = collections.namedtuple("Device", "type")("mps")

    mps = types.SimpleNamespace(synchronize=lambda: clock.advance(0.003))
    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(Array=JaxArray))
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(Tensor=Tensor, mps=mps))
    assert rlperf.measure(lambda: [JaxArray(), Tensor(), Tensor()], 0.1).seconds == pytest.approx(0.005)


def test_interval_covers_the_truth_19_times_in_20():
    rng = np.random.default_rng(0)
    intervals = [measurement(rng.gamma(16, 1 / 16, 100).tolist()).interval for _ in range(600)]
    assert 0.92 < np.mean([low <= 1 <= high for low, high in intervals]) < 0.98


@given(st.lists(st.floats(1e-9, 100), min_size=2, max_size=40))
def test_interval_is_positive_and_holds_the_estimate(samples):
    m = measurement(samples)
    assert 0 < m.interval[0] <= m.seconds <= m.interval[1]


def test_save_and_load(tmp_path):
    m = rlperf.measure(lambda: None, 0.01)
    m.save(tmp_path / "new folder" / "m.json")
    assert Measurement.load(tmp_path / "new folder" / "m.json") == m
    assert m.context["versions"]["numpy"] == np.__version__
    assert {"machine", "device", "blas"} <= set(m.context)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_released_format_opens(tmp_path, encoding):
    (tmp_path / "m.json").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    m = Measurement.load(tmp_path / "m.json")
    assert (m.seconds, m.count, m.unit, m.episodes, m.reset_share) == (
        pytest.approx(2.5e-3),
        40,
        "step",
        2,
        0.25,
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer"),
        ({"format": "other"}, "expected the format"),
        ({"samples": [1]}, "damaged"),
        ({"samples": ["a", "b"]}, "damaged"),
        ({"counts": [0, 1]}, "damaged"),
    ],
)
def test_bad_file_names_its_fault(tmp_path, change, message):
    (tmp_path / "m.json").write_text(json.dumps(json.loads(SAMPLE.read_text()) | change))
    with pytest.raises(ValueError, match=f"m.json.*{message}"):
        Measurement.load(tmp_path / "m.json")


def test_interrupted_save_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    measurement([1, 2]).save(tmp_path / "m.json")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        measurement([3, 4]).save(tmp_path / "m.json")
    assert Measurement.load(tmp_path / "m.json").samples == (1, 2)
    assert os.listdir(tmp_path) == ["m.json"]


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ([2, 2.01] * 5, "slower"),
        ([0.5] * 10, "faster"),
        ([1.02] * 10, "same"),
        ([0.5, 2] * 5, "inconclusive"),
    ],
)
def test_compare_measurements(new, verdict):
    c = rlperf.compare(measurement([1, 1.001] * 5), measurement(new))
    assert c.verdict == verdict
    assert c.interval[0] < c.ratio < c.interval[1]
    assert c.ratio == pytest.approx(np.mean(new), rel=0.001)


def test_alternation_cancels_drift(clock):
    def costing(seconds):
        return lambda: clock.advance(seconds * (1 + clock.now))

    c = rlperf.compare(costing(1e-4), costing(1.2e-4))
    assert (c.verdict, c.ratio) == ("slower", pytest.approx(1.2, rel=0.02))


def test_compare_refuses_unlike_things():
    with pytest.raises(ValueError, match="per call with seconds per step"):
        rlperf.compare(measurement([1, 2]), measurement([1, 2], "step"))
    with pytest.raises(TypeError, match="one of each"):
        rlperf.compare(measurement([1, 2]), print)
    with pytest.warns(UserWarning, match="machine"):
        rlperf.compare(measurement([1, 2]), measurement([1, 2], context={"machine": "other"}))


def test_sections(clock):
    sections = rlperf.Sections()

    @sections("update")
    def update():
        clock.advance(3)
        return "result"

    for _ in range(2):
        with sections("train"):
            clock.advance(1)
            assert update() == "result"
    with pytest.raises(KeyError), sections("a\nb"):
        raise KeyError(clock.advance(2))
    assert sections.seconds == {"train": 8, "train/update": 6, "a\nb": 2}
    rows = [line.split() for line in str(sections).splitlines()[2:]]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        ("train", "2", "80.0%"),
        ("train/update", "2", "60.0%"),
        ("a\\nb", "1", "20.0%"),
    ]


def test_peak_memory_forgets_earlier_work(device):
    mx.eval(mx.arange(2**24))
    usage = rlperf.measure_memory(lambda: mx.arange(2**18))
    assert usage.mlx_peak == pytest.approx(2**20, rel=0.1)
    assert usage.mlx_active == pytest.approx(2**20, rel=0.1)
    assert usage.mlx_cache < 2**18


def test_cache_is_reported_apart_and_can_be_cleared(device):
    usage = rlperf.measure_memory(lambda: mx.eval(mx.arange(2**18)))
    assert usage.mlx_active < 2**16
    if device == "cpu" and older("mlx", "0.32") and not mx.metal.is_available():
        assert usage.mlx_cache == 0  # its allocator keeps nothing
    else:
        assert usage.mlx_cache >= 2**20
    rlperf.clear_memory_cache()
    assert mx.get_cache_memory() == 0


def test_numpy_memory():
    usage = rlperf.measure_memory(lambda: np.ones(2**22, np.uint8)[: 2**20].copy())
    assert (usage.python_held, usage.python_peak) == pytest.approx((2**20, 5 * 2**20), rel=0.05)
    assert "MiB" in str(usage)
