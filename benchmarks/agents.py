"""PPO's parts, one at a time. Updates have a learning rate of 0, so that each does the same work."""

from typing import Any

import numpy as np

from benchmarks.inputs import normal, transitions

NETWORKS: dict[str, dict[str, Any]] = {"relu": {"activation": "relu"}, "shared": {"shared": True}}


def policy_with(case: Any, network: str, *sizes: int) -> Any:
    case.require("rlperf.kernels.activations:relu")  # it came together with `activation` and `shared`
    return case.require("rlperf.kernels:ActorCritic")(*sizes, **NETWORKS[network])


def learner(case: Any, form: str, policy: Any = None) -> Any:
    """By default, for 8 observations and 4 continuous actions."""
    policy = policy or case.require("rlperf.kernels:ActorCritic")(8, 4, continuous=True)
    coefficients = case.require("rlperf.kernels.ppo.portable:Coefficients")(0.2, 0.5, 0.01, 0.5)
    return case.require("rlperf.kernels.ppo.trainer:make_learner")(policy, coefficients, 0, form)


def update(case: Any, form: str, rows: int) -> Any:
    """A function that takes one gradient step on `rows` transitions."""
    agent, data = learner(case, form), transitions(rows)
    log_probs = agent.log_prob(data["obs"], data["action"])
    batch = case.require("rlperf.kernels.ppo.portable:Batch")(
        data["obs"], data["action"], log_probs, normal(rows, seed=7), normal(rows, seed=8)
    )
    order = np.arange(rows, dtype=np.uint32)[None]
    return lambda: agent.update(batch, order, 0.0)


def replay_update(case: Any, policy: Any, form: str, buffer: Any) -> Any:
    """A function that takes one gradient step on 32 rows from `buffer`, with rewards as the targets."""
    agent, batch = learner(case, form, policy), case.require("rlperf.kernels.ppo.portable:Batch")
    order = np.arange(32, dtype=np.uint32)[None]

    def learn() -> None:
        obs, actions, rewards = map(np.asarray, buffer.sample(32).values())
        agent.update(batch(obs, actions, agent.log_prob(obs, actions), rewards, rewards), order, 0.0)

    return learn
