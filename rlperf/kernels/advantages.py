"""Generalised advantage estimation."""

import functools
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf._checks import number_within
from rlperf.arrays.conversion import row_major
from rlperf.kernels.arrays import host_array, mlx_array, on_cpu
from rlperf.kernels.forms import use_fused
from rlperf.kernels.fused import host, metal
from rlperf.kernels.fused.kernel import Kernel

MAX_ELEMENTS = 2**31 - 1

_DTYPES = dict.fromkeys(["rewards", "values", "next_values"], mx.float32)
_DTYPES |= dict.fromkeys(["terminated", "truncated"], mx.bool_)
_FLOATS, _FLAGS = "float32[steps, n...]", "bool[steps, n...]"
KERNEL = Kernel(
    name="gae",
    headers=("gae.h",),
    body="gae.inc",
    inputs={name: _FLAGS if dtype == mx.bool_ else _FLOATS for name, dtype in _DTYPES.items()},
    outputs={"advantages": _FLOATS, "returns": _FLOATS},
    wholes=("n", "steps"),
    reals=("gamma", "decay"),
    tasks="steps * n < (1 << 18) ? 1 : n / 2048",  # below that, a second core gains nothing
)

Pair = tuple[mx.array, mx.array]

_on_host: Any = None  # the native function, once it is known to run


def _bound(copy: Any) -> Any:
    return host.bind(
        KERNEL, {}, (*_DTYPES, "gamma", "decay"), {"advantages": "rewards", "returns": "values"}, copy
    )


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
    global _on_host
    is_usual = type(gamma) is type(lam) is float and 0.0 <= gamma <= 1.0 and 0.0 <= lam <= 1.0
    if _on_host and is_usual and (form is None or form == "fused") and on_cpu():
        try:
            mx.eval(rewards, values, next_values, terminated, truncated)  # together, which is one wait
            return _on_host(rewards, values, next_values, terminated, truncated, gamma, gamma * lam)
        except ValueError:
            pass  # the lines below convert the arrays, or say what is wrong with them

    gamma, lam = number_within("gamma", gamma, 0, 1), number_within("lam", lam, 0, 1)
    arrays = list(
        map(mlx_array, (rewards, values, next_values, terminated, truncated), _DTYPES.values(), _DTYPES)
    )
    _check_shapes(arrays)
    if use_fused(form, KERNEL, _agrees_on_gpu) and arrays[0].size:
        if on_cpu():
            if _evaluate(mx.eval, arrays, form is not None):
                _on_host = _on_host or _bound(mx.array)
                return _on_host(*(row_major(np.asarray(array)) for array in arrays), gamma, gamma * lam)
        elif form or _evaluate(mx.async_eval, arrays, must=False):  # MLX cannot vmap a Metal kernel
            return _on_metal(arrays, gamma, gamma * lam)
    return _portable(*arrays, mx.array([gamma, gamma * lam]))


def _check_shapes(arrays: list[mx.array]) -> None:
    shape = arrays[0].shape
    for name, other in zip(_DTYPES, arrays, strict=True):
        if other.shape != shape:
            raise ValueError(f"{name} has shape {other.shape}, but rewards has {shape}")
    if not shape or arrays[0].size > MAX_ELEMENTS:
        raise ValueError(
            f"rewards needs a time axis and at most {MAX_ELEMENTS:,} elements, not shape {shape}"
        )


_to_numpy = functools.cache(lambda: _bound(np.array))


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
    if on_cpu() and use_fused(form, KERNEL):
        return list(_to_numpy()(*map(row_major, arrays), float(gamma), float(gamma * lam)))
    return list(map(host_array, gae(*arrays, gamma, lam, form=form)))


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
    # A bool that was viewed from other bytes can hold more than 0 and 1.
    terminated, truncated = (flags.view(mx.uint8) != 0 for flags in (terminated, truncated))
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


def _on_metal(arrays: list[mx.array], gamma: float, decay: float) -> Pair:
    shape, n = arrays[0].shape, arrays[0].size // arrays[0].shape[0]
    inputs = metal.numbers(KERNEL, n=n, steps=shape[0], gamma=gamma, decay=decay)
    inputs |= dict(zip(_DTYPES, map(mx.stop_gradient, arrays), strict=True))
    advantages, returns = metal.launch(KERNEL, n, inputs, dict.fromkeys(KERNEL.outputs, shape))
    return advantages, returns


def _agrees_on_gpu() -> bool:
    shape, discounts, rng = (19, 131), [0.9, 0.8], np.random.default_rng(0)
    arrays = [mx.array(rng.standard_normal(shape, np.float32)) for _ in range(3)]
    arrays += [mx.array(rng.random(shape) < 0.1) for _ in range(2)]
    results = _on_metal(arrays, *discounts), _portable(*arrays, mx.array(discounts))
    return all(
        mx.allclose(fused, portable, atol=1e-4).item() for fused, portable in zip(*results, strict=True)
    )
