"""Pairing real Gymnasium envs over whole episodes. Their costs are charged to a fake clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf.measuring import scheduler
from rlperf.measuring.suites import discover
from rlperf.model.outcomes import Task
from rlperf.timing.episodes import EpisodeCounter
from rlperf.timing.turns import Batch
from tests.support.repos import release
from tests.support.sides import TODAYS, check, sides

RELEASE = "5aa4426"

ENVS = """
import os, time
import gymnasium as gym
from rlperf.tracking import Benchmark

HEAD, now = os.environ["SIDE"] == "head", [0.0]
time.perf_counter = lambda: now[0]

class Costly(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, step, length, reset=0, slow_start=0, slowdown=1):
        self.costs, self.length, self.slow_start = (step * slowdown, reset), length, slow_start
    def reset(self, **_):
        now[0] += self.costs[1]
        self.steps = 0
        return 0, {}
    def step(self, action):
        now[0] += 0.03 if self.slow_start > 0 else self.costs[0]
        self.steps, self.slow_start = self.steps + 1, self.slow_start - 1
        return 0, 0.0, False, self.steps == self.length, {}

ENVS = {
    "long": lambda: Costly(40e-6, 1000, 0.04 * HEAD),
    "slow_start": lambda: Costly(20e-6, 100, 0.004 * HEAD, slow_start=2),
    "slower_start": lambda: Costly(20e-6, 100, 0.004 * HEAD, slow_start=7),
    "very_long": lambda: Costly(20e-6, 15000, 0.3 * HEAD),
    "shorter": lambda: Costly(20e-6, 500 if HEAD else 1000, 0.02),
    "heavy_reset": lambda: Costly(20e-6, 1000, 0.5),
    "slow": lambda: Costly(0.7, 3),
    "endless": lambda: Costly(20e-6, None),
    "grid": lambda: Costly(20e-6, 10, slowdown=5 if HEAD else 1),
} | ({"cliff": lambda: Costly(1e-6, 10)} if HEAD else {})

class Step(Benchmark):
    version, work_unit, grid = "1", "step", {"env": sorted(ENVS)}
    def workload(self, env):
        return self.step(ENVS[env]())

class Vector(Benchmark):
    version, work_unit, grid = "1", "step", {"envs": [1, 3]}
    def workload(self, envs):
        makers = [lambda: Costly(0.002, 4, 0.02 if HEAD else 0.001)] * envs
        return self.vector_step(gym.vector.SyncVectorEnv(makers))
"""


@pytest.fixture(
    scope="module",
    params=["today's timers", pytest.param("the first release's timers", marks=pytest.mark.long)],
)
def env_sides(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("envs")
    if request.param.startswith("today"):
        return sides(folder, ENVS)
    return sides(folder, ENVS, base_path=release(RELEASE, folder))


def test_whole_episodes_are_covered_and_cases_matched_by_value(env_sides):
    report, rows = check(env_sides, "")
    ratios = {"long": 2, "slow_start": 3, "slower_start": 3, "very_long": 2, "shorter": 1.5, "grid": 5}
    ratios |= {"1": 28 / 9, "3": 28 / 9, "heavy_reset": 1, "slow": 1, "endless": 1}
    assert {name: row.ratio for name, row in rows.items() if row.ratio} == pytest.approx(ratios, rel=0.03)
    assert all(rows[name].verdict == ("slower" if ratio > 1 else "same") for name, ratio in ratios.items())
    assert rows["cliff"].verdict == "new" and report.outcome().status == 1
    assert "no episode ended within 20,000 steps" in rows["endless"].note
    assert rows["very_long"].calls >= 14_900 and not rows["very_long"].note


COUNTED = (
    ENVS
    + """
class Counted(Costly):
    def step(self, action):
        with open(os.environ["LOG"], "a") as log:
            log.write("e" * (self.steps == self.length - 1))
        now[0] += HEAD * self.extra(self.steps)
        return super().step(action)

EXTRAS = {
    "even": lambda step: 1e-4,
    "late": lambda step: 1e-3 * (step >= 270),
    "early": lambda step: 1e-3 * (step < 60),
    "flush": lambda step: 0.03 * (step == 200),
    "reset": lambda step: 0,
}

class Long(Benchmark):
    version, work_unit, grid = "1", "step", {"kind": list(EXTRAS)}
    compared_output = None
    def workload(self, kind):
        env = Counted(1e-3, 300, 0.03 * (kind == "reset" and HEAD))
        env.extra = EXTRAS[kind]
        return self.step(env)
"""
)


def test_further_episodes_are_left_out_only_where_every_step_costs_the_same(tmp_path):
    pair = sides(tmp_path, COUNTED)
    assert check(pair, "even")[1]["even"].ratio == pytest.approx(1.1)
    assert (tmp_path / "log").read_text() == "ee"  # one whole episode on each side
    ratios = {name: row.ratio for name, row in check(pair, "Long.*'(late|early|flush|reset)")[1].items()}
    assert ratios == pytest.approx({"late": 1.1, "early": 1.2, "flush": 1.1, "reset": 1.1}, rel=0.01)


def test_a_value_taken_alone_counts_a_rare_reset(env_sides):
    case = discover(env_sides[0], TODAYS).cases["b.Step.track_time('heavy_reset')"]
    assert scheduler.finish(env_sides[:1], Task(case)).alone[0].value == pytest.approx(520e-6, rel=0.02)


@given(
    length=st.integers(2, 60), warm_up=st.integers(0, 130), envs=st.integers(1, 4), more=st.integers(0, 200)
)
def test_each_reset_is_counted_once_an_episode(length, warm_up, envs, more):
    counter = EpisodeCounter()
    for step in range(1, warm_up + length + more + 1):
        if step == warm_up + 1:
            counter.restart()
        over = step % length == 0
        counter.add(1, Batch(envs * (1 + 100 * over), envs, envs * over))
    _, whole = counter.whole_episodes
    assert whole.seconds / whole.units == pytest.approx(1 + 100 / length)


def test_a_gymnasium_that_is_too_old_for_the_timers_is_named(tmp_path):
    pair = sides(tmp_path, ENVS + "if not HEAD:\n    gym.vector.SyncVectorEnv.reset = lambda self: None")
    pair[0].packages["gymnasium"] = "0.29.1"
    (row,) = check(pair, r"Vector.*\(1\)")[0].cases
    assert row.verdict == "inconclusive" and "has Gymnasium 0.29.1" in row.note
