import copy
import dataclasses
import json

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

from rlperf.serialization import DecodeError, Step, Trajectory, decode, encode, envelope
from tests.support.repos import SAMPLES
from tests.support.serialized import (
    FORMATS,
    arrays,
    bits,
    known_steps,
    strict_json,
)
from tests.support.versions import TAXI


def same(steps, expected):
    return data_equivalence(
        *([dataclasses.asdict(step) for step in group] for group in (steps, expected)), exact=True
    )


@pytest.mark.parametrize("format", FORMATS)
def test_files_and_the_released_format(tmp_path, format):
    Trajectory(known_steps()).save(tmp_path / f"trajectory-v1.{format}")
    known_steps()[1].save(tmp_path / f"step-v1.{format}")
    for folder in tmp_path, SAMPLES:
        assert same(Trajectory.load(folder / f"trajectory-v1.{format}"), known_steps())
        assert same([Step.load(folder / f"step-v1.{format}")], known_steps()[1:2])


def test_json_may_be_reformatted():
    assert same(Trajectory.from_bytes(strict_json(Trajectory(known_steps()).to_bytes("json"))), known_steps())


@given(arrays(), st.integers(0, 9), st.sampled_from(FORMATS))
def test_any_array_and_appending_after_a_load(array, length, format):
    trajectory = Trajectory.from_bytes(Trajectory([Step(array)] * length).to_bytes(format))
    trajectory.append(Step(array))
    assert [bits(step.observation) for step in trajectory] == [bits(array)] * (length + 1)


def test_real_episodes_by_column():
    for env in gym.make("Blackjack-v1"), gym.make(TAXI):
        env.reset(seed=0)
        steps = [Step(o, 0, i.get("action_mask"), r, a, b, i) for o, r, a, b, i in [env.step(0)]]
        trajectory = Trajectory.from_bytes(Trajectory(steps * 3).to_bytes())
        assert trajectory.rewards.tolist() == [steps[0].reward] * 3
        assert np.array(trajectory.observations).T.tolist() == [np.array(steps[0].observation).tolist()] * 3
        assert data_equivalence(trajectory[-1].extra, steps[0].extra)
    assert decode(trajectory.to_bytes())["mask"].shape == (3, 6)


def test_steps_are_copied_in_and_out():
    obs = np.zeros(2, np.float32)
    trajectory = Trajectory([Step(obs, extra={"x": obs}), Step(mx.ones(2), reward=mx.array(2.0))])
    obs[:] = trajectory[1].observation[:] = 9
    assert trajectory.observations.tolist() == [[0, 0], [1, 1]]
    assert (trajectory[0].extra["x"].tolist(), trajectory[1].reward, trajectory.actions) == ([0, 0], 2, None)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (Step({"x": np.zeros(3, np.float32)}), "observation/x must have shape"),
        (Step({"x": np.full(2, 0.1)}), "would change"),
        (Step({"y": 1}), "keys"),
        (Step(action=1, reward=[1, 2]), "reward must have shape"),
        (Step(action=print), "action: cannot handle"),
        (Step({"x": ["a", "b"]}), "observation/x holds numbers, not text"),
        (Step({"x": np.ones(2)}, "\ud800"), "action: .*surrogate"),
        (Step({"x": np.ones(2)}, reward=1.0, terminated=True, truncated=0.5), "truncated .* would change"),
        (Step(reward=2**53 + 1), "reward .* would change"),
        (Step(action=1, extra={"f": print}), "extra data cannot hold"),
    ],
)
def test_bad_step_changes_nothing(step, message):
    trajectory = Trajectory([Step({"x": np.zeros(2, np.float32)})])
    before = json.loads(trajectory.to_bytes("json"))
    with pytest.raises((TypeError, ValueError), match=message):
        trajectory.append(step)
    assert json.loads(trajectory.to_bytes("json")) == before
    trajectory.append(Step())
    assert trajectory.to_bytes() == Trajectory([trajectory[0], Step()]).to_bytes()


@settings(max_examples=500)
@given(st.sampled_from(FORMATS), st.data())
def test_damage_never_passes_as_data(format, data):
    damaged = bytearray((SAMPLES / f"trajectory-v1.{format}").read_bytes())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        trajectory = Trajectory.from_bytes(damaged)
    except DecodeError:
        return
    assert same(trajectory, known_steps())


def test_wrong_kind_or_newer_version(tmp_path):
    with pytest.raises(DecodeError, match="plain tensors"):
        Step.from_bytes(encode({"x": 1}))
    with pytest.raises(DecodeError, match=r"found 'rlperf\.step'"):
        Trajectory.from_bytes(Step().to_bytes())
    with pytest.raises(DecodeError, match=r"found 'rlperf\.nested'"):
        Trajectory.from_bytes(encode({"x": {}}))
    (tmp_path / "step").write_bytes(envelope.seal("step", 3, {}, {}, "safetensors"))
    with pytest.raises(DecodeError, match=r"step: .*newer"):
        Step.load(tmp_path / "step")


def test_a_copy_takes_its_own_steps():
    trunk = Trajectory(map(Step, [1, 2, 3]))
    branch = copy.copy(trunk)
    trunk.append(Step(4))
    branch.append(Step(5))
    assert (trunk.observations.tolist(), branch.observations.tolist()) == ([1, 2, 3, 4], [1, 2, 3, 5])
