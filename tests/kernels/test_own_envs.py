"""Envs from outside the package, and MLX envs under Gymnasium's wrappers."""

import json
from unittest import mock

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest
from gymnasium.wrappers import vector as wrappers

from rlperf.kernels import PPO, make_vec, register_env
from rlperf.kernels.envs.dynamics import DYNAMICS
from rlperf.monitor import VectorTrainMonitor
from tests.support.repos import ROOT, run

pytestmark = pytest.mark.usefixtures("uncompiled")

# Three variables and a field of 40; two continuous actions.
SOURCE = """
RL_INLINE State start(Random random) {
  State s = {uniform(random, 0, -1.0f, 1.0f), {0.0f, 2.0f}, {}};
  for (int k = 0; k < 40; ++k) s.trail[k] = float(k);
  return s;
}
RL_INLINE Observation observe(State s) { return values(s.x, s.sums[1], s.trail[39]); }
RL_INLINE Outcome advance(State s, Action action) {
  s.sums[0] += action.at[0];
  s.sums[1] += action.at[1];
  for (int k = 39; k > 0; --k) s.trail[k] = s.trail[k - 1];
  return {s, s.x * action.at[1], s.sums[0] > 2.0f};
}
"""


def advance(s, action):
    sums = s.sums + action
    return (
        {"x": s.x, "sums": sums, "trail": mx.concatenate([s.trail[:1], s.trail[:-1]])},
        s.x * action[1],
        sums[0] > 2,
    )


TRAIL = {
    "state": {"x": 1, "sums": 2, "trail": 40},
    "observation_space": gym.spaces.Box(-99, 99, (3,)),
    "action_space": gym.spaces.Box(-1, 1, (2,)),
    "max_episode_steps": 5,
    "start": lambda uniform: {"x": uniform(0, -1, 1), "sums": [0, 2], "trail": list(range(40))},
    "advance": advance,
    "observe": lambda s: [s.x, s.sums[1], s.trail[39]],
    "source": SOURCE,
}

TINY = {
    "source": SOURCE.replace("s.x * action.at[1]", "-4e-5f"),
    "advance": lambda s, action: (advance(s, action)[0], 4e-5, advance(s, action)[2]),
}


@pytest.fixture(autouse=True)
def registry():
    with mock.patch.dict(DYNAMICS), mock.patch.dict(gym.registry):
        yield


@pytest.mark.parametrize("source", [None, SOURCE], ids=["traced", "written"])
def test_state_fields_of_any_size_and_several_actions(device, source):
    register_env("me/Trail-v0", **TRAIL | {"source": source})
    envs = make_vec("me/Trail-v0", 70, form="fused", output="numpy")
    x = envs.reset(seed=0)[0][:, 0]
    for t in (1, 2, 3):
        obs, rewards, terminated, *_ = envs.step(np.tile([1, 0.5], (70, 1)))
        np.testing.assert_allclose(obs, np.c_[x, np.tile([2 + t / 2, 39 - t], (70, 1))])
        np.testing.assert_allclose(rewards, x / 2)
        assert terminated.tolist() == [t == 3] * 70
    assert envs.state.physics.shape == (43, 70)
    ppo = PPO(envs, rollout_steps=32)
    ppo.learn(40_000)
    assert ppo.rollout_method != "stepwise"
    obs = np.array([[-0.8, 2, 39], [0.8, 2, 39]])
    assert ppo.policy(obs)[0, 1] < ppo.policy(obs)[1, 1]


