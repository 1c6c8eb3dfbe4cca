"""Kernels that are generated from an env's MLX functions, against MLX itself."""

import random
from unittest import mock

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest

from rlperf.kernels import PPO, forms, make_vec, register_env
from rlperf.kernels.envs.dynamics import DYNAMICS
from tests.support.traced import EDGES, by_kernel, expression, traced_and_eager
from tests.support.versions import needs

pytestmark = pytest.mark.usefixtures("uncompiled")


@pytest.fixture(autouse=True)
def registry():
    with mock.patch.dict(DYNAMICS), mock.patch.dict(gym.registry):
        yield


@pytest.mark.parametrize("seed", range(3))
def test_random_expressions(device, seed):
    rng = np.random.default_rng(seed)
    expressions = [expression(rng, 4) for _ in range(60)]
    rows = rng.integers(-24, 25, (3, 500)) / 8
    traced, eager = traced_and_eager(lambda x: [one(x) for one in expressions], rows)
    assert len(np.unique(eager)) > 200
    np.testing.assert_allclose(traced, eager, rtol=1e-5, atol=1e-5)


@needs("mlx", "0.32.5", "0.31.2 takes log and log2 of one slice for the same operation")
def test_functions_are_accurate_to_rounding_also_at_their_edges():
    unary = (
        "exp expm1 log log2 log10 log1p sqrt tanh sinh cosh sin cos tan arcsin arccos arctan floor ceil round"
    )
    binary = "arctan2 power logaddexp minimum maximum"
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((2, 20_000)) * 10 ** rng.uniform(-3, 1.5, (2, 20_000))
    rows = np.hstack([rows, np.reshape(np.meshgrid(EDGES, EDGES), (2, -1))]).astype(np.float32)

    def each(xp, x):
        return [getattr(xp, name)(x[0]) for name in unary.split()] + [
            getattr(xp, name)(x[0], x[1]) for name in binary.split()
        ]

    with mx.stream(mx.cpu), np.errstate(all="ignore"):
        traced = by_kernel(lambda x: each(mx, x), rows)
        exact = np.array(each(np, rows.astype(float))).astype(np.float32)
    for name, got, wanted in zip(f"{unary} {binary}".split(), traced, exact, strict=True):
        got, wanted = np.arctan([got, wanted]) if name == "tan" else (got, wanted)  # which has poles
        atol = 2e-7 if name in ("cos", "tan", "logaddexp") else 1e-9 if name == "sin" else 1e-37
        np.testing.assert_allclose(got, wanted, 4e-6 if name == "power" else 6e-7, atol, err_msg=name)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_an_integer_has_the_width_of_its_dtype(device, dtype):
    def function(x):
        small = (x - 500 * dtype.startswith("int")).astype(getattr(mx, dtype))
        large = (small[0] * 1103515245 + 12345) * 1103515245
        extremes = mx.array(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1, 2, 3], dtype))
        results = [
            large,
            large % 1000003,
            large // (small[1] * 0 + 1000003) if dtype.startswith("u") else mx.abs(large) // 1000003,
            small[0] << (x[1] % np.iinfo(dtype).bits).astype(small.dtype),
            mx.maximum(large, small[1]),
            mx.where(x[0] > 500, large, -large) ^ extremes[x[1].astype(mx.int32) % 5],
        ]
        return [(one >> at) & 0xFFFF for one in results for at in range(0, np.iinfo(dtype).bits, 16)]

    np.testing.assert_array_equal(
        *traced_and_eager(function, np.random.default_rng(0).integers(0, 1000, (2, 99)))
    )


def test_tables_and_a_fields_own_entries(device):
    def function(x):
        index, envs = x[:2].astype(mx.int32), mx.arange(x.shape[1])
        table, hot = mx.arange(30.0).reshape(5, 6) ** 2, mx.arange(6)[:, None] == index[0]
        changed = x + 0
        changed[2:4] = x[:2]
        changed[index[1], envs] = -1
        parts = [
            table[index[0] % 5, index[1]],
            table[:2, -1 - index[0]],
            mx.array([3, 1, 4])[index[0] % 3],
            x[index[0], envs],
            mx.take_along_axis(x, index, 0),
            x.at[index[0], envs].add(x[5]),
            mx.where(hot, 7, mx.roll(x, 1, 0)),
            changed,
            table @ x,
            mx.cumsum(x[::-1], 0),
            *(
                reduce(x, axis=0)
                for reduce in (mx.sum, mx.min, mx.max, mx.mean, mx.argmin, mx.argmax, mx.prod)
            ),
            (x > 2).sum(0),
            (x > 4).any(0) & ~(x > 0).all(0),
            mx.linalg.norm(x.reshape(2, 3, -1), axis=1),
        ]
        return [*mx.concatenate([part.reshape(-1, x.shape[1]).astype(mx.float32) for part in parts])]

    np.testing.assert_allclose(
        *traced_and_eager(function, np.random.default_rng(0).integers(0, 6, (6, 99))), 1e-6
    )


