"""PPO's loss and its compiled update in plain MLX: the form for the GPU, and the fused one's reference."""

from typing import Any, NamedTuple

import mlx.core as mx
import mlx.optimizers as optim
import numpy as np
from mlx.utils import tree_map

from rlperf.kernels.arrays import host_array
from rlperf.kernels.policy import ActorCritic

DIAGNOSTICS = ("policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction", "grad_norm")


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
    policy: ActorCritic, batch: Batch, clip: Any, value_coef: Any, entropy_coef: Any
) -> tuple[mx.array, list[mx.array]]:
    """The loss, and the first five DIAGNOSTICS. With r the ratio of new to old probability:

        -mean(min(r A, clip(r, 1 - clip, 1 + clip) A))
        + value_coef mean((V - returns)²) - entropy_coef mean(H)

    where the advantages A are standardised over the batch.
    """
    log_probs, entropies = policy.evaluate(batch.obs, batch.actions)
    log_ratio = log_probs - batch.log_probs
    ratio = mx.exp(log_ratio)
    advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
    policy_loss = -mx.minimum(ratio * advantages, mx.clip(ratio, 1 - clip, 1 + clip) * advantages).mean()
    value_loss = mx.square(policy.value(batch.obs) - batch.returns).mean()
    entropy = entropies.mean()
    approx_kl = (ratio - 1 - log_ratio).mean()
    clip_fraction = (mx.abs(ratio - 1) > clip).mean()
    total = policy_loss + value_coef * value_loss - entropy_coef * entropy
    return total, [policy_loss, value_loss, entropy, approx_kl, clip_fraction]


class PortableLearner:
    """The policy's own methods, and Adam on the loss with the gradient's norm clipped."""

    def __init__(self, policy: ActorCritic, coefficients: Coefficients) -> None:
        self.policy = policy
        # Arrays, not constants, so that other settings reuse the kernels that MLX has compiled.
        self._settings = [mx.array(value) for value in coefficients[:3]]
        self._max_grad_norm = coefficients.max_grad_norm
        self._adam = optim.Adam(0.0, eps=1e-5, bias_correction=True)
        self._adam.init(policy.trainable_parameters())
        self._moments = _copy(self._adam.state)
        self._step = mx.compile(self._pure_step)

    def load(self) -> None:
        """Nothing to do: this form reads the policy itself."""

    def act(self, obs: np.ndarray) -> np.ndarray:
        return host_array(self.policy.act(mx.array(obs.data)))

    def value(self, obs: np.ndarray) -> np.ndarray:
        return host_array(self.policy.value(mx.array(obs)))

    def log_prob(self, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return host_array(self.policy.log_prob(mx.array(obs), mx.array(actions)))

    def compile(self, batch: Batch, minibatches: np.ndarray) -> None:
        """Run one step and drop its result."""
        self._run(batch, minibatches[:1], 0.0)

    def update(self, batch: Batch, minibatches: np.ndarray, learning_rate: float) -> list[float]:
        """One step for each row of indices in `minibatches`. Returns the mean DIAGNOSTICS."""
        weights, self._moments, means = self._run(batch, minibatches, learning_rate)
        self.policy.update(weights)
        return means.tolist()

    def _pure_step(
        self, weights: Any, moments: Any, settings: list[mx.array], data: Any, rows: mx.array
    ) -> Any:
        def objective(weights: Any) -> Any:
            self.policy.update(weights)
            return loss(self.policy, Batch(*(column[rows] for column in data)), *settings)

        (_, diagnostics), gradients = mx.value_and_grad(objective)(weights)
        gradients, norm = optim.clip_grad_norm(gradients, self._max_grad_norm)
        self._adam.state = _copy(moments)
        return (
            self._adam.apply_gradients(gradients, weights),
            self._adam.state,
            mx.stack([*diagnostics, norm]),
        )

    def _run(self, batch: Batch, minibatches: np.ndarray, learning_rate: float) -> Any:
        before = weights = self.policy.trainable_parameters()
        moments = {**self._moments, "learning_rate": mx.array(float(learning_rate))}
        data, history = [mx.array(column) for column in batch], []
        try:
            for rows in map(mx.array, minibatches):
                weights, moments, diagnostics = self._step(weights, moments, self._settings, data, rows)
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


def _copy(tree: Any) -> Any:
    return tree_map(lambda leaf: leaf, tree)
