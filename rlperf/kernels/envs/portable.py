"""One step with autoreset, as a pure MLX function: the reference for fused/source/env_step.inc."""

import contextlib
import functools
import os
import random
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.kernels.envs.dynamics import Dynamics, Fields, Uniform

# (settings, state, clock, actions) -> state, clock, obs, rewards, terminated, truncated[, final_obs, done]
Transition = Callable[[mx.array, mx.array, mx.array, mx.array], list[mx.array]]

_GOLDEN = 0x9E3779B9
_ADVICE = {
    "to Python scalars|during function transformations": (
        "needs an array's value in Python, but that array holds all the envs. Use mx.where in place of `if`; "
        "&, | and ~ in place of `and`, `or` and `not`; MLX's functions and tables in place of Python's and "
        "NumPy's; and float(...) around a NumPy number"
    ),
    "Indices must be integral": "indexes with floats, as a state's fields are; add .astype(mx.int32)",
    "converted to an index|not array$": "indexes a list with an array; make the list an mx.array",
    "be broadcast": "has shapes that do not fit. The envs are the last axis; a constant needs [:, None]",
}


def _unsigned(value: int) -> mx.array:
    return mx.array(value % 2**32, mx.uint32)


def _scrambled(x: mx.array) -> mx.array:
    x = (x ^ (x >> 16)) * _unsigned(0x85EBCA6B)
    x = (x ^ (x >> 13)) * _unsigned(0xC2B2AE35)
    return x ^ (x >> 16)


def _episode_bits(settings: mx.array, episodes: mx.array) -> mx.array:
    envs = mx.arange(episodes.size, dtype=mx.uint32)
    counted = _scrambled(envs ^ settings[2]) + episodes.astype(mx.uint32) * _unsigned(_GOLDEN)
    return _scrambled(counted ^ settings[3])


def _uniform(bits: mx.array) -> Uniform:
    def uniform(draw: int, low: Any = 0.0, high: Any = 1.0) -> mx.array:
        top = _scrambled(bits + _unsigned(draw * _GOLDEN)) >> 8
        return low + (high - low) * (top.astype(mx.int32).astype(mx.float32) / 2**24)

    return uniform


def _column(what: str, value: Any, n: int, dtype: mx.Dtype = mx.float32) -> mx.array:
    value = value if isinstance(value, mx.array) else mx.array(value)
    if value.shape not in ((), (n,)):
        raise ValueError(f"{what} must be a number or have shape (N,), not {value.shape}, where N is {n}")
    return mx.broadcast_to(value.astype(dtype), (n,))


def _rows(what: str, value: Any, size: int, n: int) -> list[mx.array]:
    if not isinstance(value, list | tuple):
        shape: tuple[int, ...] = getattr(value, "shape", ())
        # A constant is the same for every env. One env's one number is left as it is: slicing it is slow.
        is_constant = shape in ((size,), (size, 1)) and size * n > 1
        if is_constant:
            value = value.reshape(size)
        elif len(shape) == 1 and size > 1:
            raise ValueError(f"{what} must be a list of {size} rows, or have shape ({size}, N), not {shape}")
        # Indexed, since unpacking an array fails inside mx.compile.
        is_rows = len(shape) == 2 or is_constant
        value = [value[row] for row in range(shape[0])] if is_rows else [value] * size
    if len(value) != size:
        raise ValueError(f"{what} must have {size} rows, not {len(value)}")
    return [_column(what, row, n) for row in value]


def _packed(dynamics: Dynamics, function: str, fields: Fields, n: int) -> mx.array:
    if not isinstance(fields, Mapping) or fields.keys() != dynamics.state.keys():
        raise ValueError(f"{dynamics.id}: {function} must give a dict with the fields {list(dynamics.state)}")
    what = f"{dynamics.id}: from {function}, "
    return mx.stack(
        [x for key, size in dynamics.state.items() for x in _rows(what + key, fields[key], size, n)]
    )


def _named(dynamics: Dynamics, state: mx.array) -> SimpleNamespace:
    return SimpleNamespace(
        **{
            name: state[row] if size == 1 else state[row : row + size]
            for name, row, size in dynamics.fields()
        }
    )


