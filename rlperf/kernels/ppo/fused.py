"""PPO's update as one compiled loop on the CPU."""

from typing import Any

import mlx.core as mx
import numpy as np
from mlx.utils import tree_flatten

from rlperf.arrays.conversion import row_major
from rlperf.kernels.fused import host
from rlperf.kernels.fused.kernel import Kernel
from rlperf.kernels.networks import HostNetworks, layers_of, network_kernel
from rlperf.kernels.policy import ActorCritic
from rlperf.kernels.ppo.portable import DIAGNOSTICS, Batch, Coefficients, Moments, require_finite

_WEIGHTS = "float32[size]"
UPDATE = network_kernel(
    "ppo_update",
    "ppo.h",
    inputs={"actor": layers_of("actor_depth"), "critic": layers_of("critic_depth"), "trainable": _WEIGHTS}
    | {
        "order": "uint32[minibatches, n]",
        "obs": "float32[batch, obs_size]",
        "actions": "float32[batch, width]",
    }
    | dict.fromkeys(["log_probs", "advantages", "returns"], "float32[batch]"),
    outputs={
        "weights": _WEIGHTS,
        "moments": "float32[2, size]",
        "diagnostics": f"float64[{len(DIAGNOSTICS)}]",
    },
    wholes=("n", "activation", "shared", "continuous", "action_size", "log_std", "updates"),
    reals=(*Coefficients._fields, "learning_rate"),
    macros=f"namespace rl {{ enum {{ {', '.join(DIAGNOSTICS).upper()}, DIAGNOSTICS }}; }}",
)
SHUFFLE = Kernel(
    "shuffle",
    (),
    "shuffle.inc",
    inputs={"seeds": "uint64[epochs]", "rows": "uint32[n]"},
    outputs={"order": "uint32[epochs, length]"},
)


class FusedLearner(HostNetworks):
    method = "fused"

    def __init__(self, policy: ActorCritic, coefficients: Coefficients, seed: int | None) -> None:
        super().__init__(policy, seed)
        self._frozen: set[str] | None = None
        self._moments, self._trainable = host.aligned_zeros((2, self.size)), host.aligned_zeros((self.size,))
        self.updates = 0
        fixed: dict[str, Any] = {name: float(value) for name, value in coefficients._asdict().items()}
        fixed |= {"actor": self.actor, "critic": self.critic, "activation": self.activation}
        fixed |= {"shared": int(policy._architecture.shared), "continuous": int(policy.continuous)}
        fixed |= {"obs_size": policy.observation_size, "action_size": policy.action_size}
        fixed |= {"width": policy.action_size if policy.continuous else 1, "log_std": self.log_std_start}
        fixed |= {"weights": self.weights, "moments": self._moments, "trainable": self._trainable}
        self._update = host.bind(
            UPDATE, fixed, (*Batch._fields, "order", "diagnostics", "updates", "learning_rate")
        )
        self.load()

    def load(self) -> None:
        super().load()
        if self.policy._no_grad != self._frozen:  # far cheaper than asking for the trainable weights
            self._frozen = set(self.policy._no_grad)
            names = dict(tree_flatten(self.policy.trainable_parameters()))
            for name, view in self.views(self._trainable).items():
                view[...] = name in names

    @property
    def moments(self) -> Moments:
        means, squares = map(self.views, self._moments)
        return {name: (mx.array(means[name].copy()), mx.array(squares[name].copy())) for name in means}

    @moments.setter
    def moments(self, moments: Moments) -> None:
        for order, flat in enumerate(self._moments):
            for name, view in self.views(flat).items():
                view[...] = np.asarray(moments[name][order])

    def shuffle(self, rows: np.ndarray, epochs: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """For each epoch, `rows` in a random order, repeated up to `length`."""
        order = np.empty((epochs, length), np.uint32)
        host.run(SHUFFLE, seeds=rng.bit_generator.random_raw(epochs), rows=rows, order=order)
        return order

    def compile(self, batch: Batch, minibatches: np.ndarray) -> None:
        """Nothing to do: the loop was built when this form was chosen."""

    def update(self, batch: Batch, minibatches: np.ndarray, learning_rate: float) -> list[float]:
        rows = len(batch.obs)
        if minibatches.max() >= rows:
            raise ValueError("a minibatch names a row that the batch does not have")
        columns = batch._replace(actions=batch.actions.reshape(rows, -1))
        diagnostics, moments = np.zeros(len(DIAGNOSTICS)), self._moments.copy()
        self._update(*map(row_major, columns), minibatches, diagnostics, self.updates, float(learning_rate))
        try:
            require_finite(diagnostics.sum() + np.abs(self.weights).max())
        except ValueError:
            self._moments[...] = moments
            self.load()
            raise
        self.updates += len(minibatches)
        self.store()
        return diagnostics.tolist()
