"""A port is judged by its distributions, whatever order it draws its random numbers in."""

import functools

import gymnasium as gym
import pytest

from rlperf.kernels import make_vec
from rlperf.outputs import distributions
from rlperf.outputs.transitions import Episodes
from tests.support.ports import cartpole


def played(env, seed, episodes, longest=501):
    own = Episodes(env, seed, None, True, None, longest, True)
    while not own.play(0, episodes, 600):
        pass
    return own.played(), own.names


@functools.cache
def reference(env_id, episodes, longest):
    return played(gym.make(env_id), 0, episodes, longest)


def compared(env_id, port, episodes=400, longest=501, seed=1):
    old, names = reference(env_id, episodes, longest)
    return distributions.compare([old, played(port, seed, episodes, longest)[0]], names, episodes)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_copies_are_alike_under_each_autoreset_mode(mode):
    found = compared("CartPole-v1", gym.make_vec("CartPole-v1", 16, "sync", {"autoreset_mode": mode}))
    assert not found.difference and found.coverage.episodes == 400
    assert "a bias of 0.0" in found.could_hide


@pytest.mark.parametrize("seed", range(1, 6))
def test_the_numpy_cartpole_is_alike(seed):
    assert not compared("CartPole-v1", cartpole(), seed=seed).difference


@pytest.mark.parametrize(("env_id", "longest"), [("CartPole-v1", 501), ("Pendulum-v1", 201)])
def test_a_port_in_float32_is_alike(env_id, longest):
    assert not compared(env_id, make_vec(env_id, 64), 64, longest).difference


class Shifted(gym.vector.VectorWrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.env.state[0] += 0.02
        return self.env.state.T.astype("float32"), {}


@pytest.mark.parametrize(
    ("port", "entry"),
    [
        (lambda: cartpole(gravity=9.8 * 1.02), "the change of observation[3] in a step"),
        (lambda: cartpole(force_mag=11), "the change of observation["),
        (lambda: gym.wrappers.vector.TransformReward(cartpole(), lambda reward: 1.01 * reward), "the reward"),
        (lambda: Shifted(cartpole()), "observation[0] at the start"),
        (lambda: cartpole(max_episode_steps=30), "episodes are t"),
        (lambda: cartpole(theta_threshold_radians=0.3), "observation[2] never passes 0.209 in A"),
    ],
    ids=["gravity", "force", "reward", "start", "limit", "end"],
)
def test_a_wrong_port_differs(port, entry):
    assert entry in compared("CartPole-v1", port()).difference


def test_an_end_that_few_episodes_meet_differs():
    found = compared("CartPole-v1", cartpole(x_threshold=4.8), episodes=1600)
    assert "observation[0] never passes" in found.difference
