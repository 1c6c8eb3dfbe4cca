import copy
import json
import pickle

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from hypothesis import given
from hypothesis import strategies as st

from rlperf.kernels import make_vec
from rlperf.monitor import (
    ConsoleSink,
    JsonLinesSink,
    TensorBoardSink,
    TrainMonitor,
    VectorTrainMonitor,
    WandbSink,
)
from tests.support.repos import SAMPLES
from tests.support.toy_envs import MODES, Counting, counting_vector, play


def play_vector(envs, calls):
    for _ in range(calls):
        _, _, terminated, truncated, info = envs.step(np.zeros(envs.num_envs, int))
        if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED and (terminated | truncated).any():
            envs.reset(options={"reset_mask": terminated | truncated})
    return info


def timeless(records):
    return [{k: v for k, v in r.items() if not k.endswith("seconds") and k != "actions"} for r in records]


def test_counters_info_and_coax_names(clock):
    records, inner = [], Counting(clock=clock, costs={"step": 0.001, "reset": 0.003})
    env = TrainMonitor(inner, [records.append])
    env.reset(seed=7, options={"a": 1})
    for _ in range(3):
        clock.advance(0.006)
        info = env.step(2)[4]
    assert inner.resets == [(7, {"a": 1})]
    assert info["monitor"] == {"T": 3, "ep": 1, "t": 3, "G": 3}
    assert (env.T, env.ep, env.t, env.G, env.avg_r, env.avg_G) == (3, 1, 3, 3, 1, 3)
    assert (env.dt_ms, env.env_seconds, env.learner_seconds) == pytest.approx((8, 0.002, 0.006))
    (record,) = records
    assert (record["return"], record["length"], record["actions"]) == (3, 3, [2, 2, 2])
    assert (record["env_seconds"], record["learner_seconds"]) == pytest.approx((0.002, 0.006))
    env.reset_global()
    assert env.get_counters() == TrainMonitor(Counting()).get_counters()


@pytest.mark.parametrize("mode", MODES)
def test_every_episode_in_every_mode(mode):
    records, inner = [], counting_vector(mode)
    envs = VectorTrainMonitor(inner, [records.append])
    envs.reset(seed=0)
    info = play_vector(envs, 11 if mode is AutoresetMode.NEXT_STEP else 9)
    assert [(r["length"], r["return"]) for r in records] == [(3, 3)] * 6
    assert envs.steps == sum(len(env.actions) for env in inner.envs) == 18
    assert {k: v.tolist() for k, v in info["monitor"].items() if k[0] != "_"} == {
        "T": [18] * 2,
        "ep": [6] * 2,
        "t": [3] * 2,
        "G": [3] * 2,
    }


def test_single_env_that_resets_itself():
    records = []
    env = TrainMonitor(gym.wrappers.Autoreset(Counting()), [records.append])
    env.reset()
    for _ in range(11):
        env.step(0)
    assert ([r["length"] for r in records], env.steps) == ([3, 3, 3], 9)


def test_a_record_every_100_episodes():
    single, vector = [], []
    play(TrainMonitor(Counting(1), [single.append], every=100), 10_000)
    envs = VectorTrainMonitor(counting_vector(AutoresetMode.SAME_STEP, [1] * 250), [vector.append], every=100)
    envs.reset()
    play_vector(envs, 40)
    for records in single, vector:
        assert [r["episodes"] for r in records] == list(range(100, 10_001, 100))
        assert records[-1]["steps"] == 10_000


@given(st.lists(st.integers(1, 3), min_size=1, max_size=60), st.integers(1, 30), st.integers(1, 50))
def test_smoothing_and_totals(lengths, smoothing, every):
    records = []
    inner = counting_vector(AutoresetMode.SAME_STEP, lengths)
    envs = VectorTrainMonitor(inner, [records.append], smoothing=smoothing, every=every)
    envs.reset()
    play_vector(envs, 6)
    envs.close()
    returns, expected = [n for call in range(1, 7) for n in lengths if call % n == 0], 0
    for count, value in enumerate(returns, 1):
        expected += (value - expected) / min(count, smoothing)
    assert envs.smoothed_return == pytest.approx(expected)
    assert sum(r["return"] * r["episodes_in_record"] for r in records) == pytest.approx(sum(returns))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_mlx_envs(mode):
    records = []
    envs = VectorTrainMonitor(
        make_vec("CartPole-v1", 4, autoreset_mode=mode, max_episode_steps=3), [records.append]
    )
    envs.reset(seed=0)
    for _ in range(7):
        obs = envs.step(mx.ones(4, mx.int32))[0]
    assert isinstance(obs, mx.array)
    assert [(r["length"], r["return"]) for r in records] == [(3, 3)] * 8


def test_info_converts_to_a_list():
    envs = gym.wrappers.vector.DictInfoToList(VectorTrainMonitor(counting_vector(MODES[0])))
    envs.reset()
    assert play_vector(envs, 1)[1]["monitor"] == {"T": 2, "ep": 0, "t": 1, "G": 1}


def test_metrics():
    records = []
    env = TrainMonitor(Counting(), [records.append])
    before = mx.get_active_memory()
    big = mx.ones(2**20)
    mx.eval(big)
    env.record_metrics({"loss": big.mean()})
    del big
    mx.synchronize()
    assert mx.get_active_memory() - before < 2**20
    env.record_metrics({"loss": np.float32(3)})
    env.record_metrics({"now": 5}, immediate=True)
    with pytest.raises(ValueError, match="'many' must be one number"):
        env.record_metrics({"loss": 100, "many": np.ones(2)})
    assert env.get_metrics() == {"loss": 2}
    play(env, 2)
    env.record_metrics({"late": 1})
    env.close()
    assert [r["metrics"] for r in records] == [{"now": 5}, {"loss": 2}, {}, {"late": 1}]


