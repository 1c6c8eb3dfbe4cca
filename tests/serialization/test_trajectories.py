"""Text, vector rollouts, whole arrays and nested dicts."""

import copy
import enum
import json
import pickle

import gymnasium as gym
import mlx.core as mx
import mlx.nn as nn
import numpy as np
import pytest
import safetensors
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st

from rlperf.serialization import DecodeError, Step, Trajectory, decode, encode
from tests.support.repos import SAMPLES
from tests.support.serialized import (
    FORMATS,
    NAMES,
    TEXTS,
    arrays,
    bits,
    known_steps,
    strict_json,
)


def plain(value):
    """Something that == compares exactly, with the types of the containers."""
    if isinstance(value, (Step, dict)):
        return {key: plain(item) for key, item in getattr(value, "__dict__", value).items()}
    if isinstance(value, (tuple, list)):
        return type(value)(map(plain, value))
    if isinstance(value, Trajectory):
        return plain(list(value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "OUT":
        return value.shape, plain(value.tolist())
    return value if value is None or isinstance(value, str) else bits(value)


def round_trip(trajectory, format="safetensors"):
    return Trajectory.from_bytes(trajectory.to_bytes(format))


def version(data):
    return json.loads(json.loads(data)["metadata"]["rlperf"])["version"]


def vector_steps():
    final = np.array([None, np.arange(2)], object)
    return [
        Step(
            {"cell": np.full((2, 3), t, np.uint8), "mission": ("öffne die Tür", "é\0" * t)},
            np.array(["north", ""]),
            reward=np.array([t, 0.1]),
            terminated=np.array([False, t == 1]),
            truncated=np.array([t == 0, False]),
            extra={"final_obs": final, "names": np.array(["a", "bc"])} if t else {},
        )
        for t in range(2)
    ]


def nested_dict():
    layers = [{"weight": np.eye(2, dtype=np.float32)}, {}]
    return {"a/b": np.int8(1), "a": {"b": (np.float64(0.1), "é"), "layers": layers}, "none": None}


@pytest.mark.parametrize("format", FORMATS)
def test_the_samples_of_the_newer_layouts(format):
    steps, data = vector_steps(), (SAMPLES / f"nested-v1.{format}").read_bytes()
    for trajectory in Trajectory.load(SAMPLES / f"trajectory-v2.{format}"), round_trip(Trajectory(steps)):
        assert plain(trajectory) == plain(steps)
    assert plain(Step.load(SAMPLES / f"step-v2.{format}")) == plain(steps[1])
    assert plain(decode(data)) == plain(decode(encode(nested_dict(), format))) == plain(nested_dict())


def test_version_1_is_written_wherever_it_will_do():
    released = (SAMPLES / "trajectory-v1.json").read_bytes()
    assert json.loads(Trajectory(known_steps()).to_bytes("json")) == json.loads(released)
    assert version(Step(extra={"objects": '{"objects": 1}'}).to_bytes("json")) == 1
    for step in Step("a"), Step(reward=[1]), Step(truncated=[True]), Step(extra={"a": np.array(["b"])}):
        assert version(step.to_bytes("json")) == 2


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=5), st.sampled_from(FORMATS))
def test_any_text(pairs, format):
    steps = [Step({"mission": a, "both": [a, b]}, b) for a, b in [("", "\0"), *pairs]]
    loaded = round_trip(Trajectory([*steps[:-1], Step()]), format)
    loaded.append(steps[-1])
    missions = [step.observation["mission"] for step in steps]
    assert loaded.observations["mission"].tolist() == [*missions[:-1], "", missions[-1]]
    last = round_trip(loaded, format)[-1]
    assert (type(last.action), last.action) == (str, steps[-1].action)
    assert last.observation["both"].tolist() == steps[-1].observation["both"]


def test_a_subclass_of_str_keeps_its_content():
    north = enum.Enum("Way", {"NORTH": "north"}, type=str).NORTH
    trajectory = Trajectory([Step(north, [north]), Step(np.str_("a\0"), ["b"])])
    assert trajectory.observations.tolist() == ["north", "a\0"]
    assert trajectory.actions.tolist() == [["north"], ["b"]]


