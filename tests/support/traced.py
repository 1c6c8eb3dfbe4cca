"""MLX functions to trace, and a way to run one as a kernel."""

import operator
from unittest import mock

import gymnasium as gym
import mlx.core as mx
import numpy as np

from rlperf.kernels import make_vec, register_env
from rlperf.kernels.envs.dynamics import DYNAMICS

EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 1e-7, 88.0, -87.0, 100.0, -1e4, np.inf, -np.inf, np.nan]

# The little of Metal's own that the kernels use.
METAL_LIBRARY = """
struct uint3 { unsigned x, y, z; };
template <class To, class From> To as_type(From x) { return __builtin_bit_cast(To, x); }
#define SAME(name) template <class... X> float name(X... x) { return __builtin_##name##f(x...); }
namespace metal { SAME(floor) SAME(ceil) SAME(rint) SAME(sqrt) SAME(fma) SAME(fabs) SAME(copysign) }
"""


def _whole(x):
    return mx.clip(x, -99, 99).astype(mx.int32)


def _odd(x):
    return 2 * _whole(x) + 1


# On eighths, these round in the same way in any order, so that a later comparison cannot flip.
_EXACT = [
    *(operator.add, operator.sub, operator.mul, mx.minimum, mx.maximum),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    *(mx.logical_and, mx.logical_or, lambda a, b: mx.where(a > b, a, -b)),
    lambda a, b: mx.floor(a) + mx.ceil(b),
    lambda a, b: mx.round(a) * mx.sign(b),
    lambda a, b: mx.abs(a) % 1.25 + b // 0.5,
    lambda a, b: _whole(a) % _odd(b),
    lambda a, b: _whole(a) // _odd(b),
    lambda a, b: (_whole(a) ^ _whole(b)) & 29 | 2,
    lambda a, b: (_whole(a) << 2) >> (_whole(b) & 3),
    lambda a, b: _whole(a).astype(mx.uint8) + _whole(b).astype(mx.uint8),
    lambda a, b: mx.array([5, -1, 0.5, 2, 8, 3, 1])[_whole(a) % 7] * b,
    lambda a, b: _whole(a) ** 2 - b,
]
_SMOOTH = [mx.tanh, mx.sigmoid, mx.cos, mx.arctan, lambda x: mx.exp(-x * x), lambda x: mx.log(1 + x * x) / 3]


def _exact(rng, depth):
    if not depth:
        row, constant = rng.integers(3).item(), rng.integers(-8, 9).item() / 4
        return (lambda x: x[row]) if rng.random() < 0.8 else (lambda x: mx.array(constant))
    function, a, b = rng.choice(_EXACT), _exact(rng, depth - 1), _exact(rng, rng.integers(depth))
    return lambda x: mx.clip(function(a(x), b(x)).astype(mx.float32), -64, 64)


def expression(rng, depth):
    """A random function of three rows."""
    inner, outer = _exact(rng, depth), rng.choice([*_SMOOTH, *[operator.neg] * len(_SMOOTH)])
    return lambda x: outer(inner(x)) + mx.zeros_like(x[0])


def dynamics_of(function, size):
    """An env whose action is the function's rows, and whose observation is then what that gives."""
    results = len(function(mx.zeros((size, 2))))
    with mock.patch.dict(DYNAMICS), mock.patch.dict(gym.registry):
        register_env(
            "Function-v0",
            state={"y": results},
            observation_space=gym.spaces.Box(-np.inf, np.inf, (results,)),
            action_space=gym.spaces.Box(0, 1, (size,)),
            max_episode_steps=9,
            start=lambda uniform: {"y": 0},
            advance=lambda s, action, uniform: ({"y": function(action)}, uniform(0), False),
            observe=lambda s: s.y,
            verify=False,
        )
        return DYNAMICS["Function-v0"]


def by_kernel(function, rows):
    """What it gives for each column."""
    rows = np.asarray(rows, np.float32)
    with mock.patch.dict(DYNAMICS, {"Function-v0": dynamics_of(function, len(rows))}):
        envs = make_vec("Function-v0", rows.shape[1], form="fused", output="numpy")
    envs.reset(seed=0)
    return envs.step(rows.T)[0].T


def traced_and_eager(function, rows):
    return by_kernel(function, rows), np.array(mx.stack(function(mx.array(np.float32(rows)))))


def mixture(x):
    """One of each kind of operation, on two rows."""
    whole = _whole(9 * x[0])
    return [
        mx.arange(7.0)[whole % 7] + whole // _odd(x[1]),
        mx.exp(x[0]) + mx.tanh(x[1]) + mx.log1p(mx.abs(x[1])) + mx.abs(x[0]) ** x[1],
        mx.arctan2(x[0], x[1]) + mx.sqrt(mx.abs(x[0])) + mx.round(x[1]) + mx.ceil(x[0]) + x[1] % 0.25,
    ]


MIXTURE = dynamics_of(mixture, 2)


def assert_the_mixture_is_right():
    traced, eager = traced_and_eager(mixture, np.random.default_rng(0).uniform(-3, 3, (2, 67)))
    np.testing.assert_allclose(traced, eager, rtol=1e-5, atol=1e-5)
