"""Gymnasium's classic-control envs."""

from typing import Any

import gymnasium as gym

from rlperf.kernels.envs.classic import acrobot, cartpole, mountain_car, pendulum
from rlperf.kernels.envs.dynamics import register_env


def _register(env_id: str, module: Any, advance: Any) -> None:
    with gym.make(env_id) as single:
        register_env(
            env_id,
            state=dict.fromkeys(module.STATE, 1),
            observation_space=single.observation_space,
            action_space=single.action_space,
            max_episode_steps=gym.spec(env_id).max_episode_steps or 0,
            start=module.start,
            advance=advance,
            observe=module.observe,
            verify=False,  # the tests do
        )


_register("CartPole-v1", cartpole, cartpole.advance)
_register("Pendulum-v1", pendulum, pendulum.advance)
_register("MountainCar-v0", mountain_car, mountain_car.advance)
_register("MountainCarContinuous-v0", mountain_car, mountain_car.advance_continuous)
_register("Acrobot-v1", acrobot, acrobot.advance)
