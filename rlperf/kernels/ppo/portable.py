"""PPO's loss and its compiled update in plain MLX: the form for the GPU, and the fused one's reference."""

import functools
import math
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optim
import numpy as np
from mlx.utils import tree_flatten, tree_map

from rlperf.kernels.agents import Agent, set_weights
from rlperf.kernels.networks import PolicyNetworks, obstacle_in

DIAGNOSTICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "grad_norm")


Moments = dict[str, tuple[mx.array, mx.array]]  # a weight's name -> Adam's mean gradient and mean square


class Batch(NamedTuple):
    """Arrays, rows first."""

    obs: Any
    actions: Any
    log_probs: Any
    advantages: Any
    returns: Any


class Coefficients(NamedTuple):
    clip: float
    value_coef: float
    entropy_coef: float
    max_grad_norm: float


def loss(
    agent: Agent, batch: Batch, clip: Any, value_coef: Any, entropy_coef: Any
) -> tuple[mx.array, list[mx.array]]:
    """The loss, and the first five DIAGNOSTICS. With r the ratio of new to old probability:

        -mean(min(r A, clip(r, 1 - clip, 1 + clip) A))
        + value_coef mean((V - returns)²) - entropy_coef mean(H)

    where the advantages A are standardised over the batch.
    """
    log_probs, entropies, values = agent.evaluate(batch.obs, batch.actions)
    log_ratio = log_probs - batch.log_probs
    ratio = mx.exp(log_ratio)
    advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
    policy_loss = -mx.minimum(ratio * advantages, mx.clip(ratio, 1 - clip, 1 + clip) * advantages).mean()
    value_loss = mx.square(values - batch.returns).mean()
    entropy = entropies.mean()
    approx_kl = (ratio - 1 - log_ratio).mean()
    clip_fraction = (mx.abs(ratio - 1) > clip).mean()
    total = policy_loss + value_coef * value_loss - entropy_coef * entropy
    return total, [policy_loss, value_loss, entropy, approx_kl, clip_fraction]


def require_finite(number: float) -> None:
    if not math.isfinite(number):
        raise ValueError(
            "PPO has diverged: an update gave NaN or infinity, and was undone; "
            "lower learning_rate, or scale the observations and rewards"
        )


class PortableLearner(PolicyNetworks):
    """Adam on the loss, with the gradient's norm clipped. Its moments go by name, as the fused form's do."""

    method = "portable"

    def __init__(self, policy: nn.Module, coefficients: Coefficients, seed: int | None) -> None:
        super().__init__(policy, seed)
        # Arrays, not constants, so that other settings reuse the kernels that MLX has compiled.
        self._settings = [mx.array(value) for value in coefficients[:3]]
        self._max_grad_norm, self.updates = coefficients.max_grad_norm, 0
        zeros = {
            name: mx.array(np.zeros(x.shape, np.float32)) for name, x in tree_flatten(policy.parameters())
        }
        self.moments: Moments = {name: (x, x) for name, x in zeros.items()}
        self._step, self._is_plain = mx.compile(self._pure_step), not obstacle_in(policy)

    def shuffle(self, rows: np.ndarray, epochs: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """For each epoch, `rows` in a random order, repeated up to `length`."""
        return np.stack([np.resize(rng.permutation(rows), length) for _ in range(epochs)])

    def compile(self, batch: Batch, minibatches: np.ndarray) -> None:
        """Run one step and drop its result."""
        self._run(batch, minibatches[:1], 0.0)

    def update(self, batch: Batch, minibatches: np.ndarray, learning_rate: float) -> list[float]:
        """One step for each row of indices in `minibatches`. Returns the mean DIAGNOSTICS."""
        weights, moments, means = self._run(batch, minibatches, learning_rate)
        require_finite(sum(means.tolist()))
        set_weights(self.policy, weights)
        self.moments, self.updates = moments, self.updates + len(minibatches)
        return means.tolist()

    def _pure_step(
        self, weights: Any, moments: Moments, trainable: list[str], scalars: Any, data: Any, rows: mx.array
    ) -> Any:
        def objective(weights: Any) -> Any:
            set_weights(
                self.policy, {n: x if n in trainable else mx.stop_gradient(x) for n, x in weights.items()}
            )
            return loss(self.agent, Batch(*(column[rows] for column in data)), *scalars[2:])

        # Frozen weights are inputs too, or the compiled step would keep their values for good.
        (_, diagnostics), gradients = mx.value_and_grad(objective)(weights)
        gradients, norm = optim.clip_grad_norm(
            {name: gradients[name] for name in trainable}, self._max_grad_norm
        )
        weights, moments, (stride, unbias) = dict(weights), dict(moments), scalars[:2]
        for name, gradient in gradients.items():
            mean, square = moments[name]
            moments[name] = mean, square = (
                0.9 * mean + 0.1 * gradient,
                0.999 * square + 0.001 * mx.square(gradient),
            )
            change = stride * mean / (mx.sqrt(square) * unbias + 1e-5)
            weights[name] = weights[name] - change.astype(gradient.dtype)
        return weights, moments, mx.stack([*diagnostics, norm]).astype(mx.float32)

    def _run(self, batch: Batch, minibatches: np.ndarray, learning_rate: float) -> Any:
        if (
            not self._is_plain
        ):  # a compiled step keeps what is no weight, such as a temperature, as it first was
            self._step = mx.compile(functools.partial(self._pure_step))
        before = tree_map(lambda leaf: leaf, self.policy.parameters())
        weights, moments = dict(tree_flatten(before)), self.moments
        trainable = [name for name, _ in tree_flatten(self.policy.trainable_parameters())]
        data, history = [mx.array(column) for column in batch], []
        try:
            for step, rows in enumerate(map(mx.array, minibatches), self.updates + 1):
                corrections = learning_rate / (1 - 0.9**step), (1 - 0.999**step) ** -0.5
                scalars = [*map(mx.array, corrections), *self._settings]
                weights, moments, diagnostics = self._step(weights, moments, trainable, scalars, data, rows)
                history.append(diagnostics)
                # The device works on this step while Python builds the next.
                mx.async_eval(weights, moments, diagnostics)
                if len(history) > 2:
                    mx.eval(history[-3])  # bounds the memory in flight
        finally:
            self.policy.update(before)  # tracing leaves placeholders in the module
        result = weights, moments, mx.stack(history).mean(0)
        mx.eval(result)
        return result
