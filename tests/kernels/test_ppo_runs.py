"""A run of PPO: its checkpoints, copies, threads and failures."""

import copy
import os
import pickle
import subprocess
import sys

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest
from mlx.utils import tree_flatten, tree_map

from rlperf.kernels import PPO, ActorCritic, make_vec
from rlperf.kernels.ppo import checkpoint
from rlperf.monitor import VectorTrainMonitor
from tests.support import ppo_reference as reference
from tests.support.repos import ROOT

pytestmark = pytest.mark.usefixtures("uncompiled")

SAMPLE = ROOT / "tests" / "samples" / "ppo-v1.safetensors"


def weights(ppo):
    return {name: array.tolist() for name, array in tree_flatten(ppo.policy.parameters())}


def cartpoles(form=None, count=67):
    return make_vec("CartPole-v1", count, form=form)


def small(form=None, **options):
    return PPO(cartpoles(form), rollout_steps=20, epochs=1, minibatch_size=700, form=form, **options)


def test_a_run_resumes_exactly_from_the_middle_of_learn(device, form, tmp_path):
    ppo, path = small(form), tmp_path / "run.safetensors"
    last = ppo.learn(4000, lambda _: path.exists() or ppo.save(path))
    resumed = PPO.load(path, VectorTrainMonitor(cartpoles(form)))
    assert 0 < resumed.steps < 2000
    assert (resumed.learn(), resumed.steps, weights(resumed)) == (last, ppo.steps, weights(ppo))


def test_the_sample_checkpoint_opens_in_either_form(form):
    ppo = PPO.load(SAMPLE, cartpoles(form), form=form)
    assert ppo.steps == 1308
    assert ppo.policy.value(np.ones(4)).item() == pytest.approx(0.887534, abs=1e-5)
    assert ppo.iterate()["value_loss"] > 0


def test_the_sample_with_a_shared_relu_trunk_opens(form):
    ppo = PPO.load(SAMPLE.with_name("ppo-v2.safetensors"), cartpoles(form), form=form)
    weights = tree_map(np.array, ppo.policy.parameters())
    expected = reference.network(weights["trunk"] + weights["critic"], -np.ones((1, 4)), "relu")
    assert ppo.policy.value(-np.ones(4)).item() == pytest.approx(expected.item(), abs=1e-5)
    assert ppo.steps > 0 and ppo.iterate()["value_loss"] > 0


def test_a_run_resumes_on_another_number_of_envs_or_from_another_seed(form):
    def resumed(count=67, **changes):
        ppo = PPO.load(SAMPLE, cartpoles(form, count), form=form, **changes)
        return ppo.steps, ppo.iterate()

    assert resumed(5)[0] == 1308
    assert resumed() == resumed() != resumed(seed=1) == resumed(seed=1) != resumed(seed=2)


def test_a_run_on_another_env_resumes_with_new_episodes(tmp_path):
    ppo = PPO(gym.make_vec("Pendulum-v1", 2), rollout_steps=8, max_grad_norm=float("inf"))
    ppo.policy.freeze(keys="critic")
    ppo.iterate()
    ppo.save(tmp_path / "run")
    resumed = PPO.load(tmp_path / "run", gym.make_vec("Pendulum-v1", 3))
    assert (resumed.steps, weights(resumed)) == (16, weights(ppo))
    resumed.iterate()
    assert weights(resumed)["critic.0.weight"] == weights(ppo)["critic.0.weight"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data[:-200] + bytes([data[-200] ^ 1]) + data[-199:], "checksum"),
        (lambda data: data.replace(b"1308", b"1307"), "checksum"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 9'), "newer"),
        (lambda data: checkpoint.safetensors.numpy.save({"x": np.ones(1)}), "load_weights"),
    ],
)
def test_a_damaged_checkpoint(tmp_path, spoil, message):
    (tmp_path / "run").write_bytes(spoil(SAMPLE.read_bytes()))
    with pytest.raises(ValueError, match=f"run: .*{message}"):
        PPO.load(tmp_path / "run", cartpoles())


def test_a_checkpoint_that_does_not_fit():
    for envs, policy, message in [
        (cartpoles(), ActorCritic(4, 2, activation="relu"), "activation is tanh"),
        (make_vec("Pendulum-v1", 67), None, "id is CartPole-v1"),
        (gym.make_vec("Acrobot-v1"), None, "action size is 2"),
        (cartpoles(), ActorCritic(4, 2), "in the file"),
    ]:
        with pytest.raises(ValueError, match=message):
            PPO.load(SAMPLE, envs, policy)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda ppo: pickle.loads(pickle.dumps(ppo))])
def test_a_copy_learns_on_its_own(device, form, clone):
    ppo = small(form)
    ppo.iterate()
    twin, before = clone(ppo), weights(ppo)
    twin.iterate()
    assert weights(ppo) == before != weights(twin)
    ppo.iterate()
    assert weights(ppo) == weights(twin)


def test_freezing_is_honoured_at_any_time(device, form):
    def changed():
        before = weights(ppo)
        ppo.iterate()
        return {name.split(".")[0] for name, array in weights(ppo).items() if array != before[name]}

    ppo = small(form)
    assert changed() == {"actor", "critic"}
    ppo.policy.freeze(keys="actor")
    assert changed() == {"critic"}
    ppo.policy.freeze()
    assert changed() == set()
    ppo.policy.unfreeze()
    assert changed() == {"actor", "critic"}