def started(dynamics: Dynamics, bits: mx.array) -> mx.array:
    return _packed(dynamics, "start", dynamics.start(_uniform(bits)), bits.size)


def advanced(dynamics: Dynamics, state: mx.array, action: mx.array, bits: mx.array) -> list[mx.array]:
    """The next state, the rewards and `terminated`."""
    n, more = state.shape[1], [_uniform(bits)] * dynamics.draws
    fields, rewards, terminated = dynamics.advance(_named(dynamics, state), action, *more)
    return [
        _packed(dynamics, "advance", fields, n),
        _column(f"{dynamics.id}: the reward", rewards, n),
        _column(f"{dynamics.id}: terminated", terminated, n, mx.bool_),
    ]


def observed(dynamics: Dynamics, state: mx.array) -> mx.array:
    seen = dynamics.observe(_named(dynamics, state))
    return mx.stack(_rows(f"{dynamics.id}: the observation", seen, dynamics.obs_size, state.shape[1]), axis=1)


def uncompiled_transition(dynamics: Dynamics, same_step: bool) -> Transition:
    observe = functools.partial(observed, dynamics)

    def step(settings: mx.array, state: mx.array, clock: mx.array, actions: mx.array) -> list[mx.array]:
        n, elapsed, episodes = state.shape[1], clock[0], clock[1]
        action = actions.astype(mx.int32) if dynamics.choices else actions.reshape(n, -1).T
        bits, due = _episode_bits(settings, episodes), elapsed < 0
        step_bits = _scrambled(bits + (elapsed + 1).astype(mx.uint32) * _unsigned(0x85EBCA6B))
        moved, rewards, terminated = advanced(dynamics, state, action, step_bits)
        rewards, terminated = mx.where(due, 0.0, rewards), terminated & ~due
        truncated = (elapsed + 1 >= settings[1].astype(mx.int32)) & ~due
        done = terminated | truncated
        restart = due | done if same_step else due
        state = mx.where(restart, started(dynamics, bits), moved)
        clock = mx.stack([mx.where(restart, 0, mx.where(done, -1, elapsed + 1)), episodes + restart])
        results = [state, clock, observe(state), rewards, terminated, truncated]
        return [*results, observe(moved), done] if same_step else results

    return step


def _global_generators() -> object:
    state = np.random.get_state(legacy=False)["state"]
    return random.getstate(), {name: np.asarray(part).tobytes() for name, part in state.items()}


@contextlib.contextmanager
def explaining(dynamics: Dynamics) -> Iterator[None]:
    """MLX's own words for the usual mistakes say neither where they are nor what to do."""
    before = _global_generators()
    try:
        yield
    except (ValueError, TypeError) as error:
        if not (
            advice := next((text for words, text in _ADVICE.items() if re.search(words, str(error))), None)
        ):
            raise
        frames = traceback.extract_tb(error.__traceback__)[::-1]
        place = next(one for one in frames if not re.search("/(mlx|numpy)/", one.filename))
        raise ValueError(
            f"{dynamics.id}: {os.path.basename(place.filename)}:{place.lineno} {advice}"
        ) from error
    if before != _global_generators():
        raise ValueError(
            f"{dynamics.id}: Python's and NumPy's random numbers would repeat; draw with `uniform`"
        )


@functools.cache
def check_shapes(dynamics: Dynamics) -> None:
    """Raises ValueError for a wrong shape. It tries two numbers of envs, since one may fit by chance."""
    for n in 3, 5:
        state, actions = mx.zeros((dynamics.variables, n)), mx.zeros(n * dynamics.action_size)
        settings, clock = mx.zeros(4, mx.uint32), mx.zeros((2, n), mx.int32)
        with explaining(dynamics):
            uncompiled_transition(dynamics, False)(settings, state, clock, actions)


@functools.cache
def transition(dynamics: Dynamics, same_step: bool) -> Transition:
    return mx.compile(uncompiled_transition(dynamics, same_step))
