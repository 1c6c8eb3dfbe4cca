"""An actor and a critic."""

import math
from array import array as packed
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from rlperf._checks import whole_number
from rlperf.kernels.activations import tanh
from rlperf.kernels.arrays import mlx_array

Layers = list[dict[str, mx.array]]

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def _layers(sizes: Sequence[int], last_gain: float, rng: np.random.Generator) -> Layers:
    layers = []
    for index, (inputs, outputs) in enumerate(pairwise(sizes)):
        basis, triangle = np.linalg.qr(rng.standard_normal((max(inputs, outputs), min(inputs, outputs))))
        basis *= np.sign(np.diag(triangle)) * (last_gain if index == len(sizes) - 2 else math.sqrt(2))
        weight = mlx_array(basis if inputs >= outputs else basis.T, mx.float32, "weight")
        layers.append({"weight": weight, "bias": mx.array(np.zeros(outputs, np.float32))})
    return layers


@mx.compile
def _forward(layers: Layers, x: mx.array) -> mx.array:
    for layer in layers[:-1]:
        x = tanh(mx.addmm(layer["bias"], x, layer["weight"]))
    return mx.addmm(layers[-1]["bias"], x, layers[-1]["weight"])


@mx.compile
def _draw(layers: Layers, log_std: mx.array | None, obs: mx.array, key: mx.array) -> mx.array:
    head = _forward(layers, obs)
    if log_std is None:
        return mx.random.categorical(head, key=key)
    return head + mx.exp(log_std) * mx.random.normal(head.shape, key=key)


def _next_key(key: mx.array) -> mx.array:
    """Counted on the host where it can be: a lazy key would belong to this thread's stream."""
    try:
        mx.eval(key)
    except ValueError:  # inside the caller's mx.compile
        return mx.random.split(key)[0]
    high, low = memoryview(key)
    return mx.array(packed("I", divmod(((high << 32 | low) + 1) % 2**64, 2**32)))


class ActorCritic(nn.Module):
    """An actor and a critic: two tanh networks on observations of shape `[..., observation_size]`.

    Args:
        observation_size: the length of one flat observation.
        action_size: the number of discrete actions, or the dimensions of a continuous one.
        continuous: a diagonal Gaussian with a learned log standard deviation, in place of a categorical.
        hidden: the width of each hidden layer, in both networks.
        seed: of the orthogonal initial weights, and of `act`'s samples.
    """

    def __init__(
        self,
        observation_size: int,
        action_size: int,
        *,
        continuous: bool = False,
        hidden: Sequence[int] = (64, 64),
        seed: int | None = 0,
    ) -> None:
        super().__init__()
        self.observation_size = whole_number("observation_size", observation_size)
        self.action_size = whole_number("action_size", action_size)
        self.continuous = continuous
        sizes = [self.observation_size, *(whole_number("a hidden size", size) for size in hidden)]
        rng = np.random.default_rng(seed)
        self.actor = _layers([*sizes, self.action_size], 0.01, rng)
        self.critic = _layers([*sizes, 1], 1.0, rng)
        if continuous:
            self.log_std = mx.array(np.zeros(self.action_size, np.float32))
        self._key = mx.random.key(int(rng.integers(2**63)))
        mx.eval(self.state)

    def _observations(self, obs: Any) -> mx.array:
        obs = mlx_array(obs, mx.float32, "obs")
        if obs.shape[-1:] != (self.observation_size,):
            raise ValueError(f"observations must have shape [..., {self.observation_size}], not {obs.shape}")
        return obs

    def __call__(self, obs: Any) -> mx.array:
        """The actor's forward pass: logits, or the Gaussian's mean."""
        return _forward(self.actor, self._observations(obs))

    def value(self, obs: Any) -> mx.array:
        return _forward(self.critic, self._observations(obs)).squeeze(-1)

    def act(self, obs: Any, *, key: mx.array | None = None, deterministic: bool = False) -> mx.array:
        """Sample actions, or if `deterministic` take the most likely; continuous ones are not clipped.

        Samples follow the seed. Inside your own `mx.compile`, pass a `key`, or capture `policy.state`.
        """
        if deterministic:
            return self(obs) if self.continuous else self(obs).argmax(-1)
        obs = self._observations(obs)
        if key is None:
            key = self["_key"]
            self["_key"] = _next_key(key)
        return _draw(self.actor, self.get("log_std"), obs, key)

    def log_prob(self, obs: Any, actions: Any) -> mx.array:
        return self.evaluate(obs, actions)[0]

    def entropy(self, obs: Any) -> mx.array:
        return self._entropy(self(obs))

    def evaluate(self, obs: Any, actions: Any) -> tuple[mx.array, mx.array]:
        """The actions' log-probabilities and the policy's entropies, from one forward pass.

        A discrete action that does not exist has a log-probability of minus infinity.
        """
        head = self(obs)
        actions = mlx_array(actions, mx.float32, "actions")
        expected = head.shape if self.continuous else head.shape[:-1]
        if actions.shape != expected:
            raise ValueError(f"actions must have shape {expected}, not {actions.shape}")
        if self.continuous:
            z = (actions - head) * mx.exp(-self.log_std)
            log_probs = (-0.5 * z * z - self.log_std - HALF_LOG_TWO_PI).sum(-1)
        else:
            # A mask, since the gradient of a gather is a slow scatter.
            chosen = actions[..., None] == mx.arange(self.action_size)
            log_probs = mx.where(chosen.any(-1), mx.where(chosen, nn.log_softmax(head), 0.0).sum(-1), -mx.inf)
        return log_probs, self._entropy(head)

    def _entropy(self, head: mx.array) -> mx.array:
        if self.continuous:
            return mx.broadcast_to((self.log_std + 0.5 + HALF_LOG_TWO_PI).sum(), head.shape[:-1])
        log_probs = nn.log_softmax(head)
        return -(mx.exp(log_probs) * log_probs).sum(-1)
