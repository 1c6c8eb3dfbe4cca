"""Verdicts on the outputs of envs."""

import functools
import importlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from rlperf.kernels import make_vec
from rlperf.outputs.plans import Plan
from rlperf.timing.env_workloads import Init, Render, Reset, copies, stepping
from tests.support.chaotic_env import Lorenz, adding
from tests.support.odd_envs import Batched, Masked, Team, Undeclared
from tests.support.outputs import compare, record
from tests.support.toy_envs import MODES


def ending(t, result):
    result[2] = t == 60


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (adding(1e-6, "reward", [37]), "at step 37 of seed 0, reward is "),
        (adding(1e-6, "observation", [1]), "at step 1 of seed 0, observation[2] is "),
        (adding(0.5, "reward", range(151, 201)), "at step 151 of seed 0, reward is "),
        (adding(np.nan, "reward", [200]), "at base and nan at head"),
        (
            ending,
            "at step 60 of seed 0, terminated is False at base and True at head; 2 episodes average 200",
        ),
        (lambda t, _: 1 / (t - 9), "at step 9 of seed 0, the exception is absent at base and 'ZeroDiv"),
        (
            lambda _, result: result.__setitem__(0, np.zeros(4)),
            "shape (3,) at base and an array of shape (4,)",
        ),
    ],
)
def test_one_change_is_found_at_its_step(edit, said):
    found = compare(Lorenz, lambda: Lorenz(edit), rows=512)
    assert found.verdict == "differs" and said in found.note


def test_a_removed_check_shows_in_the_lengths_and_returns():
    class Endless(CartPoleEnv):
        def step(self, action):
            return super().step(action)[0], 1.0, False, False, {}

    with pytest.warns(UserWarning, match="already returned terminated"):
        found = compare(CartPoleEnv, lambda: gym.wrappers.TimeLimit(Endless(), 200))
    assert "terminated is True at base and False at head" in found.note
    assert "200 steps and a return of 200 at head" in found.note


def test_a_new_key_of_info_and_the_types_of_equal_rewards_are_no_difference():
    def edit(_, result):
        result[1:] = np.float64(result[1]), np.False_, int(result[3]), {"new": 1}

    assert compare(Lorenz, lambda: Lorenz(edit), rows=512)[:4] == ("identical", 509, "step", "")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reordered_arithmetic_is_close_although_chaos_parts_the_sides(dtype):
    make = functools.partial(Lorenz, dtype=dtype, length=1500, dt=0.04)
    found = compare(make, lambda: make(reordered=True), rows=8192)
    assert found.verdict == "close" and 500 < found.count < 7000


@settings(max_examples=15)
@given(
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from(["reward", "observation"]),
    st.integers(1, 200),
    st.sampled_from([-1, 0.5, 30]),
)
def test_a_real_change_does_not_hide_behind_rounding(dtype, place, step, amount):
    found = compare(lambda: Lorenz(dtype=dtype), lambda: Lorenz(adding(amount, place, [step]), True, dtype))
    assert found.verdict == "differs" and f"at step {step} of seed" in found.note and place in found.note


def test_a_change_after_chaos_has_parted_the_sides_shows_in_the_returns():
    make = functools.partial(Lorenz, dtype=np.float32, length=700, dt=0.04)
    found = compare(make, lambda: make(adding(5000, "reward", [700]), True), rows=8192)
    assert found.verdict == "differs"


def test_a_late_change_of_one_reward_shows_over_the_seeds():
    class Logistic(Lorenz):
        def step(self, action):
            x, self.t = self.state % 1, self.t + 1
            self.state = 4 * x - 4 * x**2 + 1 - 1 if self.reordered else 4 * x * (1 - x)
            return self.state, self.state[0] + (self.t == self.edit), False, self.t == 160, {}

    assert compare(Logistic, lambda: Logistic(None, True), rows=8192).verdict == "close"
    found = compare(Logistic, lambda: Logistic(150, True), rows=8192)
    assert found.verdict == "differs" and "but at step 150, the reward averages" in found.note


def test_gymnasiums_own_chaotic_env():
    class Reordered(AcrobotEnv):
        def _dsdt(self, state):
            return tuple(part / 3 * 3 + 0.1 - 0.1 for part in super()._dsdt(state))

    make = functools.partial(gym.wrappers.TimeLimit, max_episode_steps=500)
    assert compare(lambda: make(AcrobotEnv()), lambda: make(Reordered())).verdict in ("close", "identical")