def test_a_number_is_not_taken_for_text():
    trajectory = Trajectory([Step(np.str_("1"))])
    for value in 1, np.float32(1), np.array(1):
        with pytest.raises(ValueError, match="observation holds text, not numbers"):
            trajectory.append(Step(value))


class Mission(gym.Env):
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(text=gym.spaces.Text(9), view=gym.spaces.Box(0, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), action / 3, bool(action), False, {"said": "hello"}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("make", [Mission, lambda: gym.make("CartPole-v1")], ids=["text", "cartpole"])
def test_a_real_vector_rollout_with_its_infos(make, format):
    envs = gym.vector.SyncVectorEnv([make] * 3, autoreset_mode="SameStep")
    envs.reset(seed=0)
    envs.action_space.seed(0)
    steps = []
    for _ in range(40):
        action = envs.action_space.sample()
        observation, *outcomes = envs.step(action)
        steps.append(Step(observation, action, None, *outcomes))
    loaded = round_trip(Trajectory(steps), format)
    assert loaded.rewards.shape == loaded.terminated.shape == loaded.truncated.shape == (40, 3)
    assert any("final_obs" in step.extra for step in steps)
    assert plain(loaded) == plain(steps)


def test_outcomes_keep_their_own_shapes_and_defaults_fit_any():
    objectives = Trajectory([Step(reward=[1, 2]), Step(terminated=True)])
    assert (objectives.rewards.tolist(), objectives.terminated.tolist()) == ([[1, 2], [0, 0]], [False, True])
    vector = Trajectory([Step(terminated=[True, False]), Step(reward=mx.ones(2), truncated=[0, 1])])
    assert (vector.rewards.tolist(), vector.truncated.tolist()) == ([[0, 0], [1, 1]], [[0, 0], [0, 1]])
    for step in Step(reward=1.0), Step(terminated=True), Step(reward=np.ones(3)):
        with pytest.raises(ValueError, match=r"must have shape \(2,\)"):
            vector.append(step)


def test_a_refused_first_step_fixes_nothing():
    trajectory = Trajectory()
    with pytest.raises(TypeError):
        trajectory.append(Step("text", reward=[1, 2], extra={"f": print}))
    assert trajectory.to_bytes() == Trajectory().to_bytes()


NUMBERS = st.one_of(
    st.booleans(),
    st.integers(-(2**65), 2**65),
    st.sampled_from([2**53 + 1, 2**63 - 1, -(2**63), 2**63, 255, 256, -1]),
    st.floats(allow_nan=False),
    st.floats(allow_nan=False, width=32).map(np.float32),
    st.integers(-(2**63), 2**63 - 1).map(np.int64),
    st.integers(0, 255).map(np.uint8),
)


@settings(max_examples=500)
@given(st.sampled_from([0, 0.0, False, np.float32(0), np.uint8(0)]), NUMBERS)
def test_a_number_is_kept_exactly_or_refused(first, number):
    trajectory = Trajectory([Step(first)])
    try:
        trajectory.append(Step(number))
    except (TypeError, ValueError):
        assert len(trajectory) == 1 and number != 0
    else:
        assert trajectory[1].observation.item() == np.asarray(number).item()


@given(arrays(), st.booleans())
def test_whole_arrays_equal_their_appends(array, copy):
    array = np.atleast_1d(array)
    rewards = np.arange(2 * len(array), dtype=np.float32).reshape(-1, 2)
    words, extras = [f"word {t}" for t in range(len(array))], [{"t": t} for t in range(len(array))]
    whole = Trajectory.from_arrays(
        {"x": (array,), "word": words}, rewards=rewards, terminated=rewards > 2, extras=extras, copy=copy
    )
    rows = zip(array, words, rewards, extras, strict=True)
    steps = [Step({"x": (x,), "word": w}, reward=r, terminated=r > 2, extra=e) for x, w, r, e in rows]
    assert plain(round_trip(whole)) == plain(Trajectory(steps))
    if steps:
        whole.append(steps[0])
        assert plain(whole[-1]) == plain(whole[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observations": np.zeros((4, 2)), "rewards": np.zeros(3)}, r"observation \[4, 2\], reward \[3\]"),
        ({"rewards": 1.0}, "time as its first axis"),
        ({"terminated": [0.5]}, "terminated .* would change"),
        ({"rewards": ["1"]}, "reward holds numbers"),
        ({"rewards": [1], "extras": {"lives": [3]}}, "a list of 1 dicts"),
        ({"observations": [{"x": 1}]}, "observation: cannot handle"),
    ],
)
def test_whole_arrays_that_do_not_fit(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Trajectory.from_arrays(**arguments)


def test_memory_is_shared_only_on_request():
    source = np.zeros((2, 4))
    copied, shared = Trajectory.from_arrays(source), Trajectory.from_arrays(source, copy=False)
    assert [np.shares_memory(t.observations, source) for t in (copied, shared)] == [False, True]
    buffer = bytearray(shared.to_bytes())
    copied, shared = Trajectory.from_bytes(buffer), Trajectory.from_bytes(buffer, copy=False)
    assert [np.shares_memory(t.observations, memoryview(buffer)) for t in (copied, shared)] == [False, True]
    shared.append(Step(np.ones(4)))
    assert len(Trajectory.from_bytes(buffer)) == 2
    unaligned = Trajectory.from_bytes(memoryview(b"." + buffer)[1:], copy=False)
    assert unaligned.observations.flags.aligned and plain(unaligned) == plain(copied)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value, 5))])
