"""Generalised advantage estimation."""

import functools
import math
from array import array as packed
from operator import attrgetter
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf._checks import number_within
from rlperf.kernels.arrays import host_array, mlx_array, on_cpu
from rlperf.kernels.forms import use_fused
from rlperf.kernels.fused import host, metal
from rlperf.kernels.fused.kernel import Kernel

MAX_ELEMENTS = 2**31 - 1

_ARGUMENTS = {
    "rewards": "float32",
    "values": "float32",
    "next_values": "float32",
    "terminated": "bool",
    "truncated": "bool",
}
KERNEL = Kernel(
    name="gae",
    headers=("gae.h",),
    body="gae.inc",
    inputs={"settings": "uint32", "discounts": "float32", **_ARGUMENTS},
    outputs={"advantages": "float32", "returns": "float32"},
    tasks="long(settings[1]) * n < (1 << 18) ? 1 : n / 2048",  # below that, a second core gains nothing
)

_DTYPES = [mx.float32] * 3 + [mx.bool_] * 2
_shape, _contiguous = attrgetter("shape"), attrgetter("c_contiguous")

Pair = tuple[mx.array, mx.array]


def gae(
    rewards: Any,
    values: Any,
    next_values: Any,
    terminated: Any,
    truncated: Any,
    gamma: float = 0.99,
    lam: float = 0.95,
    *,
    form: str | None = None,
) -> Pair:
    """Advantages and returns, as float32, from time-major `[T, ...]` arrays of one shape.

        error[t]     = rewards[t] + gamma * next_values[t] * (not terminated[t]) - values[t]
        advantage[t] = error[t] + gamma * lam * advantage[t + 1] * (not (terminated[t] or truncated[t]))
        returns[t]   = advantage[t] + values[t]

    Args:
        rewards: the reward of step t.
        values: the value of the observation that step t started from.
        next_values: that of the observation it led to; at a time-out, of the true final one.
        terminated: whether step t reached a terminal state, from which nothing is bootstrapped.
        truncated: whether a time limit ended the episode at step t.
        gamma: the discount factor.
        lam: lambda, from 0 (one-step TD errors) to 1 (Monte Carlo returns).
        form: "fused" or "portable"; by default fused where it can run.

    No gradient flows through the results. Inside `mx.compile` or `mx.vmap` the default form is portable.
    """
    gamma, lam = number_within("gamma", gamma, 0, 1), number_within("lam", lam, 0, 1)
    arrays = list(map(mlx_array, (rewards, values, next_values, terminated, truncated), _DTYPES, _ARGUMENTS))
    settings, discounts = _scalars(gamma, lam, *map(_shape, arrays))
    if use_fused(form, KERNEL, _agrees_on_gpu) and settings[0]:
        if on_cpu():
            if _evaluate(mx.eval, arrays, form is not None):
                return _on_host(arrays, settings, discounts)
        elif form or _evaluate(mx.async_eval, arrays, must=False):  # MLX cannot vmap a Metal kernel
            return _on_metal(arrays, list(settings), list(discounts))
    return _portable(*arrays, mx.array(list(discounts)))


