"""Any module as a policy. Sampling, log-probabilities and the loss all come from its forward pass."""

import warnings
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_map, tree_map_with_path

from rlperf._stack import first_outside_rlperf
from rlperf._text import error_text
from rlperf.kernels import distributions
from rlperf.kernels.policy import ActorCritic, log_std_of, outputs, overridden

_PROBE_ROWS = 5
_INTERFACE = (
    "a policy is an mlx.nn.Module whose `__call__(obs)` returns the logits or the Gaussian's mean, "
    "and that has `value(obs)`; or whose `__call__` returns both"
)


class Agent:
    """What training asks of a policy, on a batch of flat float32 observations."""

    def __init__(self, policy: nn.Module, seed: int | None) -> None:
        if not isinstance(policy, nn.Module) or not callable(policy):
            raise TypeError(f"{_INTERFACE}; this {type(policy).__name__} is not")
        self.policy = policy
        self.keys = policy if isinstance(policy, ActorCritic) else {"_key": first_key(seed)}
        own = overridden(policy) if isinstance(policy, ActorCritic) else set()
        self._has_own_distribution = {"act", "evaluate"} <= own
        self._has_one_pass = isinstance(policy, ActorCritic) and not own & {"__call__", "value"}
        if (half := own & {"act", "evaluate", "log_prob", "entropy"}) and not self._has_own_distribution:
            warnings.warn(
                f"training does not use {type(policy).__name__}'s own {' and '.join(sorted(half))}, since "
                "it samples and judges actions by `__call__`; for another distribution, override both `act` "
                "and `evaluate`",
                RuntimeWarning,
                stacklevel=first_outside_rlperf(),
            )

    def _head(self, obs: mx.array) -> mx.array:
        found = self.policy(obs)
        return found[0] if isinstance(found, tuple | list) else found

    def _both(self, obs: mx.array) -> tuple[mx.array, mx.array]:
        """With one pass through what the actor and the critic share."""
        policy = self.policy
        found = outputs(policy, obs, policy.actor, policy.critic) if self._has_one_pass else policy(obs)
        head, values = found if isinstance(found, tuple | list) else (found, self.policy.value(obs))
        return head, values.reshape(-1)

    def value(self, obs: mx.array) -> mx.array:
        if isinstance(self.policy, ActorCritic):
            return self.policy.value(obs).reshape(-1)
        return self._both(obs)[1]  # MLX computes only what is asked for

    def act(self, obs: mx.array) -> mx.array:
        if self._has_own_distribution:
            return self.policy.act(obs)
        if isinstance(self.policy, ActorCritic):
            return ActorCritic.act(self.policy, obs)
        return distributions.sample(
            self._head(obs), log_std_of(self.policy), distributions.take_key(self.keys)
        )

    def log_prob(self, obs: mx.array, actions: mx.array) -> mx.array:
        if self._has_own_distribution:
            return self.policy.evaluate(obs, actions)[0]
        return distributions.log_probs(self._head(obs), log_std_of(self.policy), actions)

    def evaluate(self, obs: mx.array, actions: mx.array) -> tuple[mx.array, mx.array, mx.array]:
        """The actions' log-probabilities, the entropies and the values."""
        if self._has_own_distribution:
            return *self.policy.evaluate(obs, actions), self.policy.value(obs)
        (head, values), log_std = self._both(obs), log_std_of(self.policy)
        return distributions.log_probs(head, log_std, actions), distributions.entropies(head, log_std), values

    def check(self, obs_size: int, action_size: int, continuous: bool) -> None:
        """Raises ValueError if the policy does not fit such an env, and says what it lacks."""
        policy, sizes = self.policy, (obs_size, action_size, continuous)
        if isinstance(policy, ActorCritic) and (self._has_one_pass or self._has_own_distribution):
            if (policy.observation_size, policy.action_size, policy.continuous) != sizes:
                raise ValueError(
                    f"the env needs a policy with (observation_size, action_size, continuous) = {sizes}"
                )
            return
        name, log_std = type(policy).__name__, log_std_of(self.policy)
        if continuous and getattr(log_std, "shape", None) not in ((action_size,), (1,), ()):
            raise ValueError(
                f"the actions are continuous, so {name} needs `log_std`, an array of {action_size}"
            )
        if not continuous and log_std is not None:
            raise ValueError(f"the actions are discrete, so {name} must have no `log_std`")
        rng, before = np.random.default_rng(0), tree_map(lambda leaf: leaf, policy.parameters())
        obs = mx.array(rng.standard_normal((_PROBE_ROWS, obs_size), np.float32))
        # A head of zeros would hide what comes before it.
        policy.update(tree_map(lambda x: mx.where(x == 0, mx.ones_like(x), x), policy.trainable_parameters()))
        try:
            first, again = self._probe(obs), self._probe(obs[:2])[0]
        finally:
            policy.update(before)
        shapes = [getattr(one, "shape", type(one).__name__) for one in first]
        if shapes not in [[(_PROBE_ROWS, action_size), (_PROBE_ROWS, *tail)] for tail in ((), (1,))]:
            raise ValueError(
                f"for observations of shape {obs.shape}, {name} must give a head of shape "
                f"{(_PROBE_ROWS, action_size)} and values of shape {(_PROBE_ROWS,)}, and it gave {shapes}"
            )
        # Some of the same rows, in another batch, show both dropout and batch normalisation.
        if not mx.allclose(first[0][:2], again, 1e-2, 1e-3, equal_nan=True):
            raise ValueError(
                f"{name}'s result for an observation changes from call to call, so PPO's ratios would be "
                "wrong; for dropout or batch normalisation, call its `eval()` first"
            )

    def _probe(self, obs: mx.array) -> list[Any]:
        name = type(self.policy).__name__
        try:
            found = self.policy(obs)
            if isinstance(found, tuple | list) and isinstance(self.policy, ActorCritic):
                raise TypeError("an ActorCritic's `__call__` returns the head alone; override `value` too")
            if isinstance(found, tuple | list):
                return list(found)
            if callable(getattr(self.policy, "value", None)):
                return [found, self.policy.value(obs)]
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"{name} fails on observations of shape {obs.shape}: {error_text(error)}"
            ) from error
        raise ValueError(f"{name} gives no values: {_INTERFACE}")


def set_weights(policy: nn.Module, weights: Mapping[str, mx.array]) -> None:
    """By their flat names. MLX's `tree_unflatten` would take a dict whose keys are digits for a list."""
    policy.update(tree_map_with_path(lambda name, _: weights[name], policy.parameters()))


def first_key(seed: int | None) -> mx.array:
    return mx.random.key(int(np.random.default_rng(seed).integers(2**63)))
