"""Policies of the user's own, and what PPO says about its path."""

import warnings

import gymnasium as gym
import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
from mlx.utils import tree_flatten

from rlperf.kernels import PPO, ActorCritic, forms, make_vec
from rlperf.monitor import VectorTrainMonitor

pytestmark = pytest.mark.usefixtures("uncompiled")


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr(forms, "_warned", set())
    with mx.stream(mx.cpu):
        yield


class Linear(ActorCritic):
    def __init__(self):
        super().__init__(4, 2)
        self.logits, self.worth = nn.Linear(4, 2), nn.Linear(4, 1)

    def __call__(self, obs):
        return self.logits(10 * obs)

    def value(self, obs):
        return self.worth(obs).squeeze(-1)


class Plain(nn.Module):
    def __init__(self, inputs=4, outputs=2, between=None, **extra):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 16), nn.Tanh() if between is None else between)
        self.logits, self.worth = nn.Linear(16, outputs), nn.Linear(16, 1)
        for name, value in extra.items():
            setattr(self, name, value)

    def __call__(self, obs):
        features = self.body(10 * obs)
        return self.logits(features), self.worth(features)


def weights(policy):
    return {name: (x.dtype, x.tolist()) for name, x in tree_flatten(policy.parameters())}


def cartpoles(count=16):
    return make_vec("CartPole-v1", count)


def quick(envs, policy, **options):
    return PPO(envs, policy, **{"rollout_steps": 8, "epochs": 1, "form": "portable"} | options)


@pytest.mark.parametrize("kind", [Linear, Plain])
def test_a_policy_of_ones_own_learns(kind):
    mx.random.seed(0)
    records = []
    envs = VectorTrainMonitor(cartpoles(64), [records.append], every=64)
    with pytest.warns(RuntimeWarning, match=kind.__name__):
        ppo = PPO(envs, kind(), rollout_steps=64, minibatch_size=1024, learning_rate=0.02, gamma=0.95)
    assert ppo.iterate(0)["approx_kl"] < 1e-6  # what was sampled is what the loss sees
    ppo.learn(80_000)
    assert records[0]["return"] < 50 < 70 < records[-1]["return"]
    assert (ppo.update_method, ppo.rollout_method) == ("portable", "stepwise")


def test_a_plain_module_with_continuous_actions():
    policy = Plain(3, 1, log_std=mx.zeros(1))
    assert quick(make_vec("Pendulum-v1", 4), policy).iterate()["approx_kl"] < 1e-6
    assert policy.log_std.item() != 0


def test_masked_actions_frozen_tables_and_attributes_that_change():
    class Odd(Plain):
        def __call__(self, obs):
            logits, values = super().__call__(self.parts["0"](obs[:, self.order]))
            return mx.where(mx.arange(2) < self.allowed, logits / self.temperature, -mx.inf), values

    policy = Odd(order=mx.array([3, 2, 1, 0]), parts={"0": nn.Linear(4, 4)}, temperature=1.0, allowed=2)
    policy.freeze(keys="order", recurse=False)
    ppo = quick(cartpoles(), policy)
    mx.enable_compile()  # which is what could keep an old value
    ppo.iterate()
    policy.temperature = 0.1
    assert ppo.iterate(0)["approx_kl"] < 1e-6
    mx.disable_compile()
    policy.allowed = 1
    assert ppo.iterate()["entropy"] == 0


def test_one_action_is_certain():
    assert [x.tolist() for x in ActorCritic(4, 1).evaluate(np.ones((5, 4)), np.zeros(5))] == [[0] * 5] * 2


def test_a_subclass_may_have_one_log_std_and_names_of_its_own():
    policy = ActorCritic(3, 1, continuous=True)
    policy.log_std, policy._activation, policy._log_std = mx.array(-0.5), nn.relu, 1
    with pytest.warns(RuntimeWarning, match="other weights"):
        assert quick(make_vec("Pendulum-v1", 4), policy, form=None).iterate()["approx_kl"] < 1e-6


def test_a_subclasss_own_forward_pass_is_what_it_samples_from():
    policy = Linear()
    policy.logits.bias = mx.array([-50.0, 50.0])
    assert policy.act(mx.zeros((99, 4))).tolist() == [1] * 99


class AlwaysLeft(ActorCritic):
    def act(self, obs, **_):
        return mx.zeros(obs.shape[0], mx.int32)


