"""Vector envs whose rewards and flags are columns, or have an entry for each agent."""

import gymnasium as gym
import numpy as np
import pytest

from rlperf.kernels import PPO
from rlperf.monitor import VectorTrainMonitor


def cartpoles():
    return gym.make_vec("CartPole-v1", 2, "sync", max_episode_steps=3)


class Columns(gym.vector.VectorWrapper):
    """`widths` are those of the reward and the two flags; 0 leaves one flat."""

    def __init__(self, widths):
        super().__init__(cartpoles())
        self.widths = widths

    def step(self, actions):
        obs, *outcome, info = self.env.step(actions)
        pairs = zip(outcome, self.widths, strict=True)
        return obs, *(np.repeat(x[:, None], width, 1) if width else x for x, width in pairs), info


@pytest.mark.parametrize("widths", [(1, 0, 0), (1, 1, 0), (0, 0, 1), (2, 2, 2), (3, 0, 3)])
def test_the_monitor_counts_each_sub_env_once(widths):
    monitor = VectorTrainMonitor(Columns(widths))
    monitor.reset(seed=0)
    for _ in range(8):
        monitor.step(np.zeros(2, int))
    assert (monitor.steps, monitor.episodes, monitor.smoothed_return) == (12, 4, 3 * max(widths[0], 1))


def test_ppo_takes_columns_and_refuses_several_rewards():
    columns, flat = (PPO(envs, rollout_steps=8).iterate() for envs in (Columns((1, 1, 0)), cartpoles()))
    assert columns == flat
    with pytest.raises(ValueError, match="one reward"):
        PPO(Columns((2, 0, 0)), rollout_steps=8).iterate()
