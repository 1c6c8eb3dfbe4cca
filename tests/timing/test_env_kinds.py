"""The timers on masked, multi-agent and natively vectorised envs."""

import contextlib
import importlib
import os
import warnings

import gymnasium as gym
import mlx.core as mx
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlperf
from rlperf.monitor import TrainMonitor
from rlperf.targets.masks import legal_action
from rlperf.timing.env_workloads import copies, stepping
from rlperf.timing.sampling import sample_episodes
from rlperf.tracking import Benchmark
from tests.support.odd_envs import Batched, Masked, Shifting, Team, Undeclared
from tests.support.toy_envs import MODES, Counting, counting_vector

PLACES = ["info", "obs", "method"]


def played(env, calls=60, **options):
    steps = stepping(env, lengths=True, **options)
    batches = [steps.run(count) for count in (1, 1, 4, calls - 6)]
    return steps, sum(batch.units for batch in batches)


@pytest.mark.parametrize("illegal", ["raise", "end"])
@pytest.mark.parametrize("where", PLACES)
def test_legal_moves_are_drawn_off_the_clock(clock, where, illegal):
    class Slow(Masked):
        def __init__(self):
            super().__init__(where, illegal, clock=clock, costs={"step": 0.001})
            if where == "method":
                self.action_masks = lambda: (clock.advance(0.002), self.legal())[1]

    env = Slow()
    m = rlperf.measure_step(gym.Wrapper(env), 0.5)
    assert m.seconds == pytest.approx(0.001)
    assert m.count / m.episodes == pytest.approx(9, rel=0.1)
    assert set(env.actions) == set(range(5))


def test_masks_can_be_turned_off():
    with pytest.raises(ValueError, match="illegal move"):
        rlperf.measure_step(Masked(), 0.1, masks=False)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("where", PLACES)
def test_masks_of_sub_envs(where, mode):
    makers = [lambda n=n: Masked(where, length=n) for n in (3, 5)]
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    assert played(envs)[1] == sum(len(env.actions) for env in envs.envs)


@given(
    st.lists(st.lists(st.booleans(), min_size=1, max_size=4).filter(any), min_size=1, max_size=3),
    st.booleans(),
)
def test_a_drawn_move_is_legal(parts, flat):
    space = spaces.MultiDiscrete([len(part) for part in parts], start=[2] * len(parts))
    mask = np.concatenate(parts) if flat else tuple(np.array(part, np.int8) for part in parts)
    action = legal_action(spaces.Dict(a=space, b=spaces.Box(0, 1)), {"a": mask}, np.random.default_rng(0))[
        "a"
    ]
    assert action in space and all(part[choice - 2] for part, choice in zip(parts, action, strict=True))


@pytest.mark.parametrize("mask", [[1, 0], [0, -np.inf, 0, 0, 0]])
def test_a_mask_that_does_not_fit(mask):
    env = Counting()
    env.action_masks = lambda: mask
    with pytest.warns(UserWarning, match=r"needs 5 values.*--no-masks"):
        rlperf.measure_step(env, 0.01)


def test_a_benchmark_plays_legal_moves_only_if_it_says_so_or_must():
    def length(illegal, **attributes):
        workload = {"workload": lambda self: self.step(Masked(illegal=illegal))}
        case = type("Case", (Benchmark,), {"version": "1", "work_unit": "step", **workload, **attributes})()
        case.setup()
        for calls in (1, 200):
            case.prepared.run(calls)
        return case.prepared.episode_length

    assert length("end", masks=True) == 9
    with pytest.warns(UserWarning, match="set masks = True"):
        assert length("end") == length("end", masks=False) < 3
    with pytest.warns(UserWarning, match="set masks = True"):
        assert length("raise") == 9


@pytest.mark.parametrize("flags", [tuple, list, np.array, lambda pair: dict(enumerate(pair))])
def test_a_flag_for_each_agent(flags):
    assert played(Team(flags=flags), 200)[0].episode_length == 50
    monitor = TrainMonitor(Team(flags=flags))
    monitor.reset()
    for _ in range(50):
        monitor.step(0)
    assert (monitor.episodes, monitor.steps, monitor.smoothed_return) == (1, 50, 150)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("after", [0, 20])
def test_an_action_space_that_changes(after, in_place):
    steps, count = played(Shifting(after, in_place))
    assert (count, steps.episode_length) == (60, 7)


def test_a_custom_space_is_asked_at_each_step():
    class Next(gym.Space):
        def sample(self):
            return env.index

    env = Counting()
    env.action_space = Next()
    played(env)
    assert env.actions == [0, 1, 2] * 20
    env.action_space = gym.Space()
    with pytest.raises(ValueError, match=r"no sample.*policy"):
        played(env)


@pytest.mark.parametrize("kind", [Undeclared, Batched])
def test_an_undeclared_same_step_reset_is_seen(kind):
    steps, count = played(env := kind())
    assert (count, steps.episode_length, steps.caveats) == (env.real_steps, 3, [])


