"""The timers' own cost and accuracy."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from rlperf.tracking import Benchmark


class IdleEnv(gym.Env):
    action_space = observation_space = gym.spaces.Box(-1, 1, (4,))
    obs = np.zeros(4, np.float32)

    def reset(self, **_: Any) -> Any:
        return self.obs, {}

    def step(self, action: Any) -> Any:
        return self.obs, 0.0, False, False, {}


class SpinningEnv(IdleEnv):
    def step(self, action: Any) -> Any:
        until = time.perf_counter() + 100e-6
        while time.perf_counter() < until:
            pass
        return self.obs, 0.0, False, False, {}


class Idle(Benchmark):
    """An env that does nothing: in a bare loop, under the step timer, and with MLX to watch for."""

    version = "1"
    work_unit = "step"
    grid = {"loop": ["bare", "timer", "timer_with_mlx"]}
    compared_output = None

    def workload(self, loop: str) -> Any:
        env, actions = IdleEnv(), [IdleEnv.obs] * 1000

        def bare() -> None:
            for action in actions:
                env.step(action)

        if loop == "timer_with_mlx":
            import mlx.core  # noqa: F401
        return self.call(bare, len(actions)) if loop == "bare" else self.step(env)


# Whether MLX is loaded is part of the work. Set from outside, since older base classes would not pass it on.
Idle.track_time.own_process = True  # type: ignore[attr-defined]


class Spin(Benchmark):
    """An env whose step spins for 100 µs."""

    version = "1"
    work_unit = "step"
    compared_output = None

    def workload(self) -> Any:
        return self.step(SpinningEnv())