def test_a_small_change_of_a_constant_is_not_rounding():
    def heavier():
        env = CartPoleEnv()
        env.gravity = 9.81
        return env

    assert compare(CartPoleEnv, heavier).verdict == "differs"


@pytest.mark.parametrize("name", ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCarContinuous-v0"])
def test_two_forms_of_one_env_do_not_differ(name, uncompiled):
    fused, portable = (functools.partial(make_vec, name, 64, form=form) for form in ("fused", "portable"))
    assert compare(fused, portable, rows=256).verdict in ("close", "identical")


def test_observations_that_are_objects_or_mostly_huge():
    class Seen:
        def __init__(self, x):
            self.x = x

    def wrapped(factor, dress):
        return lambda: Lorenz(
            lambda t, result: result.__setitem__(0, dress(factor * result[0][0] if t % 9 == 0 else 1e30))
        )

    for dress in Seen, np.float32:
        assert "at step 9 of seed 0" in compare(wrapped(1, dress), wrapped(2, dress), rows=256).note


def test_an_env_that_ignores_its_seed_is_unrepeatable():
    def noisy(_, result):
        result[1] += np.random.default_rng().random()

    found = compare(Lorenz, lambda: Lorenz(noisy), rows=256)
    assert (found.verdict, found.unrepeatable_sides) == ("unrepeatable", ["head"])
    assert found.note.startswith("head disagrees with itself: at step 1 of seed 0, reward is")


@pytest.mark.parametrize("mode", MODES)
def test_one_sub_env_of_a_vector_env(mode):
    def make(edit=None):
        return gym.vector.SyncVectorEnv([Lorenz, lambda: Lorenz(edit), Lorenz], autoreset_mode=mode)

    assert compare(make, make, rows=512)[:2] == ("identical", 3 * 510)
    found = compare(make, lambda: make(adding(1, "observation", [160])), rows=512)
    assert "at step 160 of seed 0, observation[1, 2] is" in found.note


class Rewarded(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, np.add(reward, 1), *rest


def tic_tac_toe(form="env", factor=1):
    env = importlib.import_module("pettingzoo.classic.tictactoe.tictactoe").raw_env()
    step = env.step

    def scaled(action):
        step(action)
        env._cumulative_rewards = {agent: factor * value for agent, value in env._cumulative_rewards.items()}

    env.step = scaled
    return env


def rock_paper_scissors(cycles=5):
    return importlib.import_module("pettingzoo.classic.rps.rps").parallel_env(max_cycles=cycles)


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        (Masked, lambda: Rewarded(Masked()), "reward"),
        (Team, lambda: Team(40), "terminated[1]"),
        (Batched, lambda: Batched(reward=2.0), "reward[0]"),
        (lambda: Undeclared(resets="next"), lambda: Undeclared(resets="next", reward=2.0), "reward[0]"),
        (tic_tac_toe, lambda: tic_tac_toe(factor=2), "reward"),
        (rock_paper_scissors, lambda: rock_paper_scissors(6), "truncated['player_0']"),
        (
            *(functools.partial(copies, lambda f=f: tic_tac_toe(factor=f), "sync", 2) for f in (1, 2)),
            "reward",
        ),
    ],
)
def test_every_kind_of_env(old, new, field):
    same, other = (compare(old, head, rows=128) for head in (old, new))
    assert same.verdict == "identical" and same.count > 50
    assert other.verdict == "differs" and f", {field}" in other.note


def test_frames_count_for_a_render_case_and_first_observations_for_a_reset():
    class Redrawn(Lorenz):
        def render(self):
            return super().render() + (self.t > 150)

    class Moved(Lorenz):
        def reset(self, **options):
            return super().reset(**options)[0] + 1, {}

    assert compare(Lorenz, Redrawn, rows=256).verdict == "identical"
    assert (
        "at step 151 of seed 0, frame[0, 0, 0] is 4 at base and 5"
        in compare(Lorenz, Redrawn, Render, rows=256).note
    )
    assert compare(Lorenz, lambda: Lorenz(ending), Reset)[:4] == ("identical", 64, "reset", "")
    assert compare(Lorenz, Moved, Reset).note.startswith("at the reset of seed 0, observation[0] is")
    assert compare(lambda: Lorenz, lambda: Moved, Init).verdict == "differs"


def test_the_timer_starts_as_if_nothing_had_been_recorded():
    played, fresh = stepping(Lorenz()), stepping(Lorenz())
    record([(played, None)], Plan(0, least_rows=300))
    assert played.run(250).episodes == fresh.run(250).episodes == 1
    assert np.array_equal(played.env.state, fresh.env.state)