def test_a_mode_that_cannot_be_seen_is_warned_of_and_can_be_said():
    with pytest.warns(UserWarning, match="as under NEXT_STEP.*autoreset="):
        rlperf.measure_vector_step(Undeclared(reward=0), 0.02)
    for resets in ("same", "next"):
        steps, count = played(env := Undeclared(resets=resets, reward=0), autoreset=f"{resets}-step")
        assert (count, steps.episode_length, steps.caveats) == (env.real_steps, 3, [])


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_batched_env_with_one_sub_envs_spaces(count):
    assert played(Batched(count, per_env_spaces=True))[1] == 60 * count


def test_a_batched_env_that_never_resets_itself():
    steps, _ = played(env := Batched(resets="never"))
    before = env.real_steps
    assert steps.run(30).units == env.real_steps - before == 120
    assert steps.episode_length == 3


def test_steps_are_counted_from_what_comes_back():
    class Partial(Undeclared):
        def step(self, actions):
            return tuple(part[:2] for part in super().step(actions)[:4]) + ({},)  # noqa: RUF005

    assert played(Partial(8))[1] == 120


def pettingzoo(name, form="env"):
    with warnings.catch_warnings(action="ignore"):
        return getattr(pytest.importorskip(f"pettingzoo.classic.{name}"), form)()


def test_pettingzoo_in_turns():
    steps, count = played(pettingzoo("tictactoe_v3"), 200)
    assert count == 200 and 7 < steps.episode_length <= 9  # an illegal move would end a game early
    assert "one agent's move" in steps.adapter.meaning
    assert rlperf.measure_reset(pettingzoo("tictactoe_v3"), 0.01).count
    assert rlperf.measure_init(lambda: pettingzoo("tictactoe_v3"), 0.01).count


def test_pettingzoo_in_parallel():
    assert played(pettingzoo("rps_v2", "parallel_env"))[0].episode_length == 15


def framework(module):
    is_required = os.environ.get("RLPERF_REQUIRE_FRAMEWORKS")
    return importlib.import_module(module) if is_required else pytest.importorskip(module)


@pytest.mark.frameworks
@pytest.mark.parametrize("where", ["info", "method"])
def test_stable_baselines(where):
    vec_env = framework("stable_baselines3.common.vec_env")
    envs = vec_env.DummyVecEnv([lambda: Masked(where)] * 3)
    steps, count = played(vec_env.VecMonitor(envs))
    assert (count, steps.episode_length) == (180, 9)
    assert rlperf.measure_step(envs, 0.01).count and rlperf.measure_reset(envs, 0.01).count


@pytest.mark.frameworks
@pytest.mark.parametrize("library", ["mlx.core", "torch", "jax.numpy"])
def test_an_env_that_takes_and_gives_only_its_own_arrays(library):
    xp = framework(library)

    class Foreign(Batched):
        def reset(self, **options):
            return xp.asarray(super().reset(**options)[0]), {}

        def step(self, actions):
            assert isinstance(actions, type(xp.asarray(np.zeros(1, np.float32))))
            return *map(xp.asarray, super().step(actions)[:4]), {}

    steps, count = played(Foreign(reward=np.float32(1)))
    assert (count, steps.episode_length) == (240, 3)


@pytest.mark.parametrize(
    ("make", "length"), [(Team, 50), (Shifting, 7), (lambda: pettingzoo("rps_v2"), 30), (Masked, 9)]
)
def test_copies_of_any_env(make, length):
    with contextlib.closing(copies(make, "sync", 2)) as envs:
        assert played(envs, 120)[0].episode_length == length


class OldGym(Counting):
    def step(self, action):
        return super().step(action)[1:]


def test_old_gyms_api_is_named():
    monitor = TrainMonitor(OldGym())
    monitor.reset()
    for attempt in (lambda: monitor.step(0), lambda: rlperf.measure_step(OldGym())):
        with pytest.raises(ValueError, match=r"4 values.*old Gym.*shimmy"):
            attempt()
    env = Counting()
    env.reset = lambda: 0
    with pytest.raises(ValueError, match=r"no `seed`.*shimmy"):
        rlperf.measure_step(env)


@pytest.mark.parametrize("array", [np.ones, mx.ones])
def test_a_monitor_counts_a_reward_of_shape_one(array):
    monitor = TrainMonitor(gym.wrappers.TransformReward(Counting(), lambda _: array(1)))
    monitor.reset()
    for _ in range(3):
        monitor.step(0)
    assert (monitor.episodes, monitor.smoothed_return) == (1, 3)


@pytest.mark.parametrize("count", [0, 1, 16])
def test_whole_episodes_give_resets_their_share(clock, count):
    costs = {"clock": clock, "costs": {"step": 200e-6, "reset": 0.05}}
    env = counting_vector(MODES[0], [50] * count, **costs) if count else Counting(50, **costs)
    m, whole = sample_episodes(stepping(env), 0.3, 20)
    assert whole and m.seconds == pytest.approx(1.2e-3, rel=0.01)
    assert not sample_episodes(stepping(Counting(10**9, **costs)), 0.01, 0.1)[1]
