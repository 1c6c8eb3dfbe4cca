from typing import Any

from benchmarks import DEVICES, agents
from benchmarks.inputs import normal, on_device
from rlperf.tracking import Benchmark


class Forward(Benchmark):
    """The actor's forward pass, through two hidden layers of 64."""

    version = "1"
    work_unit = "observation"
    chart, axis, label = "Policy forward pass", "batch", "MLX"
    grid = {"shape": ["4x2", "16x8", "64x32", "256x128"], "batch": [1, 256, 4096], "device": DEVICES}

    def workload(self, shape: str, batch: int, device: str) -> Any:
        inputs, outputs = map(int, shape.split("x"))
        policy = self.require("rlperf.kernels:ActorCritic")(inputs, outputs)
        obs = on_device(normal(batch, inputs))
        return self.call(lambda: policy(obs), batch)


class Network(Benchmark):
    """The actor's and the critic's forward passes, with ReLU in place of tanh, or with a shared trunk."""

    version = "2"
    work_unit = "observation"
    grid = {"network": list(agents.NETWORKS), "batch": [1, 4096], "device": DEVICES}

    def workload(self, network: str, batch: int, device: str) -> Any:
        policy, obs = agents.policy_with(self, network, 16, 8), on_device(normal(batch, 16))
        outputs = self.require("rlperf.kernels.policy:outputs")  # it goes through a shared trunk only once
        return self.call(lambda: outputs(policy, obs, policy.actor, policy.critic), batch)
