"""The three collectors, and the monitor that takes a rollout whole."""

import copy

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st
from mlx.utils import tree_map
from scipy import special

from rlperf.kernels import PPO, ActorCritic, make_vec
from rlperf.kernels.ppo.targets import values_of
from rlperf.monitor import VectorTrainMonitor
from tests.support import ppo_reference as reference
from tests.support.toy_envs import counting_vector

pytestmark = pytest.mark.usefixtures("uncompiled")

MODES = ["NextStep", "SameStep"]


def opinionated(*sizes, **options):
    policy = ActorCritic(*sizes, **options)
    policy.actor[-1]["weight"] *= 100
    return policy


@pytest.mark.parametrize(("env_id", "mode"), [("CartPole-v1", "NextStep"), ("Pendulum-v1", "SameStep")])
def test_a_whole_rollout_is_what_stepping_gives(device, form, env_id, mode):
    envs = make_vec(env_id, 67, autoreset_mode=mode, max_episode_steps=12, form=form)
    policy = opinionated(4, 2) if env_id == "CartPole-v1" else opinionated(3, 1, continuous=True)
    ppo = PPO(envs, policy, rollout_steps=20, form=form)
    assert ppo.rollout_method == ("fused" if (device, form) == ("cpu", "fused") else "device")
    twin, resetting = copy.deepcopy(envs), np.zeros(67, bool)
    weights = tree_map(lambda array: np.array(array, float), policy.parameters())
    for _ in range(2):
        rollout = ppo._collector.collect(20)
        for t, actions in enumerate(rollout.actions):
            obs, rewards, terminated, truncated, info = twin.step(actions.clip(-2, 2))
            expected = obs, info.get("final_obs", obs), rewards, terminated, truncated, ~resetting
            found = rollout.all_obs[1:], rollout.next_obs, rollout.rewards, *rollout[5:]
            for ours, theirs in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours[t], theirs, atol=1e-4)
            resetting = np.array(terminated | truncated) & (mode == "NextStep")
        actions = np.concatenate(rollout.actions)
        log_probs = reference.log_probs_and_entropies(
            weights, np.concatenate(rollout.obs), actions if policy.continuous else actions.astype(int)
        )[0]
        np.testing.assert_allclose(rollout.log_probs.ravel(), log_probs, atol=1e-4)
        values, next_values = values_of(ppo._learner, rollout)
        read = ~rollout.terminated
        np.testing.assert_allclose(
            values, reference.network(weights["critic"], rollout.obs)[..., 0], atol=1e-4
        )
        expected = reference.network(weights["critic"], rollout.next_obs[read])[:, 0]
        np.testing.assert_allclose(next_values[read], expected, atol=1e-4)
        assert rollout.truncated.any()


def test_the_fused_rollout_samples_the_policy(device):
    policy = ActorCritic(2, 3)
    policy.actor[-1]["bias"] = mx.array([1.0, -1.0, 0.0])
    drawn = PPO(make_vec("MountainCar-v0", 200), policy)._collector.collect(128).actions
    shares = np.bincount(drawn.astype(int).ravel()) / drawn.size
    np.testing.assert_allclose(shares, special.softmax([1, -1, 0]), atol=0.012)
    policy = ActorCritic(3, 1, continuous=True)
    policy.log_std, policy.actor[-1]["bias"] = mx.array([0.5]), mx.array([1.0])
    drawn = PPO(make_vec("Pendulum-v1", 200), policy)._collector.collect(128).actions
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [1, np.exp(0.5)], atol=0.04)


def test_a_rollout_on_the_device_waits_once(monkeypatch):
    ppo = PPO(make_vec("CartPole-v1", 67, form="portable"), rollout_steps=20, form="portable")
    waits, wait = [], mx.eval
    monkeypatch.setattr(mx, "eval", lambda x: (waits.append(x), wait(x)))
    ppo._collector.collect(20)
    # The policy's key is on the host, so asking for it waits for nothing.
    assert sum(getattr(x, "dtype", mx.float32) != mx.uint32 for x in waits) == 1


