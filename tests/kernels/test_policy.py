from concurrent.futures import ThreadPoolExecutor

import mlx.core as mx
import numpy as np
import pytest
from scipy import special, stats

from rlperf.kernels import ActorCritic, matrix
from rlperf.kernels.activations import tanh
from tests.support.ppo_reference import network

pytestmark = pytest.mark.usefixtures("device")

OBS = np.random.default_rng(0).standard_normal((16, 4)).astype(np.float32)


def test_matrix_operations():
    a, b = mx.array(OBS), mx.array(OBS[::-1].copy())
    np.testing.assert_allclose(matrix.add(a, b), OBS + OBS[::-1])
    np.testing.assert_allclose(matrix.scale(a, 0.5), OBS / 2)
    np.testing.assert_allclose(matrix.mean(a), OBS.mean(), atol=1e-6)
    np.testing.assert_allclose(matrix.matmul(a.T, b), OBS.T @ OBS[::-1], atol=1e-4)
    draws = [np.array(matrix.random_normal(100, mx.random.key(seed))) for seed in (0, 1)]
    assert stats.kstest(draws[0].ravel(), "norm").pvalue > 0.01
    assert not np.array_equal(*draws)


def test_tanh():
    x = np.array([*np.linspace(-12, 12, 9999), 1e30, -np.inf, np.nan], np.float32)
    np.testing.assert_allclose(mx.compile(tanh)(mx.array(x)), np.tanh(x), atol=2e-6)


def test_categorical_head():
    policy = ActorCritic(4, 3)
    policy.actor[-1]["weight"] *= 100
    logits, actions = network(policy.actor, OBS), np.arange(16) % 3
    expected = special.log_softmax(logits, axis=1)
    np.testing.assert_allclose(policy(OBS), logits, atol=1e-4)
    np.testing.assert_allclose(policy.value(OBS), network(policy.critic, OBS)[:, 0], atol=1e-4)
    np.testing.assert_allclose(policy.log_prob(OBS, actions), expected[np.arange(16), actions], atol=1e-4)
    np.testing.assert_allclose(policy.entropy(OBS), stats.entropy(np.exp(expected), axis=1), atol=1e-4)
    assert policy.act(OBS, deterministic=True).tolist() == logits.argmax(1).tolist()
    drawn = np.bincount(policy.act(np.tile(OBS[0], (20_000, 1)))) / 20_000
    np.testing.assert_allclose(drawn, np.exp(expected[0]), atol=0.015)


def test_gaussian_head():
    policy = ActorCritic(4, 2, continuous=True)
    policy.log_std = mx.array([-1.0, 0.5])
    expected = stats.norm(network(policy.actor, OBS), np.exp([-1, 0.5]))
    np.testing.assert_allclose(
        policy.log_prob(OBS, OBS[:, :2]), expected.logpdf(OBS[:, :2]).sum(1), atol=1e-4
    )
    np.testing.assert_allclose(policy.entropy(OBS), expected.entropy().sum(1), atol=1e-5)
    drawn = np.array(policy.act(np.tile(OBS[0], (20_000, 1))))
    np.testing.assert_allclose(drawn.std(0), np.exp([-1, 0.5]), rtol=0.03)


@pytest.mark.parametrize("compiled_by_caller", [False, True])
def test_draws_vary_and_follow_the_seed(compiled_by_caller):
    def draws(seed):
        policy = ActorCritic(4, 2, seed=seed)
        act = mx.compile(policy.act, policy.state, policy.state) if compiled_by_caller else policy.act
        return [act(mx.zeros(4)).item() for _ in range(100)]

    assert 30 < sum(draws(0)) < 70
    assert draws(0) == draws(0) != draws(1)


def test_weights_save_and_load(tmp_path):
    policy, other = ActorCritic(4, 2, seed=0), ActorCritic(4, 2, seed=1)
    policy.save_weights(str(tmp_path / "policy.safetensors"))
    other.load_weights(str(tmp_path / "policy.safetensors"))
    assert other(OBS).tolist() == policy(OBS).tolist()


def test_wrong_shapes():
    with pytest.raises(ValueError, match=r"\[\.\.\., 5\]"):
        ActorCritic(5, 2).act(OBS)
    with pytest.raises(ValueError, match="actions must have shape"):
        ActorCritic(4, 2).log_prob(OBS, np.zeros((16, 1)))


def test_an_action_that_does_not_exist_is_impossible():
    log_probs = ActorCritic(4, 2).log_prob(OBS[:4], np.array([1, 2, -1, 0.5])).tolist()
    assert log_probs[0] > -1 and log_probs[1:] == [-np.inf] * 3


def test_act_in_one_thread_and_then_another():
    policy, expected = ActorCritic(4, 2), ActorCritic(4, 2)
    for _ in range(3):
        with ThreadPoolExecutor(1) as thread:
            assert thread.submit(lambda: policy.act(OBS).tolist()).result() == expected.act(OBS).tolist()
