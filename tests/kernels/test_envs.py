import copy
import pickle

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest

from rlperf.kernels import make_vec
from rlperf.kernels.envs.dynamics import DYNAMICS

pytestmark = pytest.mark.usefixtures("device")

# Wide enough to reach every wall, speed limit and goal.
STATE_RANGES = {
    "CartPole-v1": ([-2.5, -3, -0.22, -3], [2.5, 3, 0.22, 3]),
    "Pendulum-v1": ([-20, -8], [20, 8]),
    "MountainCar-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "MountainCarContinuous-v0": ([-1.2, -0.07], [0.6, 0.07]),
    "Acrobot-v1": ([-3.1, -3.1, -6, -12], [3.1, 3.1, 6, 12]),
}


def started(env_id="CartPole-v1", count=67, seed=0, **options):
    envs = make_vec(env_id, count, **options)
    envs.reset(seed=seed)
    envs.action_space.seed(0)
    return envs


@pytest.mark.parametrize("env_id", DYNAMICS)
def test_parity_with_gymnasium(env_id, form):
    envs, reference = started(env_id, form=form, max_episode_steps=4), gym.make(env_id, max_episode_steps=4)
    physics = np.random.default_rng(0).uniform(*STATE_RANGES[env_id], (67, len(STATE_RANGES[env_id][0])))
    envs.state = envs.state._replace(physics=physics.T)
    terminations = truncations = 0
    for _ in range(11):
        _, physics, (elapsed, _) = map(np.array, envs.state)
        actions = envs.action_space.sample() * (1 if DYNAMICS[env_id].choices else 1.5)
        obs, rewards, terminated, truncated = map(np.array, envs.step(actions)[:4])
        for i in np.flatnonzero(elapsed >= 0):
            reference.reset()
            reference.unwrapped.state, reference._elapsed_steps = physics[:, i].astype(float), elapsed[i]
            expected = reference.step(actions[i])
            np.testing.assert_allclose(
                obs[i], expected[0], rtol=1e-4, atol=1e-4 if "Acro" in env_id else 2e-6
            )
            assert rewards[i] == pytest.approx(expected[1], rel=1e-4, abs=1e-5)
            assert (terminated[i], truncated[i]) == expected[2:4]
        terminations, truncations = terminations + terminated.sum(), truncations + truncated.sum()
    assert truncations > 0
    assert terminations > 0 or env_id == "Pendulum-v1"


@pytest.mark.parametrize("env_id", DYNAMICS)
def test_spaces_limits_and_starts_are_gymnasiums(env_id, form):
    envs, single = make_vec(env_id, 2000, form=form), gym.make(env_id)
    obs = np.array(envs.reset(seed=0)[0])
    assert isinstance(envs, gym.vector.VectorEnv)
    assert (envs.single_action_space, envs.form) == (single.action_space, form)
    assert obs in envs.observation_space
    assert envs.state.settings[1].item() == single.spec.max_episode_steps
    expected = np.array([single.reset(seed=seed)[0] for seed in range(2000)])
    quantiles = [np.quantile(rows, [0, 0.1, 0.9, 1], axis=0) for rows in (obs, expected)]
    assert (np.abs(quantiles[0] - quantiles[1]) <= 0.05 * np.ptp(expected, axis=0)).all()


def test_starts_are_uncorrelated(form):
    envs = started(count=4000, form=form, max_episode_steps=1, autoreset_mode="same_step")
    first, second = (np.array(envs.step(np.zeros(4000, int))[0]) for _ in range(2))
    correlations = np.corrcoef(np.hstack([first, second, np.roll(first, 1, axis=0)]).T)
    assert np.abs(correlations - np.eye(12)).max() < 0.06


def test_seeding(form):
    envs = make_vec("CartPole-v1", 67, form=form)
    a, b, c, d = (envs.reset(seed=seed)[0].tolist() for seed in (1, None, 1, None))
    assert a == c != b == d
    np.testing.assert_allclose(make_vec("CartPole-v1", 67, form="portable").reset(seed=1)[0], a, atol=1e-7)


