"""A policy's networks on host arrays: compiled loops for an ActorCritic, or else the policy itself.

On the CPU, the dispatch of MLX's many small operations costs more than their arithmetic.
"""

import math
from typing import Any, NamedTuple

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_flatten

from rlperf.arrays.conversion import row_major
from rlperf.kernels import activations
from rlperf.kernels.agents import Agent
from rlperf.kernels.arrays import host_array
from rlperf.kernels.distributions import HALF_LOG_TWO_PI
from rlperf.kernels.fused import host
from rlperf.kernels.fused.kernel import Kernel
from rlperf.kernels.policy import ActorCritic, Layers, overridden

_PAD = 16  # floats in a cache line, and in the widest vector


class Layer(NamedTuple):
    """Its place in the flat weights. The matrix's longer side is its rows, so its gradient vectorises."""

    inputs: int
    outputs: int
    flipped: int  # 1 if a row has one output's weights
    width: int  # of a row, with its padding, which stays zero
    matrix: int
    bias: int


def layers_of(depth: str) -> str:
    """The declaration of a kernel's argument that holds a network's layers."""
    return f"uint32[{depth}, {len(Layer._fields)}]"


def _horner(coefficients: list[float]) -> str:
    return " + q * (".join(f"float({c!r})" for c in coefficients) + ")" * (len(coefficients) - 1)


def network_kernel(name: str, *headers: str, macros: str = "", **fields: Any) -> Kernel:
    """A kernel for the host only, whose body is `name`.inc and can use network.h."""
    macros += f"""
#define RL_SATURATION {activations.SATURATION}f
#define RL_ABOVE {_horner(activations.ABOVE)}
#define RL_BELOW {_horner(activations.BELOW)}
namespace rl {{
enum {{ PAD = {_PAD} }};
enum Activation {{ {", ".join(activations.BY_NAME).upper()} }};
struct Layer {{ unsigned {", ".join(Layer._fields)}; }};
}}"""
    return Kernel(
        name, ("arithmetic.h", "simd.h", "network.h", *headers), f"{name}.inc", macros=macros, **fields
    )


FORWARD = network_kernel(
    "forward",
    inputs={"layers": layers_of("depth"), "weights": "float32[size]", "obs": "float32[n, obs_size]"},
    outputs={"heads": "float32[n, head_size]"},
    wholes=("n", "activation"),
)


def _has_its_layers(policy: ActorCritic) -> bool:
    trunk = policy.trunk if policy._architecture.shared else []
    for own, head in ((policy.actor, policy.action_size), (policy.critic, 1)):
        if not (type(trunk) is type(own) is list and own) or (policy._architecture.shared and own[1:]):
            return False
        layers = trunk + own
        if not all(type(layer) is dict and layer.keys() == {"weight", "bias"} for layer in layers):
            return False
        sizes = [policy.observation_size, *(layer["bias"].size for layer in layers[:-1]), head]
        shapes = [(layer["weight"].shape, layer["bias"].shape) for layer in layers]
        if shapes != [((sizes[i], sizes[i + 1]), (sizes[i + 1],)) for i in range(len(layers))]:
            return False
    count = 2 * (len(trunk) + len(policy.actor) + len(policy.critic)) + policy.continuous
    has_log_std = not policy.continuous or getattr(policy.get("log_std"), "shape", None) == (
        policy.action_size,
    )
    return has_log_std and len(tree_flatten(policy.parameters())) == count


def obstacle_in(policy: nn.Module) -> str | None:
    """Why the compiled loops, which know only ActorCritic's own networks, cannot stand in for it."""
    name = type(policy).__name__
    if not isinstance(policy, ActorCritic):
        return f"{name} is no ActorCritic"
    if own := overridden(policy):
        return f"{name} has its own {', '.join(sorted(own))}"
    if not _has_its_layers(policy):
        return f"{name} has other weights than an ActorCritic's"
    if any(array.dtype != mx.float32 for _, array in tree_flatten(policy.parameters())):
        return "the policy's weights are not float32"
    return None


def _padded(size: int) -> int:
    return math.ceil(size / _PAD) * _PAD


def _shapes(layers: Layers) -> list[tuple[int, ...]]:
    return [layer["weight"].shape for layer in layers]


