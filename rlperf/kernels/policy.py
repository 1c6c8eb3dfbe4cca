"""An actor and a critic."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from rlperf._checks import whole_number
from rlperf.kernels import distributions
from rlperf.kernels.activations import BY_NAME
from rlperf.kernels.arrays import mlx_array

Layers = list[dict[str, mx.array]]


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _layers(sizes: Sequence[int], last_gain: float, rng: np.random.Generator) -> Layers:
    layers = []
    for index, (inputs, width) in enumerate(pairwise(sizes)):
        with _thread_pools().limit(limits=1):  # or BLAS's threads would spin on, beside the first updates
            basis, triangle = np.linalg.qr(rng.standard_normal((max(inputs, width), min(inputs, width))))
        basis *= np.sign(np.diag(triangle)) * (last_gain if index == len(sizes) - 2 else math.sqrt(2))
        weight = mlx_array(basis if inputs >= width else basis.T, mx.float32, "weight")
        layers.append({"weight": weight, "bias": mx.array(np.zeros(width, np.float32))})
    return layers


@mx.compile
def _forward(hidden: Layers, heads: Layers, activation: str, x: mx.array) -> list[mx.array]:
    for layer in hidden:
        x = BY_NAME[activation](mx.addmm(layer["bias"], x, layer["weight"]))
    return [mx.addmm(head["bias"], x, head["weight"]) for head in heads]


@mx.compile
def _draw(
    layers: Layers, activation: str, log_std: mx.array | None, obs: mx.array, key: mx.array
) -> mx.array:
    """The forward pass and the sampling as one compiled call, which is quicker than two."""
    return distributions.sample(_forward(layers[:-1], layers[-1:], activation, obs)[0], log_std, key)


@dataclass(frozen=True)
class Architecture:
    activation: str
    shared: bool


class ActorCritic(nn.Module):
    """An actor and a critic: two multilayer perceptrons on observations of shape `[..., observation_size]`.

    Args:
        observation_size: the length of one flat observation.
        action_size: the number of discrete actions, or the dimensions of a continuous one.
        continuous: a diagonal Gaussian with a learned log standard deviation, in place of a categorical.
        hidden: the width of each hidden layer, in both networks.
        activation: of the hidden layers: "tanh" or "relu".
        shared: one trunk of hidden layers, with the actor and the critic as two heads on it.
        seed: of the orthogonal initial weights, and of `act`'s samples.

    A subclass may override `__call__` and `value`; the other methods follow from those.
    """

    _architecture = Architecture("tanh", False)  # for a pickle from before there were others

    def __init__(
        self,
        observation_size: int,
        action_size: int,
        *,
        continuous: bool = False,
        hidden: Sequence[int] = (64, 64),
        activation: str = "tanh",
        shared: bool = False,
        seed: int | None = 0,
    ) -> None:
        super().__init__()
        self.observation_size = whole_number("observation_size", observation_size)
        self.action_size = whole_number("action_size", action_size)
        if not isinstance(activation, str) or activation.lower() not in BY_NAME:
            raise ValueError(
                f"activation must be {' or '.join(map(repr, BY_NAME))}, not {activation!r}; "
                "for another, give PPO a module of your own"
            )
        self.continuous, self._architecture = continuous, Architecture(activation.lower(), bool(shared))
        sizes = [self.observation_size, *(whole_number("a hidden size", size) for size in hidden)]
        rng = np.random.default_rng(seed)
        if shared:
            self.trunk, sizes = _layers(sizes, math.sqrt(2), rng), sizes[-1:]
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
        return outputs(self, obs, self.actor)[0]

    def value(self, obs: Any) -> mx.array:
        return outputs(self, obs, self.critic)[0].squeeze(-1)

    def act(self, obs: Any, *, key: mx.array | None = None, deterministic: bool = False) -> mx.array:
        """Sample actions, or if `deterministic` take the most likely; continuous ones are not clipped.

        Samples follow the seed. Inside your own `mx.compile`, pass a `key`, or capture `policy.state`.
        """
        if deterministic:
            return self(obs) if self.continuous else self(obs).argmax(-1)
        has_own_head = type(self).__call__ is not ActorCritic.__call__
        obs = mlx_array(obs, mx.float32, "obs") if has_own_head else self._observations(obs)
        key = distributions.take_key(self) if key is None else key
        if has_own_head:
            return distributions.sample(self(obs), log_std_of(self), key)
        layers = self.trunk + self.actor if self._architecture.shared else self.actor
        return _draw(layers, self._architecture.activation, log_std_of(self), obs, key)

    def log_prob(self, obs: Any, actions: Any) -> mx.array:
        return self.evaluate(obs, actions)[0]

    def entropy(self, obs: Any) -> mx.array:
        return distributions.entropies(self(obs), log_std_of(self))

    def evaluate(self, obs: Any, actions: Any) -> tuple[mx.array, mx.array]:
        """The actions' log-probabilities and the policy's entropies, from one forward pass.

        A discrete action that does not exist has a log-probability of minus infinity.
        """
        head, log_std = self(obs), log_std_of(self)
        return distributions.log_probs(head, log_std, actions), distributions.entropies(head, log_std)


def outputs(policy: ActorCritic, obs: Any, *networks: Layers) -> list[mx.array]:
    """Of its actor, its critic or both, with one pass through a shared trunk."""
    obs, activation = policy._observations(obs), policy._architecture.activation
    if policy._architecture.shared:
        return _forward(policy.trunk, [head for (head,) in networks], activation, obs)
    return [_forward(own[:-1], own[-1:], activation, obs)[0] for own in networks]


def log_std_of(policy: nn.Module) -> mx.array | None:
    return getattr(policy, "log_std", None) if getattr(policy, "continuous", True) else None


def overridden(policy: ActorCritic) -> set[str]:
    """The methods that are not ActorCritic's own."""
    methods = {
        name: value for name, value in vars(ActorCritic).items() if callable(value) and name != "__init__"
    }
    return {
        name
        for name, own in methods.items()
        if name in vars(policy) or getattr(type(policy), name) is not own
    }
