"""The parts of an RL training loop, on MLX. They run on MLX's default device."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlperf.kernels import matrix
    from rlperf.kernels.advantages import gae
    from rlperf.kernels.envs import make_vec, register_env
    from rlperf.kernels.policy import ActorCritic
    from rlperf.kernels.ppo import PPO
    from rlperf.kernels.replay import ReplayBuffer

__all__ = ["PPO", "ActorCritic", "ReplayBuffer", "gae", "make_vec", "matrix", "register_env"]
_MODULES = {"PPO": "ppo", "ActorCritic": "policy", "ReplayBuffer": "replay", "gae": "advantages"}
_MODULES |= {"make_vec": "envs", "register_env": "envs", "matrix": "matrix"}


def __getattr__(name: str) -> Any:
    # Late, so that a change to one part leaves the benchmarks of the others unaffected.
    if name not in _MODULES:
        raise AttributeError(f"module 'rlperf.kernels' has no attribute {name!r}")
    module = importlib.import_module(f"rlperf.kernels.{_MODULES[name]}")
    return module if name == "matrix" else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