class HostNetworks:
    """A flat copy of a policy's weights, taken by `load` and written back by `store`.

    The order is the actor's, log_std, then the critic's. With a shared trunk there is one network, whose last
    output is the value.
    """

    def __init__(self, policy: ActorCritic, seed: int | None) -> None:
        self.policy, self.agent, self.size = policy, Agent(policy, seed), 0
        self.rng = np.random.default_rng(None if seed is None else [seed, 1])
        self.activation = list(activations.BY_NAME).index(policy._architecture.activation)
        if policy._architecture.shared:
            joint_head = policy.actor[0]["weight"].shape[0], policy.action_size + 1
            self.actor = self.critic = self._lay_out([*_shapes(policy.trunk), joint_head])
        else:
            self.actor = self._lay_out(_shapes(policy.actor))
        self.log_std_start = self._reserve(policy.action_size)
        if not policy._architecture.shared:
            self.critic = self._lay_out(_shapes(policy.critic))
        self.weights = host.aligned_zeros((self.size,))
        self._views = self.views(self.weights)
        self._actor, self._critic = map(self._forward, (self.actor, self.critic))

    def _reserve(self, size: int) -> int:
        start, self.size = self.size, self.size + _padded(size)
        return start

    def _lay_out(self, shapes: list[tuple[int, ...]]) -> np.ndarray:
        layers = []
        for inputs, outputs in shapes:
            width = _padded(max(inputs, outputs))
            matrix = self._reserve(min(inputs, outputs) * width)
            layers.append(Layer(inputs, outputs, outputs < inputs, width, matrix, self._reserve(outputs)))
        return np.array(layers, np.uint32)

    def views(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """The parts of an array laid out as the weights are, under the policy's names for them."""

        def parts(layer: Layer) -> dict[str, np.ndarray]:
            rows = flat[layer.matrix : layer.bias].reshape(-1, layer.width)[
                :, : max(layer.inputs, layer.outputs)
            ]
            return {"weight": rows.T if layer.flipped else rows, "bias": flat[layer.bias :][: layer.outputs]}

        actor, critic = ([parts(Layer(*row)) for row in own.tolist()] for own in (self.actor, self.critic))
        tree: dict[str, Any] = {"actor": actor, "critic": critic}
        if self.policy._architecture.shared:
            columns = {"actor": slice(-1), "critic": slice(-1, None)}
            tree = {
                name: [{key: x[..., own] for key, x in actor[-1].items()}] for name, own in columns.items()
            }
            tree["trunk"] = actor[:-1]
        if self.policy.continuous:
            tree["log_std"] = flat[self.log_std_start :][: self.policy.action_size]
        return dict(tree_flatten(tree))

    def _places(self) -> list[tuple[Any, str]]:
        """Where the policy keeps each weight, in the order of `views`."""
        policy = self.policy
        layers = policy.actor + policy.critic + (policy.trunk if policy._architecture.shared else [])
        places = [(layer, key) for layer in layers for key in ("weight", "bias")]
        return [*places, (policy, "log_std")] if policy.continuous else places

    def load(self) -> None:
        arrays = [owner[key] for owner, key in self._places()]
        if [array.shape for array in arrays] != [view.shape for view in self._views.values()]:
            raise ValueError("the policy's layers have changed shape since the training began")
        if any(array.dtype != mx.float32 for array in arrays):
            raise ValueError(
                "the policy's weights are no longer float32, which the fused form needs; "
                'call set_dtype before you make the PPO, or pass form="portable"'
            )
        for view, array in zip(self._views.values(), arrays, strict=True):
            view[...] = host_array(array)

    def store(self) -> None:
        for view, (owner, key) in zip(self._views.values(), self._places(), strict=True):
            owner[key] = mx.array(np.ascontiguousarray(view).data)

    def _forward(self, layers: np.ndarray) -> Any:
        """A function from observations to that network's outputs."""
        sizes = {"obs_size": self.policy.observation_size, "head_size": Layer(*layers[-1].tolist()).outputs}
        fixed = {"layers": layers, "weights": self.weights, "activation": self.activation, **sizes}
        launch = host.bind(FORWARD, fixed, ("obs", "heads"))

        def forward(obs: np.ndarray) -> np.ndarray:
            heads = np.empty((len(obs), sizes["head_size"]), np.float32)
            launch(row_major(obs), heads)
            return heads

        return forward

    def _head(self, obs: np.ndarray) -> np.ndarray:
        return self._actor(obs)[:, : self.policy.action_size]

    def act(self, obs: np.ndarray) -> np.ndarray:
        head = self._head(obs)
        if self.policy.continuous:
            return head + np.exp(self._views["log_std"]) * self.rng.standard_normal(head.shape, np.float32)
        return (head + self.rng.gumbel(size=head.shape)).argmax(1)

    def value(self, obs: np.ndarray) -> np.ndarray:
        return row_major(self._critic(obs)[:, -1])

    def log_prob(self, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        head = np.asfortranarray(self._head(obs))  # NumPy reduces short rows slowly
        if self.policy.continuous:
            log_std = self._views["log_std"]
            return (-0.5 * np.square((actions - head) * np.exp(-log_std)) - log_std - HALF_LOG_TWO_PI).sum(1)
        head = head - head.max(1, keepdims=True)
        return head[np.arange(len(head)), actions] - np.log(np.exp(head).sum(1))


class PolicyNetworks:
    """The same calls through the policy's own forward pass: for a GPU, or any other module."""

    def __init__(self, policy: nn.Module, seed: int | None) -> None:
        self.policy, self.agent = policy, Agent(policy, seed)

    def load(self) -> None:
        """Nothing to do: this form reads the policy itself."""

    def act(self, obs: np.ndarray) -> np.ndarray:
        return host_array(self.agent.act(mx.array(obs.data)))

    def value(self, obs: np.ndarray) -> np.ndarray:
        return host_array(self.agent.value(mx.array(obs)))

    def log_prob(self, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return host_array(self.agent.log_prob(mx.array(obs), mx.array(actions)))


Networks = HostNetworks | PolicyNetworks
