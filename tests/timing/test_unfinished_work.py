"""Functions that return before their work is done."""

import asyncio
import sys
import types
from concurrent.futures import Future

import mlx.core as mx
import pytest

import rlperf
from rlperf.timing import lazy
from tests.support.made_up import measurement
from tests.support.toy_envs import Counting


def test_a_coroutine_is_awaited(clock):
    async def work():
        await asyncio.sleep(0)
        clock.advance(0.02)

    for fn in (work, lambda: work()):
        m = rlperf.measure(fn)
        assert (m.seconds, m.first_call) == pytest.approx((0.02, 0.02))

    async def inside_a_loop():
        with pytest.raises(TypeError, match="to_thread"):
            rlperf.measure(work)
        return await asyncio.to_thread(rlperf.measure, work)

    assert asyncio.run(inside_a_loop()).seconds == pytest.approx(0.02)


async def async_generator():
    yield


@pytest.mark.parametrize(
    "fn",
    [
        lambda: (n for n in range(3)),
        lambda: map(abs, [1]),
        async_generator,
        Future,
        lambda: [Future()],
        lambda: {"a": asyncio.sleep(0)},
    ],
)
@pytest.mark.parametrize("timer", [rlperf.measure, rlperf.measure_memory])
def test_other_promises_are_refused(timer, fn):
    with pytest.raises(TypeError, match="before its work is done"):
        timer(fn)


def test_lazy_work_that_is_stored_is_warned_of_and_timed(clock, monkeypatch):
    real, model = mx.eval, types.SimpleNamespace(weights=mx.ones(3))
    monkeypatch.setattr(mx, "eval", lambda arrays: (real(arrays), clock.advance(0.009)))

    def update():
        model.weights -= 1

    with pytest.warns(UserWarning, match="stores lazy MLX work") as caught:
        assert rlperf.measure(update, 0.1).seconds == pytest.approx(0.009)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_stored_work_that_is_finished_gets_no_warning():
    model = types.SimpleNamespace(weights=mx.ones(3) * 2)

    def update():
        model.weights = model.weights + 1
        mx.eval(model.weights)

    assert rlperf.measure(update, 0.01).count


def test_searching_a_large_info_is_not_billed_to_a_jax_env(clock, monkeypatch):
    class JaxArray:
        def block_until_ready(self):
            clock.advance(0.002)

    class Env(Counting):
        def step(self, action):
            return JaxArray(), 0.0, False, False, {"rows": [[0], [1]]}

    children = lazy._children
    monkeypatch.setattr(
        lazy, "_children", lambda v: (clock.advance(0.01 * isinstance(v, list)), children(v))[1]
    )
    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(Array=JaxArray))
    assert rlperf.measure_step(Env()).seconds == pytest.approx(0.002)


def test_a_huge_gain_can_be_read():
    text = str(rlperf.compare(measurement([1, 1]), measurement([2e-4, 2e-4])))
    assert "0.000200x the time of old, or 1/5,000" in text
