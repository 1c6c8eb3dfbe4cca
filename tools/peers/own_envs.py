"""Envs of one's own: the traced kernel beside the same functions in jitted JAX, and in the portable form."""

import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import gymnasium as gym
import mlx.core as mx
import numpy as np

from rlperf.kernels import make_vec, register_env
from tools.peers.contest import Contest, Entry
from tools.peers.envs import stepping

COUNT, LIMIT = 4096, 50
MAP = ["#######", "#.....#", "#.###.#", "#...#.#", "##..#G#", "#######"]
WALLS = np.array([[cell == "#" for cell in row] for row in MAP])
MOVES = np.array([[-1, 0, 1, 0], [0, 1, 0, -1]], np.int32)


class Written(NamedTuple):
    """An env with one field of two entries, which is also its observation. `xp` is MLX or JAX's NumPy."""

    start: Callable[..., Any]
    advance: Callable[..., Any]


def _walk(xp: Any, s: Any, action: Any, uniform: Any) -> Any:
    luck = uniform(0)
    target = (s.x + xp.array(MOVES)[:, (action + (luck < 0.1) - (luck > 0.9)) % 4]).astype(xp.int32)
    place = xp.where(xp.array(WALLS)[target[0], target[1]], s.x, target)
    won = (place[0] == 4) & (place[1] == 5)
    return {"x": place}, xp.where(won, 1.0, -0.01), won


def _react(xp: Any, s: Any, action: Any, uniform: Any) -> Any:
    fuel, heat = s.x[0], s.x[1]
    burnt = fuel * xp.exp(2 - 4 / heat)
    heat = heat + 0.05 * (burnt + xp.tanh(1 + 0.2 * action - heat) + uniform(0, -0.1, 0.1))
    fuel = fuel + 0.05 * (1 - fuel - burnt)
    return {"x": xp.stack([fuel, heat])}, xp.exp(-((heat - 1.5) ** 2)), heat > 2


ENVS = {
    "GridWorld-v0": Written(lambda xp, uniform: [1, xp.floor(uniform(0, 1, 4))], _walk),
    "Reactor-v0": Written(lambda xp, uniform: [uniform(0), uniform(1, 1, 2)], _react),
}


def register(env_id: str) -> None:
    register_env(
        env_id,
        state={"x": 2},
        observation_space=gym.spaces.Box(0, 6, (2,)),
        action_space=gym.spaces.Discrete(4),
        max_episode_steps=LIMIT,
        start=lambda uniform: {"x": ENVS[env_id].start(mx, uniform)},
        advance=functools.partial(ENVS[env_id].advance, mx),
        observe=lambda s: s.x,
    )


def _jitted(written: Written, actions: np.ndarray) -> Entry:
    """One scan of all the steps, with one key for all the envs, and nothing kept per step."""
    import jax
    import jax.numpy as jnp

    def draws(key: Any) -> Any:
        return lambda k, low=0.0, high=1.0: jax.random.uniform(
            jax.random.fold_in(key, k), COUNT, None, low, high
        )

    def started(key: Any) -> Any:
        return jnp.stack([row * jnp.ones(COUNT) for row in written.start(jnp, draws(key))])

    def step(carry: Any, action: Any) -> Any:
        key, x, elapsed, total = carry
        key, first, second = jax.random.split(key, 3)
        moved, reward, terminated = written.advance(jnp, SimpleNamespace(x=x), action, draws(first))
        done = terminated | (elapsed + 1 >= LIMIT)
        x, elapsed = jnp.where(done, started(second), moved["x"]), jnp.where(done, 0, elapsed + 1)
        return (key, x, elapsed, total + reward), None

    key, on_device = jax.random.key(0), jnp.asarray(actions)
    scan = jax.jit(lambda carry, actions: jax.lax.scan(step, carry, actions)[0])
    carries = [(key, started(key), jnp.zeros(COUNT, jnp.int32), jnp.zeros(COUNT))]

    def play() -> None:
        carries[0] = jax.block_until_ready(scan(carries[0], on_device))

    play()
    return play, actions.size


def contests() -> Iterator[Contest]:
    actions = np.random.default_rng(0).integers(0, 4, (128, COUNT), np.int32)
    for env_id, written in ENVS.items():
        register(env_id)
        fused, portable = (
            stepping(make_vec(env_id, COUNT, form=form), actions, True) for form in ("fused", "portable")
        )
        peers, others = {"JAX": _jitted(written, actions)}, {"the portable form": portable}
        yield Contest(f"{env_id} step, traced, {COUNT:,} envs", "step", fused, peers, 10, others)
