"""Stepping a batch of envs on seeded random actions, with autoreset."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import mlx.core as mx
import numpy as np

from rlperf.kernels import make_vec
from tools.peers.contest import Contest, Entry, Wanted

IDS = ["CartPole-v1", "Pendulum-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"]


def stepping(envs: Any, actions: np.ndarray, lazy: bool = False) -> Entry:
    """NEXT_STEP spends some calls on resets, which are counted out here, as rlperf's timers do."""
    rows = list(actions)

    def play() -> None:
        for row in rows:
            result = envs.step(row)
            if lazy:
                mx.eval(result[:4])

    envs.reset()
    calls = 60
    ends = [np.mean(np.logical_or(*envs.step(rows[t % len(rows)])[2:4])) for t in range(calls)]
    return play, round(actions.shape[0] * actions.shape[1] * (1 - float(np.mean(ends[calls // 2 :]))))


def _gymnax(env_id: str, actions: np.ndarray) -> Entry:
    """One scan of all the steps, with nothing kept per step."""
    import gymnax
    import jax

    env, params = gymnax.make(env_id)
    count, each = actions.shape[1], jax.vmap(env.step, (0, 0, 0, None))

    def step(carry: Any, action: Any) -> Any:
        key, _, state, total = carry
        keys = jax.random.split(key, count + 1)
        obs, state, reward, ended, cut, _ = each(keys[1:], state, action, params)
        return (keys[0], obs, state, total + reward.reshape(count) + (ended | cut)), None

    scan = jax.jit(lambda carry, actions: jax.lax.scan(step, carry, actions)[0])
    key = jax.random.key(0)  # the default generator; "unsafe_rbg" is slower on the CPU
    start = jax.vmap(env.reset, (0, None))(jax.random.split(key, count), params)
    carries, on_device = [(key, *start, jax.numpy.zeros(count))], jax.numpy.asarray(actions)

    def play() -> None:
        carries[0] = jax.block_until_ready(scan(carries[0], on_device))

    play()  # the first result has other types than the start, and compiles again
    return play, actions.shape[0] * count


def contests(wanted: Wanted) -> Iterator[Contest]:
    import envpool

    cases = [(IDS[0], 256, 2), *((i, n, 18 if i == IDS[0] else 3) for i in IDS for n in (4096, 65536))]
    for env_id, count, target in cases:
        work = f"{env_id} step, {count:,} envs"
        if not wanted(work):
            continue
        ours = make_vec(env_id, count)
        ours.reset(seed=0)
        ours.action_space.seed(0)
        actions = np.stack([ours.action_space.sample() for _ in range(128 if count < 65536 else 16)])
        actions = actions.astype(np.int32) if actions.dtype == np.int64 else actions
        peers = {"gymnax": _gymnax(env_id, actions)}
        if gym.spec(env_id).vector_entry_point:
            peers["Gymnasium"] = stepping(gym.make_vec(env_id, count, "vector_entry_point"), actions)
        pool = envpool.make_gymnasium(env_id, num_envs=count, seed=0)
        peers["EnvPool"] = stepping(pool, actions[:8])
        yield Contest(work, "step", stepping(ours, actions, lazy=True), peers, target)
