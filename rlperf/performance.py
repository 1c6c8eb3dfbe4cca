"""Stands in for `gymnasium.utils.performance`: the same signatures, on rlperf's timers.

The figures differ from Gymnasium's, which time the drawing of actions too; see docs/timers.md.
"""

from collections.abc import Callable
from typing import Any

from rlperf.timing import measure_init, measure_render, measure_step, measure_vector_step

__all__ = ["benchmark_init", "benchmark_render", "benchmark_step", "benchmark_vector_step"]


def _duration(target_duration: float) -> float:
    # Gymnasium reads 0 as "as short as can be".
    return 1e-6 if target_duration == 0 else target_duration


def benchmark_step(env: Any, target_duration: float = 5, seed: int | None = None) -> float:
    """Steps per second, resets included."""
    return measure_step(env, _duration(target_duration), seed).rate


def benchmark_vector_step(env: Any, target_duration: float = 5, seed: int | None = None) -> float:
    """Steps per second, over all sub-envs."""
    return measure_vector_step(env, _duration(target_duration), seed).rate


def benchmark_init(
    env_lambda: Callable[[], Any], target_duration: float = 5, seed: int | None = None
) -> float:
    """Envs made and reset per second."""
    return measure_init(env_lambda, _duration(target_duration), seed).rate


def benchmark_render(env: Any, target_duration: float = 5) -> float:
    """Frames per second."""
    return measure_render(env, _duration(target_duration)).rate
