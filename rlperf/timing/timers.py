"""The public timers. Each takes about `duration` seconds, and at least five calls."""

from collections.abc import Callable
from typing import Any

from rlperf._checks import whole_number
from rlperf.timing.env_workloads import Init, Policy, Render, Reset, Step, VectorStep
from rlperf.timing.measurement import Measurement
from rlperf.timing.sampling import sample
from rlperf.timing.workloads import Call


def measure(
    fn: Callable[[], Any], duration: float = 1.0, *, unit: str = "call", units_per_call: int = 1
) -> Measurement:
    """Time `fn()`. Lazy MLX, JAX and PyTorch arrays that it returns are finished on the clock."""
    return sample(Call(fn, unit, whole_number("units_per_call", units_per_call)), duration)


def measure_step(
    env: Any, duration: float = 1.0, seed: int | None = 0, *, policy: Policy | None = None
) -> Measurement:
    """Time `env.step`, resets included. Random actions, or `policy(obs, info)`, are off the clock."""
    return sample(Step(env, seed, policy), duration)


def measure_vector_step(
    envs: Any, duration: float = 1.0, seed: int | None = 0, *, policy: Policy | None = None
) -> Measurement:
    """Time a vector env, per step of one sub-env. A call that only resets a sub-env is no step."""
    return sample(VectorStep(envs, seed, policy), duration)


def measure_reset(env: Any, duration: float = 1.0, seed: int | None = 0) -> Measurement:
    """Time `env.reset()`, after one seeded reset."""
    return sample(Reset(env, seed), duration)


def measure_init(make_env: Callable[[], Any], duration: float = 1.0, seed: int | None = 0) -> Measurement:
    """Time `make_env()` and the first reset. Each env is closed off the clock."""
    return sample(Init(make_env, seed), duration)


def measure_render(env: Any, duration: float = 1.0, seed: int | None = 0) -> Measurement:
    """Time `env.render()`, after a reset."""
    return sample(Render(env, seed), duration)