class Certain(AlwaysLeft):
    def evaluate(self, obs, actions):
        return 0 * self(obs)[:, 0], mx.full(obs.shape[0], 7.0)


def test_a_distribution_is_overridden_whole_or_not_at_all():
    with pytest.warns(RuntimeWarning, match="does not use AlwaysLeft's own act"):
        assert quick(cartpoles(), AlwaysLeft(4, 2))._collector.collect(8).actions.any()
    ppo = quick(cartpoles(), Certain(4, 2))
    assert not ppo._collector.collect(8).actions.any() and ppo.iterate()["entropy"] == 7


@pytest.mark.parametrize(
    ("env_id", "make", "message"),
    [
        ("CartPole-v1", lambda: nn.Linear(4, 2), r"gives no values.*`value\(obs\)`"),
        ("CartPole-v1", nn.Module, "`__call__"),
        ("CartPole-v1", lambda: np.tanh, "mlx.nn.Module"),
        ("CartPole-v1", lambda: Plain(outputs=3), r"head of shape \(5, 2\).*\(5, 3\)"),
        ("CartPole-v1", lambda: Plain(inputs=3), r"fails on observations of shape \(5, 4\)"),
        ("CartPole-v1", lambda: Plain(between=nn.Dropout()), r"eval\(\)"),
        ("CartPole-v1", lambda: Plain(between=nn.BatchNorm(16)), r"eval\(\)"),
        ("CartPole-v1", lambda: Plain(log_std=mx.zeros(2)), "must have no `log_std`"),
        ("Pendulum-v1", lambda: Plain(3, 1), "needs `log_std`"),
    ],
)
def test_a_module_is_told_what_it_lacks(env_id, make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        quick(make_vec(env_id, 2), make())


def test_the_path_and_why_it_is_not_the_fastest():
    class Renamed(ActorCritic):
        def describe(self):
            return "mine"

    def path(envs, policy=None, **options):
        ppo = PPO(envs, policy, rollout_steps=4, **options)
        return ppo.rollout_method, ppo.update_method, ppo.why_not_faster

    with warnings.catch_warnings(action="error"):
        assert path(cartpoles(), Renamed(4, 2, activation="ReLU", shared=True)) == ("fused", "fused", None)
        assert path(gym.make_vec("CartPole-v1", 2))[1:] == (
            "fused",
            "the env is no MLX env, so it is stepped call by call",
        )
        assert "inside VectorWrapper" in path(gym.vector.VectorWrapper(cartpoles()))[2]
        assert path(cartpoles(), Linear(), form="portable")[2] == "Linear has its own __call__, value"
        assert path(cartpoles(), form="portable")[2] == "the portable form was asked for"
    with pytest.raises(ValueError, match="Linear has its own"):
        path(cartpoles(), Linear(), form="fused")


def test_frozen_layers_and_dtypes_are_as_saved(tmp_path):
    policy = Linear()
    policy.logits.freeze()
    quick(cartpoles(), policy).save(tmp_path / "run")
    resumed = PPO.load(tmp_path / "run", cartpoles(), Linear())
    resumed.iterate()
    changed = {name for name, x in weights(resumed.policy).items() if x != weights(policy)[name]}
    assert changed == {"worth.weight", "worth.bias"}
    for dtype in mx.float16, mx.bfloat16:
        (policy := ActorCritic(4, 2)).set_dtype(dtype)
        quick(cartpoles(), policy).save(tmp_path / "run")
        assert weights(PPO.load(tmp_path / "run", cartpoles()).policy) == weights(policy)


def test_a_plain_modules_run_resumes_exactly(tmp_path):
    ppo = quick(cartpoles(), Plain())
    ppo.iterate()
    ppo.save(tmp_path / "run")
    with pytest.raises(ValueError, match="pass one of its class"):
        PPO.load(tmp_path / "run", cartpoles())
    assert PPO.load(tmp_path / "run", cartpoles(), Plain()).iterate() == ppo.iterate()


def test_a_dtype_that_is_set_later_is_refused_and_not_undone():
    with mx.stream(mx.cpu):
        ppo = PPO(make_vec("CartPole-v1", 2), rollout_steps=4)
        ppo.policy.set_dtype(mx.float16)
        with pytest.raises(ValueError, match="no longer float32"):
            ppo.iterate()