@given(st.sampled_from(MODES), st.integers(1, 9), st.lists(st.integers(1, 12), min_size=1, max_size=4))
def test_the_monitor_counts_a_rollout_as_it_counts_steps(mode, every, lengths):
    records = [], []
    stepped, whole = (
        VectorTrainMonitor(
            make_vec("Pendulum-v1", 3, autoreset_mode=mode), [own.append], every=every, smoothing=3
        )
        for own in records
    )
    rng, resetting = np.random.default_rng(sum(lengths)), np.zeros(3, bool)
    for length in lengths:
        rows = []
        for _ in range(length):
            actions, rewards = rng.random((3, 1)), rng.normal(size=3) * ~resetting
            done = (rng.random(3) < 0.3) & ~resetting
            stepped.env.step = lambda _, result=(None, rewards, done, done & False, {}): result
            stepped.step(actions)
            rows.append((actions, rewards, done, ~resetting))
            resetting = done & (mode == "NextStep")
        actions, *others = map(np.array, zip(*rows, strict=True))
        whole.record_rollout(np.concatenate(actions), *others, 0.0)
        ours, theirs = whole.get_counters(), stepped.get_counters()
        assert all(ours[key] == pytest.approx(theirs[key]) for key in theirs)
    for theirs, ours in zip(*records, strict=True):
        assert ours["actions"] == theirs["actions"]
        assert all(
            ours[key] == pytest.approx(theirs[key])
            for key in ("steps", "return", "length", "smoothed_return")
        )


def test_the_records_of_one_rollout_share_its_time(clock):
    records = []
    monitor = VectorTrainMonitor(make_vec("CartPole-v1", 2, autoreset_mode="SameStep"), [records.append])
    monitor.reset(seed=0)
    for seconds in (8, 16):
        clock.advance(seconds)
        monitor.record_rollout(np.zeros(8, int), np.ones((4, 2)), *np.ones((2, 4, 2), bool), 2.0)
    assert [(r["step_seconds"], r["env_seconds"]) for r in records] == [(1, 0.25)] * 8 + [(2, 0.25)] * 8


def test_a_monitor_changes_neither_the_path_nor_the_run(device):
    monitor = VectorTrainMonitor(make_vec("CartPole-v1", 16))
    bare, monitored = PPO(make_vec("CartPole-v1", 16)), PPO(monitor)
    assert bare.learn(5000) == monitored.learn(5000)
    assert monitored.rollout_method == bare.rollout_method != "stepwise"
    assert monitor.steps == monitored.steps and monitor.episodes > 50


def test_the_breakdown_bills_each_part_its_own_time(clock):
    envs = counting_vector(AutoresetMode.NEXT_STEP, clock=clock, costs={"step": 1})
    monitor = VectorTrainMonitor(envs, [lambda record: clock.advance(100)])
    ppo = PPO(monitor, rollout_steps=8)
    ppo.iterate()
    spent = {part: seconds for part, seconds in ppo.seconds.items() if seconds}
    assert spent == {"env": ppo.steps, "monitor": 100 * monitor.episodes}


def test_the_fused_split_follows_the_envs_cost():
    def env_share(hidden):
        ppo = PPO(make_vec("CartPole-v1", 64), ActorCritic(4, 2, hidden=hidden))
        shares = []
        for _ in range(9):
            seconds = ppo._collector.seconds = dict.fromkeys(ppo._collector.seconds, 0.0)
            ppo._collector.collect(16)
            shares.append(seconds["env"] / (seconds["env"] + seconds["policy"]))
        return np.median(shares)

    with mx.stream(mx.cpu):
        assert 0 < 5 * env_share((256, 256)) < env_share((4,)) < 1  # the policies' work differs 2,000-fold


class Undeclared(gym.vector.VectorWrapper):
    metadata = {}
    unwrapped = None


def test_an_env_that_declares_no_autoreset_mode():
    with pytest.warns(RuntimeWarning, match="autoreset_mode="):
        VectorTrainMonitor(Undeclared(counting_vector(AutoresetMode.SAME_STEP)))
    records = []
    envs = Undeclared(counting_vector(AutoresetMode.SAME_STEP))
    monitor = VectorTrainMonitor(envs, [records.append], autoreset_mode="same_step")
    monitor.reset(seed=0)
    for _ in range(6):
        monitor.step(np.zeros(2, int))
    assert [record["length"] for record in records] == [3, 3, 3, 3]


def test_each_key_of_the_monitors_info_has_its_mask():
    info = VectorTrainMonitor(counting_vector(AutoresetMode.NEXT_STEP)).reset(seed=0)[1]["monitor"]
    assert all(info[f"_{key}"].tolist() == [True, True] for key in ("T", "ep", "t", "G"))