def register(advance, size=1):
    register_env(
        "Own-v0",
        state={"x": size},
        observation_space=gym.spaces.Box(-9, 9, (size,)),
        action_space=gym.spaces.Discrete(2),
        max_episode_steps=3,
        start=lambda uniform: {"x": [uniform(0)] * size},
        advance=advance,
        observe=lambda s: s.x,
    )


def test_an_index_outside_stands_for_the_nearest_entry():
    def advance(s, action):
        board = mx.broadcast_to(mx.arange(4.0)[:, None], s.x.shape)
        return (
            {"x": board.at[action * 10**6, mx.arange(action.size)].add(5)},
            mx.arange(9.0)[action * 99],
            False,
        )

    register(advance, size=4)
    with mx.stream(mx.cpu):
        envs = make_vec("Own-v0", 2, form="fused")
        envs.reset(seed=0)
        obs, rewards, *_ = envs.step(np.arange(2))
    assert (obs.tolist(), rewards.tolist()) == ([[5, 1, 2, 3], [0, 1, 2, 8]], [0, 8])


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_a_constant_is_the_same_for_every_env(form, shape):
    register(lambda s, action: ({"x": mx.arange(3).reshape(shape)}, 0, False), size=3)
    envs = make_vec("Own-v0", 3, form=form)
    envs.reset(seed=0)
    assert envs.step(np.zeros(3, int))[0].tolist() == [[0, 1, 2]] * 3


def test_a_step_draws_numbers_of_its_own(device):
    register(lambda s, action, uniform: ({"x": [uniform(0), uniform(1)]}, 0, False), size=2)

    def played(form):
        envs = make_vec("Own-v0", 4000, form=form, output="numpy")
        seen = [envs.reset(seed=1)[0][:, :1], *(envs.step(np.zeros(4000, int))[0] for _ in range(7))]
        return np.hstack(seen[:4] + seen[5:])  # the fourth step starts an episode

    draws = played("fused")
    np.testing.assert_array_equal(draws, played("portable"))
    assert np.abs(np.corrcoef(draws.T) - np.eye(13)).max() < 0.06
    assert np.abs(np.sort(draws, 0).T - np.linspace(0, 1, 4000)).max() < 0.035


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (mx.erf, "its advance uses MLX's Erf"),
        (lambda x: x - x.mean(), "mixes several envs' values"),
        (lambda x: x + mx.arange(x.size), "depends on their number or order"),
        (lambda x: x.astype(mx.float16), "computes in float16"),
    ],
)
def test_what_cannot_be_traced_is_named_and_runs_portably(change, reason, monkeypatch):
    monkeypatch.setattr(forms, "_warned", set())
    register(lambda s, action: ({"x": change(s.x)}, 0, False))
    with mx.stream(mx.cpu):
        with pytest.warns(RuntimeWarning, match=reason):
            ppo = PPO(envs := make_vec("Own-v0", 2), rollout_steps=4)
        assert (envs.form, ppo.rollout_method, ppo.update_method) == ("portable", "stepwise", "fused")
        assert reason in ppo.why_not_faster
        with pytest.raises(RuntimeError, match=reason):
            make_vec("Own-v0", form="fused")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x if x > 0 else -x, r"test_tracing.py:\d+ .* Use mx.where in place of `if`"),
        (lambda x: x + mx.random.uniform(shape=x.shape), "draw with `uniform`"),
        (lambda x: x + (random.random() < 1e-9), "draw with `uniform`"),
        (lambda x: x + (np.random.random() < 1e-9), "draw with `uniform`"),
        pytest.param(
            lambda x: np.clip(x, 0, 1),
            r"test_tracing.py:\d+ .* MLX's functions",
            marks=needs("mlx", "0.32.5", "0.31.2 raises only after the function has returned"),
        ),
        (lambda x: mx.ones(3)[x], r"add \.astype"),
        (lambda x: [1, 2][x.astype(mx.int32)], "make the list an mx.array"),
        (lambda x: x + mx.ones(2), "The envs are the last axis"),
    ],
)
def test_what_neither_form_can_do_is_refused(form, change, message):
    register(lambda s, action: ({"x": change(s.x)}, 0, False))
    with pytest.raises(ValueError, match=message):
        make_vec("Own-v0", 2, form=form)
