import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mlx.utils import tree_flatten, tree_map

import rlperf
from rlperf.kernels import PPO, ActorCritic, make_vec
from rlperf.kernels.ppo.portable import Batch, Coefficients
from rlperf.kernels.ppo.trainer import make_learner
from rlperf.kernels.rollout import make_collector
from tests.support import ppo_reference as reference
from tests.support.toy_envs import MODES, counting_vector

pytestmark = pytest.mark.usefixtures("device")


def as_float64(policy):
    return tree_map(lambda array: np.array(array, float), policy.parameters())


def flat(weights):
    return np.concatenate([array.ravel() for _, array in tree_flatten(weights)])


def numerical_gradient(weights, objective):
    slopes = []
    for _, array in tree_flatten(weights):
        for index in np.ndindex(array.shape):
            kept, ends = array[index], []
            for nudge in (1e-8, -1e-8):
                array[index] = kept + nudge
                ends.append(objective())
            array[index] = kept
            slopes.append((ends[0] - ends[1]) / 2e-8)
    return np.array(slopes)


def random_problem(continuous, hidden, rows, activation="tanh", shared=False):
    rng = np.random.default_rng(0)
    policy = ActorCritic(3, 3, continuous=continuous, hidden=hidden, activation=activation, shared=shared)
    policy.update(tree_map(lambda w: w + mx.array(rng.normal(0, 0.2, w.shape)), policy.parameters()))
    obs, extra = rng.standard_normal((2, rows, 3), np.float32)
    actions = extra if continuous else rng.integers(3, size=rows, dtype=np.int32)
    log_probs = reference.log_probs_and_entropies(as_float64(policy), obs, actions, activation)[0]
    old = (log_probs + rng.normal(0, 0.3, rows)).astype(np.float32)
    return policy, Batch(obs, actions, old, *rng.standard_normal((2, rows), np.float32)), log_probs


@pytest.mark.parametrize(
    ("continuous", "activation", "shared"),
    [
        (False, "tanh", False),
        (True, "tanh", False),
        (False, "relu", True),
        (True, "relu", False),
        (True, "tanh", True),
    ],
)
def test_loss_gradient_clipping_and_adam_match_the_reference(form, continuous, activation, shared, request):
    if activation == "relu" or shared:
        request.getfixturevalue("uncompiled")
    policy, batch, log_probs = random_problem(continuous, (7, 5), 140, activation, shared)
    # A norm this small makes Adam's step nearly linear in the gradient, so that sizes are tested too.
    learner = make_learner(policy, Coefficients(0.2, 0.7, 0.1, 1e-4), 0, form)
    np.testing.assert_allclose(learner.log_prob(batch.obs, batch.actions), log_probs, atol=1e-4)
    mean = square = 0
    for step, rows in enumerate(np.arange(140, dtype=np.uint32).reshape(70, 2).T.copy(), 1):
        weights, minibatch = as_float64(policy), Batch(*(column[rows] for column in batch))

        def terms(weights=weights, minibatch=minibatch):
            return reference.loss_terms(weights, minibatch, 0.2, activation)

        gradient = numerical_gradient(weights, lambda: terms()[:3] @ [1, 0.7, -0.1])
        norm = np.linalg.norm(gradient)
        assert 0.1 < terms()[4] < 0.9
        np.testing.assert_allclose(
            learner.update(batch, rows[None], 0.05), [*terms(), norm], rtol=1e-3, atol=1e-5
        )
        gradient *= 1e-4 / (norm + 1e-6)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        change = 0.05 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-5)
        np.testing.assert_allclose(flat(as_float64(policy)), flat(weights) - change, atol=2e-5)


@pytest.mark.parametrize("hidden", [(64, 64), (100, 17)])
def test_forms_agree_on_wide_networks(hidden):
    results = []
    for form in ("fused", "portable"):
        policy, batch, _ = random_problem(False, hidden, 300)
        learner = make_learner(policy, Coefficients(0.2, 0.5, 0.01, 1e-4), 0, form)
        diagnostics = learner.update(batch, np.arange(300, dtype=np.uint32).reshape(2, 150), 0.01)
        results.append([*diagnostics, *flat(as_float64(policy)), *learner.value(batch.obs)])
    np.testing.assert_allclose(*results, atol=1e-4, rtol=1e-3)


