"""PPO's networks and update as one compiled loop on the CPU.

An MLX update is some 200 small operations, and on the CPU their dispatch costs more than their arithmetic.
"""

import functools
import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten, tree_unflatten

from rlperf.kernels import activations
from rlperf.kernels.arrays import host_array
from rlperf.kernels.fused import host
from rlperf.kernels.fused.kernel import Kernel
from rlperf.kernels.policy import HALF_LOG_TWO_PI, ActorCritic
from rlperf.kernels.ppo.portable import DIAGNOSTICS, Batch, Coefficients

_PAD = 16  # as in network.h


def _horner(coefficients: list[float]) -> str:
    return " + q * (".join(f"float({c!r})" for c in coefficients) + ")" * (len(coefficients) - 1)


_TANH = (
    f"#define RL_SATURATION {activations.SATURATION}f\n"
    f"#define RL_ABOVE {_horner(activations.ABOVE)}\n#define RL_BELOW {_horner(activations.BELOW)}"
)
FORWARD = Kernel(
    name="forward",
    macros=_TANH,
    headers=("arithmetic.h", "network.h"),
    body="forward.inc",
    inputs={"settings": "uint32", "weights": "float32", "obs": "float32"},
    outputs={"heads": "float32"},
)
UPDATE = Kernel(
    name="ppo_update",
    macros=_TANH,
    headers=("arithmetic.h", "network.h", "ppo.h"),
    body="ppo_update.inc",
    inputs={"settings": "uint32", "order": "uint32"}
    | dict.fromkeys(["coefficients", *Batch._fields], "float32"),
    outputs=dict.fromkeys(["weights", "moments", "diagnostics"], "float32"),
)


def supports(policy: ActorCritic) -> bool:
    """The loop knows ActorCritic's own networks only: no subclass, nothing frozen, no other dtype."""
    trainable = tree_flatten(policy.trainable_parameters())
    complete = len(trainable) == 4 * len(policy.actor) + policy.continuous
    return (
        type(policy) is ActorCritic and complete and all(array.dtype == mx.float32 for _, array in trainable)
    )


def _padded(size: int) -> int:
    return math.ceil(size / _PAD) * _PAD


class FusedLearner:
    """Works on a flat copy of the policy's weights, taken by `load` and written back by `update`."""

    def __init__(self, policy: ActorCritic, coefficients: Coefficients, seed: int | None) -> None:
        self.policy, self._coefficients = policy, coefficients
        self._inputs = [layer["weight"].shape[0] for layer in policy.actor]
        self._heads = {"actor": policy.action_size, "critic": 1}
        self._critic_offset = sum(math.prod(shape) for shape in self._shapes("actor"))
        size = self._critic_offset + sum(map(math.prod, self._shapes("critic"))) + _padded(policy.action_size)
        self._weights, self._moments = host.aligned_zeros((size,)), host.aligned_zeros((2, size))
        self._views = dict(self._lay_out())
        self._steps = 0
        self._rng = np.random.default_rng(None if seed is None else [seed, 1])
        self._forward = functools.lru_cache(maxsize=4)(self._bind_forward)
        self.load()

    def _shapes(self, network: str) -> list[tuple[int, int]]:
        return [(i + 1, _padded(o)) for i, o in pairwise([*self._inputs, self._heads[network]])]

    def _lay_out(self) -> Iterator[tuple[str, np.ndarray]]:
        rest = self._weights
        for network, head in self._heads.items():
            for index, (shape, size) in enumerate(
                zip(self._shapes(network), [*self._inputs[1:], head], strict=True)
            ):
                matrix, rest = rest[: math.prod(shape)].reshape(shape), rest[math.prod(shape) :]
                yield f"{network}.{index}.weight", matrix[:-1, :size]
                yield f"{network}.{index}.bias", matrix[-1, :size]
        if self.policy.continuous:
            yield "log_std", rest[: self.policy.action_size]

    def load(self) -> None:
        for name, array in tree_flatten(self.policy.parameters()):
            self._views[name][...] = host_array(array)

    def _bind_forward(self, network: str, rows: int) -> tuple[np.ndarray, np.ndarray, Callable[[], int]]:
        offset, size = self._critic_offset if network == "critic" else 0, self._heads[network]
        settings = np.array([rows, offset, size, len(self._inputs), *self._inputs], np.uint32)
        obs, heads = host.aligned_zeros((rows, self._inputs[0])), host.aligned_zeros((rows, size))
        buffers = [settings, self._weights, obs, heads]
        return obs, heads, host.bind(FORWARD, buffers, [buffer.size for buffer in buffers])

    def _head(self, network: str, obs: np.ndarray) -> np.ndarray:
        """Valid until the next call."""
        inputs, heads, launch = self._forward(network, len(obs))
        inputs[...] = obs
        launch()
        return heads

    def act(self, obs: np.ndarray) -> np.ndarray:
        head = self._head("actor", obs)
        if self.policy.continuous:
            return head + np.exp(self._views["log_std"]) * self._rng.standard_normal(head.shape, np.float32)
        return (head + self._rng.gumbel(size=head.shape)).argmax(1)

    def value(self, obs: np.ndarray) -> np.ndarray:
        return self._head("critic", obs)[:, 0].copy()

    def log_prob(self, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        head = np.asfortranarray(self._head("actor", obs))  # NumPy reduces short rows slowly
        if self.policy.continuous:
            log_std = self._views["log_std"]
            return (-0.5 * np.square((actions - head) * np.exp(-log_std)) - log_std - HALF_LOG_TWO_PI).sum(1)
        head = head - head.max(1, keepdims=True)
        return head[np.arange(len(head)), actions] - np.log(np.exp(head).sum(1))

    def compile(self, batch: Batch, minibatches: np.ndarray) -> None:
        """Nothing to do: the loop was built when this form was chosen."""

    def update(self, batch: Batch, minibatches: np.ndarray, learning_rate: float) -> list[float]:
        policy, rows = self.policy, len(batch.obs)
        if minibatches.max() >= rows:
            raise ValueError("a minibatch names a row that the batch does not have")
        count, size = minibatches.shape
        settings = [
            size,
            count,
            self._steps,
            policy.continuous,
            policy.action_size,
            len(self._inputs),
            *self._inputs,
        ]
        coefficients = np.array([*self._coefficients, learning_rate], np.float32)
        columns = [np.ascontiguousarray(column, np.float32) for column in batch]
        diagnostics = np.zeros(len(DIAGNOSTICS), np.float32)
        row_sizes = [self._inputs[0], policy.action_size if policy.continuous else 1, 1, 1, 1]
        host.bind(
            UPDATE,
            [
                np.array(settings, np.uint32),
                minibatches,
                coefficients,
                *columns,
                self._weights,
                self._moments,
                diagnostics,
            ],
            [
                len(settings),
                count * size,
                5,
                *(rows * n for n in row_sizes),
                self._weights.size,
                2 * self._weights.size,
                6,
            ],
        )()
        self._steps += count
        policy.update(tree_unflatten([(name, mx.array(view.copy())) for name, view in self._views.items()]))
        return diagnostics.tolist()
