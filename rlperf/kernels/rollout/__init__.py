"""Playing a policy in a vector env, for any on-policy algorithm."""

from typing import Any

from gymnasium.vector import AutoresetMode

from rlperf.kernels.envs.fused import kernel_for
from rlperf.kernels.envs.steppers import HostStepper
from rlperf.kernels.envs.traced import source_of
from rlperf.kernels.envs.vector import MlxVectorEnv
from rlperf.kernels.forms import ASKED_FOR, known_obstacle, use_fused
from rlperf.kernels.networks import HostNetworks, Networks
from rlperf.kernels.rollout import fused
from rlperf.kernels.rollout.collector import Collector, Rollout, space_sizes, split_monitor
from rlperf.kernels.rollout.device import DeviceCollector
from rlperf.kernels.rollout.stepwise import StepwiseCollector

__all__ = ["Collector", "Rollout", "env_obstacle", "make_collector", "space_sizes"]


def make_collector(envs: Any, networks: Networks, form: str | None) -> Collector:
    """The fastest collector that these envs and networks allow. Call its `reset` before `collect`."""
    inner = split_monitor(envs)[0]
    if type(inner) is MlxVectorEnv:
        on_host = isinstance(inner.stepper, HostStepper)
        if on_host and isinstance(networks, HostNetworks) and use_fused(form, fused.KERNEL):
            return fused.FusedCollector(envs, networks)
        if not on_host and not isinstance(networks, HostNetworks):
            return DeviceCollector(envs, networks)
    return StepwiseCollector(envs, networks)


def env_obstacle(envs: Any) -> str | None:
    """What in the envs keeps them from the fastest collector."""
    inner = split_monitor(envs)[0]
    if type(inner) is MlxVectorEnv and inner.form == "portable":
        if isinstance(source := source_of(inner.dynamics), Exception):
            return str(source)
        kernel = kernel_for(inner.dynamics, inner.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP)
        return known_obstacle(kernel) or ASKED_FOR
    if type(inner) is MlxVectorEnv:
        return known_obstacle(fused.KERNEL)
    if isinstance(envs.unwrapped, MlxVectorEnv):
        return f"the env is inside {type(inner).__name__}, so it is stepped call by call"
    return "the env is no MLX env, so it is stepped call by call"
