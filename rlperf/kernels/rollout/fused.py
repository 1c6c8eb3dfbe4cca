"""A whole rollout in one compiled call on the CPU: policy, sampling, env and storage."""

import time
from typing import Any

import numpy as np

from rlperf.kernels.envs.fused import NUMBERS, SETTINGS, declaration
from rlperf.kernels.fused import host
from rlperf.kernels.fused.generating import struct
from rlperf.kernels.networks import HostNetworks, layers_of, network_kernel
from rlperf.kernels.rollout.collector import Collector, Rollout

_EACH_STEP = {"log_probs": "float32", "rewards": "float32", "terminated": "bool", "truncated": "bool"}
_OBSERVATIONS, _ACTIONS = "float32[steps, n, obs_size]", "float32[steps, n, width]"
KERNEL = network_kernel(
    "rollout",
    "rollout.h",
    inputs={"layers": layers_of("depth"), "weights": "float32[size]", "obs": _OBSERVATIONS, "noise": _ACTIONS}
    | dict.fromkeys(["lowest", "highest"], "float32[width]"),
    outputs={"next_obs": _OBSERVATIONS, "final_obs": _OBSERVATIONS, "actions": _ACTIONS}
    | {name: f"{dtype}[steps, n]" for name, dtype in _EACH_STEP.items()}
    | {"state": "float32[variables, n]", "clock": "int32[2, n]", "done": "bool[n]"}
    | {"clipped_actions": "float32[n, width]", "seconds": "float64[2]"},
    wholes=(*SETTINGS, "step_envs", "activation", "continuous", "action_size", "log_std"),
    definitions=struct("EnvArguments", declaration(1, 1, (), same_step=True)),
)


class FusedCollector(Collector):
    """The call reads a clock on each side of every env step, and its wall time is split to match."""

    method = "fused"

    def __init__(self, envs: Any, networks: HostNetworks) -> None:
        super().__init__(envs, networks)
        self._steps = 0

    def _bind(self, steps: int) -> None:
        stepper, networks, space = self.inner.stepper, self.networks, self.envs.single_action_space
        self._steps, self._rollout = steps, self.blank(steps)
        self._noise, self._spent = np.zeros_like(self._rollout.actions), np.zeros(2)
        rollout, n = self._rollout, len(self.obs)
        actions = rollout.actions.reshape(steps, n, -1)
        lowest, highest = np.array([space.low, space.high] if self.continuous else [[0], [0]], np.float32)
        policy: dict[str, Any] = {
            "layers": networks.actor,
            "weights": networks.weights,
            "activation": networks.activation,
        }
        policy |= {"log_std": networks.log_std_start, "noise": self._noise.reshape(actions.shape)}
        policy |= {"continuous": int(self.continuous), "action_size": self.action_size}
        env = {
            "step_envs": host.address(stepper.kernel, "lanes"),
            "state": stepper.state,
            "clock": stepper.clock,
        }
        env |= {
            "lowest": lowest,
            "highest": highest,
            "clipped_actions": actions[0].copy(),
            "done": np.zeros(n, bool),
        }
        stored = {"obs": rollout.obs, "next_obs": rollout.all_obs[1:], "final_obs": rollout.next_obs}
        stored |= {name: getattr(rollout, name) for name in _EACH_STEP} | {
            "actions": actions,
            "seconds": self._spent,
        }
        self._launch = host.bind(KERNEL, policy | env | stored, NUMBERS)

    def collect(self, steps: int) -> Rollout:
        if steps != self._steps:
            self._bind(steps)
        self._rollout.all_obs[0] = self.obs
        start, rng = time.perf_counter(), self.networks.rng
        (rng.standard_normal if self.continuous else rng.random)(dtype=np.float32, out=self._noise)
        drawn = time.perf_counter()
        self._launch(*self.inner.stepper.numbers)
        seconds = time.perf_counter() - drawn
        self.seconds["policy"] += drawn - start
        in_policy, in_env = self._spent.tolist()
        return self._finish_whole(self._rollout, seconds, in_env / (in_policy + in_env or 1))
