"""From a network's head to actions: categorical on logits, or with a `log_std` Gaussian about a mean."""

import math
from array import array as packed
from typing import Any

import mlx.core as mx
import mlx.nn as nn

from rlperf.kernels.arrays import mlx_array

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def take_key(holder: dict[str, Any]) -> mx.array:
    """The random key under "_key", which is replaced by the next."""
    key = holder["_key"]
    try:  # It is counted on the host where it can be: a lazy key would belong to this thread's stream.
        mx.eval(key)
    except ValueError:  # inside the caller's mx.compile
        holder["_key"] = mx.random.split(key)[0]
    else:
        high, low = memoryview(key)
        holder["_key"] = mx.array(packed("I", divmod(((high << 32 | low) + 1) % 2**64, 2**32)))
    return key


@mx.compile
def sample(head: mx.array, log_std: mx.array | None, key: mx.array) -> mx.array:
    if log_std is None:
        return mx.random.categorical(head, key=key)
    return head + mx.exp(log_std) * mx.random.normal(head.shape, key=key)


def _log_softmax(logits: mx.array) -> mx.array:
    return nn.log_softmax(logits) if logits.shape[-1] > 1 else logits - logits  # MLX's crashes on one logit


def log_probs(head: mx.array, log_std: mx.array | None, actions: Any) -> mx.array:
    """A discrete action that does not exist gets minus infinity."""
    actions = mlx_array(actions, mx.float32, "actions")
    expected = head.shape[:-1] if log_std is None else head.shape
    if actions.shape != expected:
        raise ValueError(f"actions must have shape {expected}, not {actions.shape}")
    if log_std is not None:
        z = (actions - head) * mx.exp(-log_std)
        return (-0.5 * z * z - log_std - HALF_LOG_TWO_PI).sum(-1)
    # A mask, since the gradient of a gather is a slow scatter.
    chosen = actions[..., None] == mx.arange(head.shape[-1])
    return mx.where(chosen.any(-1), mx.where(chosen, _log_softmax(head), 0.0).sum(-1), -mx.inf)


def entropies(head: mx.array, log_std: mx.array | None) -> mx.array:
    if log_std is not None:
        each = mx.broadcast_to(log_std, head.shape[-1:]) + 0.5 + HALF_LOG_TWO_PI
        return mx.broadcast_to(each.sum(), head.shape[:-1])
    logs = _log_softmax(head)
    return -(mx.exp(logs) * mx.where(logs == -mx.inf, 0.0, logs)).sum(-1)  # such a logit masks its action