SIZES = st.sampled_from([1, 2, 15, 16, 17, 33, 70])
NETWORKS = st.fixed_dictionaries({"activation": st.sampled_from(["tanh", "relu"]), "shared": st.booleans()})


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    SIZES, SIZES, st.lists(SIZES, max_size=3), st.booleans(), st.sampled_from([2, 17, 64, 65, 1100]), NETWORKS
)
def test_forms_agree_on_any_shape(uncompiled, inputs, outputs, hidden, continuous, rows, network):
    rng, results = np.random.default_rng(0), []
    obs = rng.standard_normal((rows, inputs), np.float32)
    actions = (
        rng.standard_normal((rows, outputs), np.float32) if continuous else rng.integers(outputs, size=rows)
    )
    extra = rng.standard_normal((3, rows), np.float32)
    for form in ("fused", "portable"):
        policy = ActorCritic(inputs, outputs, continuous=continuous, hidden=hidden, **network)
        learner = make_learner(policy, Coefficients(0.2, 0.5, 0.01, 1e-4), 0, form)
        batch = Batch(obs, actions, learner.log_prob(obs, actions) + 0.2 * extra[0], *extra[1:])
        diagnostics = learner.update(batch, np.arange(rows, dtype=np.uint32)[None], 0.1)
        results.append([*diagnostics, *flat(as_float64(policy)), *learner.value(obs)])
    np.testing.assert_allclose(*results, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("continuous", [False, True])
def test_learner_draws_from_the_policy(form, continuous):
    policy, batch, _ = random_problem(continuous, (7, 5), 1)
    obs = np.tile(batch.obs, (20_000, 1))
    drawn, expected = (
        make_learner(policy, Coefficients(1, 1, 1, 1), 0, form).act(obs),
        np.array(policy.act(obs)),
    )
    np.testing.assert_allclose([drawn.mean(0), drawn.std(0)], [expected.mean(0), expected.std(0)], atol=0.04)


class Recorder:
    """A learner with V(obs) = 10 obs, which keeps the rows that would reach the loss."""

    def __init__(self):
        self.rows = []

    def load(self):
        pass

    def shuffle(self, rows, epochs, length, rng):
        return np.resize(rows, length)

    def act(self, obs):
        return np.zeros(len(obs), int)

    def value(self, obs):
        return 10 * obs[:, 0]

    def log_prob(self, obs, actions):
        return np.zeros(len(obs))

    def update(self, batch, minibatches, rate):
        self.rows += [(batch.obs[row, 0], batch.returns[row]) for row in minibatches.ravel()]
        return [0.0] * 6


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("copy", [True, False])
def test_rollout_pairs(mode, copy):
    collector = make_collector(counting_vector(mode, copy=copy), Recorder(), None)
    collector.reset(0)
    rollouts = [collector.collect(steps) for steps in (3, 9)]
    pairs = [(a, b) for r in rollouts for a, b in zip(r.obs[r.valid, 0], r.next_obs[r.valid, 0], strict=True)]
    assert set(pairs) == {(0, 1), (1, 2), (2, 3)}
    assert len(pairs) == (18 if mode is AutoresetMode.NEXT_STEP else 24)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("terminates", "last_target"), [(False, 1 + 0.5 * 30), (True, 1)])
def test_time_outs_bootstrap_and_resets_stay_out_of_the_loss(mode, terminates, last_target):
    envs = counting_vector(mode, terminates=terminates)
    ppo = PPO(envs, rollout_steps=7, gamma=0.5, lam=0, normalize_rewards=False)
    ppo._learner = ppo._collector.networks = Recorder()
    ppo.iterate()
    ppo.iterate()
    assert set(ppo._learner.rows) == {(0, 1 + 0.5 * 10), (1, 1 + 0.5 * 20), (2, last_target)}
    assert ppo.steps == sum(len(env.actions) for env in envs.envs)


def test_final_observations_of_mlx_envs(form, uncompiled):
    def episode_ends(mode):
        envs = make_vec("Pendulum-v1", 3, autoreset_mode=mode, max_episode_steps=2, form=form)
        return PPO(envs, rollout_steps=2, form=form)._collector.collect(2).next_obs

    np.testing.assert_allclose(episode_ends("SameStep"), episode_ends("NextStep"), atol=1e-6)


def mean_return(policy):
    envs = gym.make_vec("CartPole-v1", 16)
    obs, playing, total = envs.reset(seed=1)[0], np.ones(16, bool), 0
    while playing.any():
        obs, rewards, terminated, truncated, _ = envs.step(np.array(policy.act(obs), int))
        total += rewards @ playing
        playing &= ~(terminated | truncated)
    return total / 16


@pytest.mark.parametrize("form", [pytest.param("portable", marks=pytest.mark.long), "fused"])
def test_learns_cartpole(form):
    ppo = PPO(make_vec("CartPole-v1", 16), form=form)
    assert mean_return(ppo.policy) < 50
    ppo.learn(150_000)
    assert mean_return(ppo.policy) >= 475
    assert [part for part, seconds in ppo.seconds.items() if seconds <= 0] == ["monitor"]


def test_same_seed_same_run_on_a_gymnasium_env():
    def run(seed):
        return PPO(gym.make_vec("Pendulum-v1", 2), seed=seed, rollout_steps=16).learn(64)

    assert run(0) == run(0) != run(1)


def test_memory_is_flat(form):
    ppo = PPO(make_vec("CartPole-v1", 16), form=form)
    ppo.learn(4096)
    usage = rlperf.measure_memory(lambda: ppo.learn(20_000))
    assert usage.python_held + usage.mlx_active < 200_000


def test_bad_use():
    with pytest.raises(TypeError, match="vector env"):
        PPO(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="Box observations"):
        PPO(gym.make_vec("FrozenLake-v1", 2))
    with pytest.raises(ValueError, match="needs a policy"):
        PPO(make_vec("CartPole-v1"), ActorCritic(4, 3))
    envs = gym.wrappers.vector.TransformReward(gym.make_vec("CartPole-v1", 2), lambda reward: reward * np.nan)
    with pytest.raises(ValueError, match="NaN"):
        PPO(envs).iterate()
