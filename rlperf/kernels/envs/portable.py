"""One step with autoreset, as a pure MLX function: the reference for fused/source/env_step.inc."""

import functools
from collections.abc import Callable

import mlx.core as mx

from rlperf.kernels.envs.dynamics import Dynamics, State

# (settings, state, clock, actions) -> state, clock, obs, rewards, terminated, truncated[, final_obs, done]
Transition = Callable[[mx.array, mx.array, mx.array, mx.array], list[mx.array]]


def _unsigned(value: int) -> mx.array:
    return mx.array(value % 2**32, mx.uint32)


def _scrambled(x: mx.array) -> mx.array:
    x = (x ^ (x >> 16)) * _unsigned(0x85EBCA6B)
    x = (x ^ (x >> 13)) * _unsigned(0xC2B2AE35)
    return x ^ (x >> 16)


def _start(dynamics: Dynamics, settings: mx.array, episodes: mx.array) -> State:
    golden = 0x9E3779B9
    envs = mx.arange(episodes.size, dtype=mx.uint32)
    counted = _scrambled(envs ^ settings[2]) + episodes.astype(mx.uint32) * _unsigned(golden)
    draws = mx.arange(len(dynamics.start), dtype=mx.uint32)[:, None] * _unsigned(golden)
    unit = (_scrambled(_scrambled(counted ^ settings[3]) + draws) >> 8).astype(mx.float32) / 2**24
    low, high = mx.array(dynamics.start).T[:, :, None]
    return list(low + (high - low) * unit)


@functools.cache
def transition(dynamics: Dynamics, same_step: bool) -> Transition:
    def step(settings: mx.array, state: mx.array, clock: mx.array, actions: mx.array) -> list[mx.array]:
        elapsed, episodes = clock
        moved, rewards, terminated = dynamics.advance(list(state), actions)
        due = elapsed < 0
        terminated = terminated & ~due
        truncated = (elapsed + 1 >= settings[1].astype(mx.int32)) & ~due
        done = terminated | truncated
        restart = due | done if same_step else due
        state = mx.where(restart, mx.stack(_start(dynamics, settings, episodes)), mx.stack(moved))
        clock = mx.stack([mx.where(restart, 0, mx.where(done, -1, elapsed + 1)), episodes + restart])
        obs = mx.stack(dynamics.observe(list(state)), axis=1)
        results = [state, clock, obs, mx.where(due, 0.0, rewards), terminated, truncated]
        return [*results, mx.stack(dynamics.observe(moved), axis=1), done] if same_step else results

    return mx.compile(step)