def test_a_clone_grows_alone(clone):
    for original in Trajectory(vector_steps() * 3), round_trip(Trajectory(vector_steps() * 3)):
        other = clone(original)
        other.append(vector_steps()[1])
        assert plain(other) == [*plain(original), plain(vector_steps()[1])]


@settings(max_examples=300)
@given(st.sampled_from(["trajectory-v2", "nested-v1"]), st.sampled_from(FORMATS), st.data())
def test_damage_to_the_newer_layouts(name, format, data):
    whole = (SAMPLES / f"{name}.{format}").read_bytes()
    read = decode if name == "nested-v1" else Trajectory.from_bytes
    damaged, at = bytearray(whole), data.draw(st.integers(0, len(whole) - 1))
    for cut_or_padded in whole[:at], whole + b"\0":
        with pytest.raises(DecodeError):
            read(cut_or_padded)
    damaged[at] ^= 1 << data.draw(st.integers(0, 7))
    try:
        assert plain(read(damaged)) == plain(read(whole))
    except DecodeError:
        return


def test_the_library_reads_a_trajectory():
    tensors = dict(safetensors.deserialize(Trajectory(vector_steps()).to_bytes()))
    assert (tensors["reward"]["shape"], tensors["action%utf8"]["data"]) == ([2, 2], b"northnorth")


TREES = st.recursive(
    arrays() | TEXTS | st.none(),
    lambda inner: (
        st.dictionaries(NAMES | st.sampled_from(["a", "a/a", "a%utf8"]), inner, max_size=3)
        | st.tuples(inner, inner)
        | st.lists(st.fixed_dictionaries({"a": inner}), min_size=1, max_size=2)
    ),
    max_leaves=6,
)


@settings(max_examples=100)
@given(TREES, st.sampled_from(FORMATS))
def test_any_nested_dict(tree, format):
    nested = {"a": {"a": tree}, "a/a": np.int8(1)}
    data = encode(nested, format)
    assert plain(decode(strict_json(data) if format == "json" else data)) == plain(nested)


def test_real_nested_dicts():
    space = gym.spaces.Dict(a=Mission.observation_space, b=gym.spaces.Dict(c=gym.spaces.MultiBinary(2)))
    space.seed(0)
    observation = space.sample()
    assert data_equivalence(decode(encode(observation)), observation, exact=True)
    model, other = (nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1)) for _ in range(2))
    other.update(decode(encode(model.parameters()), "mlx"))
    assert plain(other.parameters()) == plain(model.parameters())


def test_an_outermost_tuple_of_numbers_is_one_array_and_a_loop_is_refused():
    for more in {}, {"nested": {}}:
        assert decode(encode({"x": (1, 2), **more}))["x"].tolist() == [1, 2]
    loop = {}
    loop["x"] = loop
    with pytest.raises(ValueError, match="32 deep"):
        encode(loop)