def test_any_number_of_discrete_actions():
    register_env(
        "Bandit-v0",
        state={"pulled": 1},
        observation_space=gym.spaces.Box(0, 99, (1,)),
        action_space=gym.spaces.Discrete(19),
        max_episode_steps=1,
        start=lambda uniform: {"pulled": 0},
        advance=lambda s, action: ({"pulled": action}, action == 13, True),
        observe=lambda s: [s.pulled],
    )
    envs = make_vec("Bandit-v0", 19, form="fused")
    envs.reset(seed=0)
    assert envs.step(np.arange(19))[0][:, 0].tolist() == list(range(19))
    with pytest.raises(ValueError, match="from 0 to 18"):
        envs.step(np.arange(19) + 1)
    ppo = PPO(envs, learning_rate=0.01)
    ppo.learn(10_000)
    assert ppo.policy.act(np.zeros(1), deterministic=True).item() == 13


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": SOURCE.replace("s.x, s.sums[1],", "s.x,")}, r"source:7:.*error"),
        ({"source": SOURCE.replace("{0.0f, 2.0f}", "{0.0f, 2.0f, 3.0f}")}, r"source:3:.*error"),
        ({"source": SOURCE.replace("s.x * action", "2 * s.x * action")}, "disagrees with its portable form"),
        ({"start": None}, "start must be a function"),
        ({"advance": lambda s, a: (vars(s) | {"sums": s.x}, 0, False)}, "sums must be a list of 2 rows"),
        ({"advance": lambda s, a: (vars(s), mx.ones(1), False)}, "the reward must be a number or have shape"),
        (TINY, "disagrees with its portable form"),
        ({"state": {"x": 1, "two words": 2}}, r"a name that C\+\+ accepts"),
        ({"state": {"x": 10**6}}, "total size"),
        ({"action_space": gym.spaces.MultiBinary(2)}, "action_space must"),
    ],
)
def test_mistakes_are_named(changes, message):
    def register_and_make():
        register_env("Trail-v0", **TRAIL | changes)
        make_vec("Trail-v0", form="fused")

    with mx.stream(mx.cpu), pytest.raises((RuntimeError, ValueError), match=message):
        register_and_make()


@pytest.mark.parametrize("command", [["env"], ["scale", "--counts", "1", "4"], ["profile"]])
def test_the_commands_take_a_registered_env(tmp_path, command):
    (tmp_path / "trail.py").write_text(
        f"import sys; sys.path.append({str(ROOT)!r})\n"
        "from tests.kernels.test_own_envs import TRAIL, register_env\nregister_env('me/Trail-v0', **TRAIL)"
    )
    output, _ = run(
        "rlperf",
        command[0],
        "trail.py:me/Trail-v0",
        *command[1:],
        "--duration",
        "0.05",
        "--json",
        cwd=tmp_path,
    )
    assert "me/Trail-v0" in json.dumps(json.loads(output))


def test_a_monitor_counts_under_infos_as_a_list():
    envs = wrappers.DictInfoToList(make_vec("CartPole-v1", 2, max_episode_steps=3, output="numpy"))
    monitor = VectorTrainMonitor(envs)
    monitor.reset(seed=0)
    infos = [monitor.step(np.ones(2, int))[4] for _ in range(3)]
    assert infos[-1] == [{"monitor": {"T": 6, "ep": 2, "t": 3, "G": 3}}] * 2


def test_a_wrong_mlx_function_is_named():
    register_env("Trail-v0", **TRAIL | {"source": None, "observe": lambda s: [s.x]})
    with pytest.raises(ValueError, match="the observation must have 3 rows"):
        make_vec("Trail-v0").reset()


@pytest.mark.parametrize(
    "name",
    [
        "RecordEpisodeStatistics",
        "NormalizeReward",
        "NormalizeObservation",
        "FlattenObservation",
        "DictInfoToList",
    ],
)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_numpy_output_under_gymnasiums_wrappers(device, form, name, mode):
    if "Observation" in name and mode == "SameStep":
        pytest.skip("Gymnasium's wrapper takes only NEXT_STEP")
    options = {"autoreset_mode": mode, "max_episode_steps": 3, "form": form}
    envs, plain = (
        make_vec("CartPole-v1", 67, output="numpy", **options),
        make_vec("CartPole-v1", 67, **options),
    )
    envs = getattr(wrappers, name)(envs)
    envs.reset(seed=0), plain.reset(seed=0)
    for _ in range(3):
        obs, rewards, _, truncated, info = envs.step(np.ones(67, int))
        expected = plain.step(np.ones(67, int))[0]
    assert type(obs) is type(rewards) is np.ndarray and truncated.all()
    assert np.array_equal(obs, expected) == (name != "NormalizeObservation")
    assert (rewards == 1).all() == (name != "NormalizeReward")
    assert name != "RecordEpisodeStatistics" or info["episode"]["l"].tolist() == [3] * 67
    assert name != "DictInfoToList" or len(info) == 67