def test_divergence_is_not_blamed_on_the_env(form):
    ppo = PPO(make_vec("Pendulum-v1", 67, autoreset_mode="SameStep", form=form), rollout_steps=20, form=form)
    ppo.policy.critic[-1]["bias"] += 1e30
    before = weights(ppo)
    with pytest.raises(ValueError, match="PPO has diverged"):
        ppo.iterate()
    assert weights(ppo) == before
    ppo.policy.log_std = mx.array([np.nan])
    with pytest.raises(ValueError, match="PPO has diverged"):
        ppo.iterate()


@pytest.mark.parametrize(("env_id", "count", "size"), [("CartPole-v1", 16, 256), ("Pendulum-v1", 200, 1500)])
def test_one_seed_gives_the_same_weights_on_any_number_of_threads(monkeypatch, env_id, count, size):
    def trained(threads):
        monkeypatch.setenv("RLPERF_THREADS", str(threads))
        ppo = PPO(make_vec(env_id, count), rollout_steps=32, minibatch_size=size, epochs=2)
        return ppo.iterate(), ppo.iterate(), weights(ppo)

    with mx.stream(mx.cpu):
        assert trained(1) == trained(2) == trained(5)


def test_minibatches_cover_each_real_step_in_each_epoch(form):
    rows = np.arange(0, 2000, 2, dtype=np.uint32)
    epochs = small(form)._learner.shuffle(rows, 3, 1024, np.random.default_rng(0))
    assert all(set(epoch) == set(rows) for epoch in epochs)
    assert np.abs(np.corrcoef([rows, *epochs[:, :1000]]) - np.eye(4)).max() < 0.1


THREADS = """
import os, time, psutil, mlx.core as mx
from rlperf.kernels import PPO, make_vec
mx.set_default_device(mx.cpu)
os.environ["RLPERF_THREADS"] = "1"
ppo, me = PPO(make_vec("CartPole-v1", 16)), psutil.Process()
ppo.iterate()
before = me.num_threads()
os.environ["RLPERF_THREADS"] = "3"
ppo.iterate()
assert me.num_threads() == before + 2
time.sleep(0.1)
used = time.process_time()
time.sleep(0.3)
assert time.process_time() - used < 0.03, "a worker spins"
"""
FORK = """
if not (child := os.fork()):
    print(ppo.iterate(), flush=True)
    os._exit(psutil.Process().num_threads() < 3)
assert os.waitpid(child, 0)[1] == 0
for thread in me.threads():
    os.sched_setaffinity(thread.id, [min(os.sched_getaffinity(0))])
print(ppo.iterate())
"""


def test_workers_sleep_between_calls_and_survive_a_fork_and_one_core():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    can_fork = sys.platform == "linux"  # on a Mac every MLX array is a Metal buffer, which a fork loses
    done = subprocess.run(
        [sys.executable, "-c", THREADS + FORK * can_fork],
        capture_output=True,
        text=True,
        env=environment,
        timeout=200,
    )
    assert done.returncode == 0, done.stderr
    if can_fork:
        in_child, on_one_core = done.stdout.splitlines()
        assert in_child == on_one_core


@pytest.mark.parametrize(
    ("env_id", "steps", "goal", "seed"),
    [*(("CartPole-v1", 200_000, 475, seed) for seed in range(5)), ("Pendulum-v1", 500_000, -250, 0)],
)
@pytest.mark.parametrize("network", [{}, {"activation": "relu"}, {"shared": True}], ids=str)
def test_learns_on_each_seed(env_id, steps, goal, seed, network):
    records = []
    sizes = (4, 2) if env_id == "CartPole-v1" else (3, 1)
    policy = ActorCritic(*sizes, continuous=sizes[1] == 1, seed=seed, **network)
    with mx.stream(mx.cpu):
        PPO(VectorTrainMonitor(make_vec(env_id, 16), [records.append], every=48), policy, seed=seed).learn(
            steps
        )
    assert records[-1]["return"] >= goal


@pytest.mark.parametrize("metadata", [{}, None])
def test_an_undeclared_autoreset_mode_is_named(metadata):
    envs = make_vec("CartPole-v1", 2)
    envs.metadata = metadata
    with pytest.warns(RuntimeWarning, match="declares no autoreset mode") as caught:
        PPO(envs, rollout_steps=4)
    assert caught[0].filename == __file__
    assert VectorTrainMonitor(envs, autoreset_mode="NextStep").metadata["autoreset_mode"].name == "NEXT_STEP"


def test_infos_as_a_list_train_as_infos_as_a_dict_do():
    trained = []
    for wrap in (lambda envs: envs, gym.wrappers.vector.DictInfoToList):
        options = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
        envs = gym.make_vec("CartPole-v1", 3, "sync", vector_kwargs=options, max_episode_steps=12)
        ppo = PPO(wrap(envs), rollout_steps=30, epochs=1)
        ppo.learn(90)
        trained.append(weights(ppo))
    assert trained[0] == trained[1]