def test_the_two_autoreset_modes_play_the_same_episodes(form):
    late, prompt = (
        started(form=form, max_episode_steps=2, autoreset_mode=m) for m in ("NextStep", "SameStep")
    )
    actions = np.ones(67, int)
    late.step(actions)
    assert not prompt.step(actions)[4]["_final_obs"].any()
    final, _, _, truncated, _ = late.step(actions)
    fresh, rewards, *flags, _ = late.step(actions)
    obs, _, _, also_truncated, info = prompt.step(actions)
    assert truncated.all() and also_truncated.all() and info["_final_obs"].all()
    assert not (rewards.any() or flags[0].any() or flags[1].any())
    np.testing.assert_allclose(info["final_obs"], final, atol=1e-6)
    np.testing.assert_allclose(obs, fresh, atol=1e-7)


def test_results_never_change(form):
    envs = started(form=form)
    results = [*envs.step(envs.action_space.sample())[:4], *envs.state]
    copies = [np.array(result) for result in results]
    for _ in range(40):
        envs.step(envs.action_space.sample())
    assert all(np.array_equal(result, kept) for result, kept in zip(results, copies, strict=True))


@pytest.mark.parametrize(
    "convert",
    [mx.array, list, np.uint8, np.float64, lambda a: mx.array(np.repeat(a, 2))[::2].astype(mx.bfloat16)],
)
def test_kinds_of_actions(form, convert):
    actions = np.arange(67) % 2
    assert (
        started(form=form).step(convert(actions))[0].tolist() == started(form=form).step(actions)[0].tolist()
    )


@pytest.mark.parametrize(
    "actions", [[0] * 66, [[0]] * 67, [2] * 67, [-1] * 67, [0.5] * 67, [np.nan] * 67, [2**32] * 67, 1]
)
def test_bad_actions_change_nothing(form, actions):
    envs = started(form=form)
    before = envs.state
    with pytest.raises(ValueError, match="actions must"):
        envs.step(actions)
    assert all(mx.array_equal(a, b) for a, b in zip(before, envs.state, strict=True))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda envs: pickle.loads(pickle.dumps(envs))])
def test_copies_are_independent(form, clone):
    envs, actions = started(form=form), np.ones(67, int)
    twin = clone(envs)
    assert twin.step(actions)[0].tolist() == envs.step(actions)[0].tolist()


def test_transition_inside_compile():
    envs, actions = started(), mx.ones(67, mx.int32)
    _, obs = mx.compile(lambda s, a: (lambda state, step: (list(state), step[0]))(*envs.transition(s, a)))(
        list(envs.state), actions
    )
    np.testing.assert_allclose(obs, envs.step(actions)[0], atol=1e-6)


def test_bad_use():
    with pytest.raises(ValueError, match="there are CartPole-v1"):
        make_vec("Cartpole")
    with pytest.raises(ValueError, match="num_envs"):
        make_vec("CartPole-v1", 10**9)
    with pytest.raises(ValueError, match="NEXT_STEP or SAME_STEP"):
        make_vec("CartPole-v1", autoreset_mode="disabled")
    with pytest.raises(gym.error.ResetNeeded):
        make_vec("CartPole-v1").step(np.zeros(1, int))
    with pytest.raises(ValueError, match=r"state\.physics"):
        started().state = started().state._replace(physics=np.zeros((4, 68)))


def test_two_transitions_inside_compile_with_actions_from_the_observation():
    def play(state, obs):
        for _ in range(2):
            state, (obs, *_) = envs.transition(state, obs[:, 2] > 0)
        return obs

    envs = make_vec("CartPole-v1", 67)
    obs = envs.reset(seed=0)[0]
    compiled = mx.compile(play)(list(envs.state), obs)
    for _ in range(2):
        obs = envs.step(obs[:, 2] > 0)[0]
    np.testing.assert_allclose(compiled, obs, atol=1e-6)


def test_many_envs_on_several_threads(monkeypatch):
    def played(count, threads):
        monkeypatch.setenv("RLPERF_THREADS", threads)
        envs = started(count=count, max_episode_steps=2)
        return np.array([envs.step(np.arange(count) % 2)[0] for _ in range(4)])

    assert np.array_equal(played(40_003, "1"), played(40_003, "3"))
    np.testing.assert_allclose(played(40_003, "3")[:, :30_000], played(30_000, "1"), atol=1e-6)
