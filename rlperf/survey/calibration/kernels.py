"""Each fused kernel beside its portable form. This runs in a worker, since a wrong kernel can crash."""

import functools
from collections.abc import Callable
from typing import Any

import rlperf

rlperf.use_openblas()

import mlx.core as mx  # noqa: E402
import numpy as np  # noqa: E402
from mlx.utils import tree_flatten  # noqa: E402

from rlperf.kernels import PPO, ActorCritic, gae, make_vec  # noqa: E402
from rlperf.kernels.envs import steppers  # noqa: E402
from rlperf.kernels.envs.dynamics import DYNAMICS  # noqa: E402
from rlperf.kernels.forms import FORMS  # noqa: E402
from rlperf.kernels.ppo.portable import Batch, Coefficients  # noqa: E402
from rlperf.kernels.ppo.trainer import make_learner  # noqa: E402


def _close(fused: Any, portable: Any) -> bool:
    return all(np.allclose(a, b, rtol=1e-3, atol=1e-4) for a, b in zip(fused, portable, strict=True))


def _env_agrees(env_id: str, mode: str) -> bool:
    make_vec(env_id, autoreset_mode=mode, form="fused")  # it raises with the cause, if that cannot run
    return steppers.forms_agree(DYNAMICS[env_id], mode == "SameStep")


def _gae_agrees() -> bool:
    rng = np.random.default_rng(0)
    inputs = [*rng.standard_normal((3, 70, 4099), np.float32), *(rng.random((2, 70, 4099)) < 0.1)]
    return _close(*(gae(*inputs, form=form) for form in FORMS))


def _updated(form: str, **network: Any) -> list[Any]:
    """What one gradient step gives. Under so small a norm, Adam's step follows the gradient's size."""
    rng, policy = np.random.default_rng(0), ActorCritic(5, 3, **network)
    learner = make_learner(policy, Coefficients(0.2, 0.5, 0.01, 1e-4), 0, form)
    obs, noise = rng.standard_normal((1100, 5), np.float32), rng.standard_normal((1100, 6), np.float32)
    actions = noise[:, 3:] if policy.continuous else rng.integers(3, size=1100)
    batch = Batch(obs, actions, learner.log_prob(obs, actions) + 0.2 * noise[:, 0], noise[:, 1], noise[:, 2])
    diagnostics = learner.update(batch, np.arange(1100, dtype=np.uint32)[None], 0.1)
    return [diagnostics, learner.value(obs), *(array for _, array in tree_flatten(policy.parameters()))]


def _update_agrees() -> bool:
    networks: list[dict[str, Any]] = [{}, {"continuous": True, "activation": "relu", "shared": True}]
    return all(_close(*(_updated(form, **network) for form in FORMS)) for network in networks)


def _rollout_agrees() -> bool:
    """The two forms draw other actions, so the portable env and networks replay those of the fused form."""
    policy = ActorCritic(4, 2)
    policy.actor[-1]["weight"] *= 100  # so that its choices depend on the observation
    fused, portable = (
        make_vec("CartPole-v1", 67, autoreset_mode="SameStep", max_episode_steps=12, form=form)
        for form in FORMS
    )
    collector = PPO(fused, policy, rollout_steps=20, form="fused")._collector
    portable.reset(seed=0)
    portable.state = fused.state
    rollout = collector.collect(20)
    replayed = zip(*(portable.step(actions)[:4] for actions in rollout.actions), strict=True)
    return _close(
        [rollout.all_obs[1:], rollout.rewards, rollout.terminated, rollout.truncated, rollout.log_probs],
        [*map(np.array, replayed), policy.log_prob(rollout.obs, rollout.actions)],
    )


def _comparisons(device: str) -> dict[str, Callable[[], bool]]:
    found: dict[str, Callable[[], bool]] = {
        f"{env_id} step": functools.partial(_env_agrees, env_id, "NextStep") for env_id in DYNAMICS
    }
    found |= {"GAE": _gae_agrees, "rollout": _rollout_agrees}
    return found | ({"PPO update": _update_agrees} if device == "cpu" else {})  # a GPU has only the portable


def devices() -> list[str]:
    return ["cpu", "gpu"] if mx.metal.is_available() else ["cpu"]


def names(device: str) -> list[str]:
    return list(_comparisons(device))


def agrees(device: str, name: str) -> bool:
    if device == "cpu":
        mx.disable_compile()  # there it runs the C++ compiler for each expression, which would take minutes
    with mx.stream(getattr(mx, device)):
        return _comparisons(device)[name]()
