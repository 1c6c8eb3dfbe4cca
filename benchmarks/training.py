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
        # Under SAME_STEP every call of step is a real step, so the count is exact.
        envs = self.require("rlperf.kernels:make_vec")(
            "CartPole-v1", num_envs, autoreset_mode="SameStep", form=form
        )
        ppo = self.require("rlperf.kernels:PPO")(
            envs, minibatch_size=16 * num_envs, learning_rate=0, form=form
        )
        return self.call(ppo.iterate, 128 * num_envs)
