"""The public timers. Each takes about `duration` seconds, and at least five calls."""

import importlib
import warnings
from collections.abc import Callable
from typing import Any

from .._checks import whole_number
from ..targets.kinds import Kind, kind_of
from .functions import Function
from .measurement import Measurement
from .sampling import sample

Policy = Callable[[Any, dict[str, Any]], Any]


def _workloads() -> Any:
    # Late, so that timing a function does not import Gymnasium.
    return importlib.import_module("rlperf.timing.env_workloads")


def _sample_steps(workload: Any, duration: float) -> Measurement:
    measurement = sample(workload, duration)
    for caveat in workload.caveats:
        warnings.warn(caveat, stacklevel=3)
    return measurement


def measure(
    fn: Callable[[], Any], duration: float = 1.0, *, unit: str = "call", units_per_call: int = 1
) -> Measurement:
    """Time `fn()`. Lazy MLX, JAX and PyTorch arrays that it returns are finished on the clock.

    A coroutine is awaited. Anything else that returns before its work is done is refused.
    """
    return sample(Function(fn, unit, whole_number("units_per_call", units_per_call)), duration)


def measure_step(
    env: Any, duration: float = 1.0, seed: int | None = 0, *, policy: Policy | None = None, masks: bool = True
) -> Measurement:
    """Time `env.step`, resets included. Random legal actions, or `policy(obs, info)`, are off the clock."""
    if kind_of(env) is Kind.VECTOR:
        raise TypeError("this is a vector env; use measure_vector_step")
    return _sample_steps(_workloads().stepping(env, seed, policy, bool(masks)), duration)


def measure_vector_step(
    envs: Any,
    duration: float = 1.0,
    seed: int | None = 0,
    *,
    policy: Policy | None = None,
    masks: bool = True,
    autoreset: Any = None,
) -> Measurement:
    """Time a vector env, per step of one sub-env. A call that only resets a sub-env is no step.

    `autoreset` gives the mode of an env that declares none.
    """
    return _sample_steps(_workloads().VectorStep(envs, seed, policy, bool(masks), autoreset), duration)


def measure_reset(env: Any, duration: float = 1.0, seed: int | None = 0) -> Measurement:
    """Time `env.reset()`, after one seeded reset."""
    return sample(_workloads().Reset(env, seed), duration)


def measure_init(make_env: Callable[[], Any], duration: float = 1.0, seed: int | None = 0) -> Measurement:
    """Time `make_env()` and the first reset. Each env is closed off the clock."""
    return sample(_workloads().Init(make_env, seed), duration)


def measure_render(env: Any, duration: float = 1.0, seed: int | None = 0) -> Measurement:
    """Time `env.render()`, after a reset."""
    return sample(_workloads().Render(env, seed), duration)