def test_periods():
    env, fired = TrainMonitor(Counting()), []
    for _ in range(5):
        play(env, 1)
        fired.append((env.period("a", T_period=4), env.period("a", T_period=4), env.period("b", ep_period=2)))
    assert np.array(fired, int).T.tolist() == [[0, 1, 1, 1, 0], [0] * 5, [0, 1, 0, 1, 0]]


def test_action_sample_is_fixed_in_size_and_uniform():
    env = TrainMonitor(Counting(10**6), action_samples=500)
    envs = VectorTrainMonitor(counting_vector(MODES[0], [10**6] * 100), action_samples=500)
    env.reset()
    envs.reset()
    for rows in np.arange(100_000).reshape(-1, 100):
        envs.step(rows)
        for action in rows:
            env.step(action)
    for sample in env.actions, envs.actions:
        assert len(set(sample)) == 500
        assert np.histogram(sample, 4, (0, 100_000))[0].tolist() == pytest.approx([125] * 4, abs=35)


def test_dict_actions():
    inner = Counting()
    inner.action_space = gym.spaces.Dict(a=gym.spaces.Discrete(3), b=gym.spaces.Box(0, 1, (2,)))
    env = TrainMonitor(inner)
    env.reset()
    env.step({"a": 2, "b": np.array([0.5, 1])})
    assert env.actions == [[2, 0.5, 1]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("pause", [2, 3, 4])
def test_a_resumed_run_continues_exactly(tmp_path, mode, pause):
    straight, resumed = [], []
    first = VectorTrainMonitor(counting_vector(mode, (2, 3)), [straight.append], every=3)
    first.reset()
    play_vector(first, pause)
    first.record_metrics({"loss": np.inf})
    first.period("save", T_period=2)
    first.save_counters(tmp_path / "counters.json")
    second = VectorTrainMonitor(copy.deepcopy(first.env), [resumed.append], every=3)
    second.load_counters(tmp_path / "counters.json")
    straight.clear()
    for envs in first, second:
        play_vector(envs, 9)
    assert timeless(resumed) == timeless(straight) != []
    assert second.get_counters() == first.get_counters()


def test_released_counters_and_bad_ones():
    env = TrainMonitor(Counting())
    env.load_counters(SAMPLES / "counters-v1.json")
    assert (env.T, env.ep, env.avg_G, env.get_metrics()) == (6, 2, 3, {"loss": np.inf})
    env.T = 10
    for bad in {"ep": 1, "T": -1}, {"T": 1, "typo": 1}, {"T": 1, "G": "x"}:
        with pytest.raises(ValueError, match="counter"):
            env.set_counters(bad)
    assert (env.steps, env.episodes) == (10, 2)
    with pytest.raises(ValueError, match="each of the 2 envs"):
        VectorTrainMonitor(counting_vector(MODES[0])).load_counters(SAMPLES / "counters-v1.json")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies(tmp_path, clone):
    env = TrainMonitor(Counting(), [JsonLinesSink(tmp_path / "log"), ConsoleSink()], tensorboard_dir=tmp_path)
    play(env, 1)
    twin = clone(env)
    play(twin, 2)
    assert (env.steps, twin.steps, len((tmp_path / "log").read_text().splitlines())) == (3, 9, 3)
    env.close()
    twin.close()


def test_sinks_that_fail_or_cannot_be_pickled():
    records = []
    env = TrainMonitor(Counting(), [lambda record: 1 / 0, records.append])
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError") as caught:
        play(env, 3)
    assert (len(caught), len(records)) == (1, 3)
    with pytest.warns(RuntimeWarning, match="cannot be pickled"):
        assert pickle.loads(pickle.dumps(env)).steps == 9


def test_console_and_json_lines(tmp_path, capsys):
    (tmp_path / "log").write_text('{"cut sh')
    env = TrainMonitor(Counting(), [ConsoleSink(), JsonLinesSink(tmp_path / "log")])
    env.record_metrics({"a\nb": np.nan})
    play(env, 1)
    (line,) = capsys.readouterr().out.splitlines()
    assert line.startswith("steps 3 | episodes 1 | return 3") and line.endswith("a\\nb nan")
    record = json.loads((tmp_path / "log").read_text().splitlines()[1])
    assert (record["return"], record["metrics"]) == (3, {"a\nb": None})


def test_tensorboard(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    env = TrainMonitor(Counting(), [TensorBoardSink(tmp_path)])
    env.record_metrics({"loss": 0.5})
    play(env, 2, action=4)
    events = EventAccumulator(str(tmp_path)).Reload()
    env.close()
    assert [(e.step, e.value) for e in events.Scalars("episode/return")] == [(3, 3), (6, 3)]
    assert [e.value for e in events.Scalars("loss")] == [0.5]
    histogram = events.Histograms("actions")[0].histogram_value
    assert (histogram.bucket_limit, histogram.bucket) == ([3.5, 4.5], [0, 3])


def test_wandb_offline(tmp_path, monkeypatch):
    import wandb

    for name in "DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR":
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    env = TrainMonitor(Counting(), [WandbSink(project="test")])
    play(env, 2)
    assert (wandb.run.summary["episode/return"], wandb.run.summary["steps"]) == (3, 6)
    env.close()
    assert wandb.run is None
    wandb.teardown()
    assert b"histogram" in next(tmp_path.glob("wandb/offline-run-*/*.wandb")).read_bytes()
