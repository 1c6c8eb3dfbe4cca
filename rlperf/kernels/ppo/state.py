"""All that decides a run's future, as plain values and arrays: for checkpoints, copies and pickles."""

import dataclasses
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx.utils import tree_flatten

from rlperf.kernels.agents import set_weights
from rlperf.kernels.arrays import host_array
from rlperf.kernels.envs.vector import EnvState, MlxVectorEnv
from rlperf.kernels.policy import ActorCritic
from rlperf.kernels.ppo.checkpoint import Arrays
from rlperf.kernels.ppo.targets import RewardScale
from rlperf.kernels.rollout import space_sizes


def describe(envs: Any) -> dict[str, Any]:
    """What the envs of a resumed run share with those of the saved one, if its episodes are to go on."""
    facts: dict[str, Any] = dict(
        zip(("observation size", "action size", "continuous"), space_sizes(envs), strict=True)
    )
    core = envs.unwrapped
    if isinstance(core, MlxVectorEnv):
        facts |= {
            "id": core.spec.id,
            "num_envs": core.num_envs,
            "max_episode_steps": core.spec.max_episode_steps,
        }
        facts |= {"autoreset_mode": core.metadata["autoreset_mode"].name, "state": core.dynamics.variables}
    return facts


def _described(policy: nn.Module) -> dict[str, Any]:
    own = dataclasses.asdict(policy._architecture) if isinstance(policy, ActorCritic) else {}
    if type(policy) is not ActorCritic:
        return own | {"plain_policy": False}
    hidden = [layer["bias"].size for layer in (policy.trunk if own["shared"] else policy.actor[:-1])]
    return own | {"plain_policy": True, "hidden": hidden}


def snapshot(ppo: Any) -> tuple[dict[str, Any], Arrays]:
    policy, learner, collector = ppo.policy, ppo._learner, ppo._collector
    weights = dict(tree_flatten(policy.parameters()))
    trainable = dict(tree_flatten(policy.trainable_parameters()))
    document = {
        "settings": dataclasses.asdict(ppo._settings),
        "envs": describe(collector.envs),
        **_described(policy),
        "dtypes": {name: str(array.dtype).rpartition(".")[2] for name, array in weights.items()},
        "frozen": [name for name in weights if name not in trainable],
        "steps": ppo.steps,
        "updates": learner.updates,
        "schedule": ppo._schedule,
        "reward_scale": dataclasses.asdict(ppo._reward_scale),
        "generators": [rng.bit_generator.state for rng in _generators(ppo)],
    }
    arrays = {f"policy.{name}": array for name, array in weights.items()} | {
        "policy_key": learner.agent.keys["_key"]
    }
    for name, (mean, square) in learner.moments.items():
        arrays |= {f"adam.mean.{name}": mean, f"adam.square.{name}": square}
    arrays |= {"obs": collector.obs, "resetting": collector.resetting}
    if "id" in document["envs"]:
        arrays |= {f"env.{name}": array for name, array in collector.envs.unwrapped.state._asdict().items()}
    return document, {name: np.array(host_array(array)) for name, array in arrays.items()}


def _generators(ppo: Any) -> list[np.random.Generator]:
    return [ppo._rng, ppo._learner.rng] if hasattr(ppo._learner, "rng") else [ppo._rng]


def policy_for(document: dict[str, Any], arrays: Arrays, envs: Any, policy: nn.Module | None) -> nn.Module:
    """The policy with the saved weights. Raises, with nothing changed, if it or the envs do not fit."""
    saved, given = document["envs"], describe(envs)
    for fact in "id", "action size", "continuous", "observation size":
        if fact in saved and fact in given and saved[fact] != given[fact]:
            raise ValueError(
                f"it is for envs whose {fact} is {saved[fact]}, and that of these is {given[fact]}"
            )
    network = {"activation": document.get("activation", "tanh"), "shared": document.get("shared", False)}
    # Version 1 names no dtypes. There, a given policy keeps its own, and a new one takes the arrays'.
    is_given, dtypes = policy is not None, document.get("dtypes", {})
    if policy is None:
        if not document["plain_policy"]:
            raise ValueError("its policy is no plain ActorCritic; pass one of its class as `policy`")
        sizes = given["observation size"], given["action size"]
        policy = ActorCritic(*sizes, continuous=given["continuous"], hidden=document["hidden"], **network)
    elif _described(policy).get("activation", "tanh") != network["activation"]:
        raise ValueError(f"it is for an ActorCritic whose activation is {network['activation']}")
    own = dict(tree_flatten(policy.parameters()))
    weights = {name.removeprefix("policy."): x for name, x in arrays.items() if name.startswith("policy.")}
    for name in sorted(own.keys() | weights.keys()):
        theirs, ours = (side[name].shape if name in side else "missing" for side in (weights, own))
        if theirs != ours:
            raise ValueError(f"the weight {name} is {theirs} in the file, and {ours} in the policy")
    for name, array in weights.items():
        dtype = getattr(mx, dtypes[name]) if name in dtypes else own[name].dtype if is_given else None
        own[name] = mx.array(array, dtype)
    set_weights(policy, own)
    _freeze(policy, document["frozen"])
    return policy


def _freeze(policy: nn.Module, names: list[str]) -> None:
    """MLX knows a frozen weight by its name within the innermost module that holds it."""
    modules = {f"{path}." if path else "": module for path, module in policy.named_modules()}
    for name in names:
        prefix = max(filter(name.startswith, modules), key=len)
        modules[prefix].freeze(recurse=False, keys=name.removeprefix(prefix))


def restore_progress(ppo: Any, document: dict[str, Any], arrays: Arrays) -> None:
    """All but the weights and what is random."""
    ppo.steps, ppo._schedule = document["steps"], document["schedule"]
    ppo._reward_scale = RewardScale(**document["reward_scale"])
    ppo._learner.updates = document["updates"]
    ppo._learner.moments = {
        name: (mx.array(arrays[f"adam.mean.{name}"]), mx.array(arrays[f"adam.square.{name}"]))
        for name in ppo._learner.moments
    }


def restore_chance(ppo: Any, document: dict[str, Any], arrays: Arrays, *, episodes: bool) -> None:
    """The random generators. With `episodes`, those under way go on too."""
    for rng, state in zip(_generators(ppo), document["generators"], strict=False):
        rng.bit_generator.state = state
    ppo._learner.agent.keys["_key"] = mx.array(arrays["policy_key"])
    if episodes:
        collector = ppo._collector
        collector.obs[:], collector.resetting[:] = arrays["obs"], arrays["resetting"]
        if "id" in document["envs"]:
            collector.envs.unwrapped.state = [arrays[f"env.{name}"] for name in EnvState._fields]
