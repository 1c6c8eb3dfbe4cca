"""Whole loops. The learning rate is 0, so that each call does the same work."""

from typing import Any

from benchmarks import DEVICES, FORMS, agents
from rlperf.tracking import Benchmark


class Episode(Benchmark):
    """One Pendulum: act, step and store, with an update on 32 rows every 32 steps."""

    version = "1"
    work_unit = "step"
    chart, axis, label = "Episode", "steps", "MLX"
    grid = {"steps": [10, 100, 1000], "device": DEVICES, "form": FORMS}

    def workload(self, steps: int, device: str, form: str) -> Any:
        make_vec = self.require("rlperf.kernels:make_vec")
        env = make_vec("Pendulum-v1", max_episode_steps=steps, form=form)
        buffer = self.buffer = self.require("rlperf.kernels:ReplayBuffer")(1000)
        policy = self.require("rlperf.kernels:ActorCritic")(3, 1, continuous=True)
        learn = agents.replay_update(self, policy, form, buffer)

        def episode() -> None:
            buffer.clear()
            obs, _ = env.reset(seed=0)
            for t in range(1, steps + 1):
                action = policy.act(obs)
                next_obs, reward, *_ = env.step(action)
                buffer.add({"obs": obs, "action": action, "reward": reward})
                obs = next_obs
                if t % 32 == 0:
                    learn()

        return self.call(episode, steps)

    def compared_output(self, _: None) -> Any:
        return self.buffer.sample(1000)


class Iteration(Benchmark):
    """One PPO iteration on CartPole: 128 steps, then 4 epochs of 8 minibatches."""

    version = "1"
    work_unit = "step"
    chart, axis, label = "PPO iteration", "num_envs", "MLX"
    grid = {"num_envs": [16, 256, 4096], "device": DEVICES, "form": FORMS}
    headline = {"num_envs": 16, "form": "fused"}

    def workload(self, num_envs: int, device: str, form: str) -> Any:
        return _iteration(self, num_envs, form)


class Network(Benchmark):
    """One such iteration on 16 envs, with ReLU in place of tanh, or with a shared trunk."""

    version = "1"
    work_unit = "step"
    grid = {"network": list(agents.NETWORKS), "device": DEVICES, "form": FORMS}

    def workload(self, network: str, device: str, form: str) -> Any:
        return _iteration(self, 16, form, agents.policy_with(self, network, 4, 2))


def _iteration(case: Benchmark, num_envs: int, form: str, policy: Any = None) -> Any:
    # Under SAME_STEP every call of step is a real step, so the count is exact.
    envs = case.require("rlperf.kernels:make_vec")(
        "CartPole-v1", num_envs, autoreset_mode="SameStep", form=form
    )
    ppo = case.require("rlperf.kernels:PPO")(
        envs, policy, minibatch_size=16 * num_envs, learning_rate=0, form=form
    )
    return case.call(ppo.iterate, 128 * num_envs)
