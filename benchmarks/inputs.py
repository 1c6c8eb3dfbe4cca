"""Seeded, random inputs."""

from typing import Any

import numpy as np


def normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def on_device(array: np.ndarray) -> Any:
    import mlx.core as mx  # late, so that the BLAS is chosen first

    return mx.array(array)


def transitions(count: int) -> dict[str, np.ndarray]:
    """With 8 observations and 4 actions."""
    return {
        "obs": normal(count, 8, seed=1),
        "action": normal(count, 4, seed=2),
        "reward": normal(count, seed=3),
        "next_obs": normal(count, 8, seed=4),
        "terminated": normal(count, seed=5) > 2,
        "truncated": normal(count, seed=6) > 2.5,
    }


def gae_arguments(steps: int, envs: int) -> list[Any]:
    floats = [normal(steps, envs, seed=seed) for seed in range(3)]
    return [on_device(array) for array in (*floats, floats[0] > 2, floats[1] > 2.5)]