@functools.lru_cache(maxsize=64)  # for a small rollout, this takes longer than the estimate
def _scalars(gamma: float, lam: float, *shapes: tuple[int, ...]) -> tuple[packed, packed]:
    """The kernel's settings and discounts. There are no lanes if the arrays are empty."""
    shape, size = shapes[0], math.prod(shapes[0])
    for name, other in zip(_ARGUMENTS, shapes, strict=True):
        if other != shape:
            raise ValueError(f"{name} has shape {other}, but rewards has {shape}")
    if not shape or size > MAX_ELEMENTS:
        raise ValueError(
            f"rewards needs a time axis and at most {MAX_ELEMENTS:,} elements, not shape {shape}"
        )
    return packed("I", [size and size // shape[0], shape[0]]), packed("f", [gamma, gamma * lam])


def gae_on_host(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    truncated: np.ndarray,
    gamma: float,
    lam: float,
    form: str | None,
) -> list[np.ndarray]:
    """`gae` from and to NumPy, for `[T, N]` arrays."""
    arrays = rewards, values, next_values, terminated, truncated
    if not (on_cpu() and use_fused(form, KERNEL)):
        return list(map(host_array, gae(*arrays, gamma, lam, form=form)))
    inputs = [np.require(x, dtype, ["C", "W"]) for x, dtype in zip(arrays, _ARGUMENTS.values(), strict=True)]
    results = [np.empty(rewards.shape, np.float32) for _ in range(2)]
    scalars = _scalars(gamma, lam, *map(_shape, inputs))
    host.run(KERNEL, host.addresses([*scalars, *inputs, *results]))
    return results


def _evaluate(evaluate: Any, arrays: list[mx.array], must: bool) -> bool:
    """False inside mx.compile or mx.vmap, where the arrays have no values."""
    try:
        evaluate(arrays)
    except ValueError as error:
        if "transformation" not in str(error):
            raise
        if must:
            raise RuntimeError("the fused form cannot run inside mx.compile or mx.vmap on the CPU") from None
        return False
    return True


@mx.compile
def _portable(
    rewards: mx.array,
    values: mx.array,
    next_values: mx.array,
    terminated: mx.array,
    truncated: mx.array,
    discounts: mx.array,
) -> Pair:
    advantages = rewards + mx.where(terminated, 0.0, discounts[0] * next_values) - values
    linked = ~(terminated | truncated)
    decay, span = discounts[1], 1
    # Each pass doubles the steps that an entry has summed; `linked` says that no episode ends in them.
    while span < rewards.shape[0]:
        head, tail = advantages[:-span], advantages[-span:]
        advantages = mx.concatenate([mx.where(linked[:-span], head + decay * advantages[span:], head), tail])
        linked = mx.concatenate([linked[:-span] & linked[span:], linked[-span:]])
        decay, span = decay * decay, span * 2
    return mx.stop_gradient(advantages), mx.stop_gradient(advantages + values)


def _on_host(arrays: list[mx.array], settings: packed, discounts: packed) -> Pair:
    """For arrays that `gae` has given their dtypes and one shape."""
    views: list[Any] = [memoryview(array) for array in arrays]
    # A reversed axis of length 1 counts as contiguous, and mx.array refuses it.
    if not all(map(_contiguous, views)) or (
        1 in views[0].shape and min(views[0].strides + views[1].strides) < 0
    ):
        views = [np.array(view, order="C").data for view in views]
    # A copy is the cheapest new MLX buffer: any MLX operation pays for a trip to its scheduler.
    # The loop then turns these copies of the rewards and values into the results, in place.
    views[:2] = results = mx.array(views[0]), mx.array(views[1])
    pointers = host.addresses(views)
    host.run(KERNEL, [settings.buffer_info()[0], discounts.buffer_info()[0], *pointers, *pointers[:2]])
    return results


def _on_metal(arrays: list[mx.array], settings: list[int], discounts: list[float]) -> Pair:
    inputs = [mx.array(settings, mx.uint32), mx.array(discounts), *map(mx.stop_gradient, arrays)]
    advantages, returns = metal.launch(KERNEL, settings[0], inputs, [arrays[0].shape] * 2)
    return advantages, returns


def _agrees_on_gpu() -> bool:
    shape, discounts, rng = (19, 131), [0.9, 0.8], np.random.default_rng(0)
    arrays = [mx.array(rng.standard_normal(shape, np.float32)) for _ in range(3)]
    arrays += [mx.array(rng.random(shape) < 0.1) for _ in range(2)]
    results = _on_metal(arrays, list(shape[::-1]), discounts), _portable(*arrays, mx.array(discounts))
    return all(
        mx.allclose(fused, portable, atol=1e-4).item() for fused, portable in zip(*results, strict=True)
    )
