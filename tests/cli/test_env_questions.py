"""`rlperf env` and `scale` on every kind of env, and `--vary`, `--policy` and `--soak`."""

import argparse
import json
import os
import time

import pytest

from rlperf import _machine
from rlperf.cli import options
from rlperf.survey import soak
from rlperf.timing import reference
from tests.support.made_up import measurement
from tests.support.repos import ROOT, run, write
from tests.support.toy_envs import Counting

OWN = """
import multiprocessing
import gymnasium as gym
from tests.support.odd_envs import Batched, Masked, Undeclared

gym.register("OnlyVector-v0", vector_entry_point=Undeclared)

def not_two(num_envs=4):
    assert num_envs != 2, "not two"
    return Batched(num_envs)

class Words(gym.Space):
    def __eq__(self, other):
        return True

class Parent(Masked):
    def __init__(self):
        super().__init__("method")
        self.observation_space = Words()
        child = multiprocessing.get_context("fork").Process(target=int)
        child.start()
        child.join()

def first_legal(obs, info):
    return int(info["action_mask"].argmax())
"""


@pytest.fixture
def rlperf(tmp_path):
    write(tmp_path, {"own.py": OWN})

    def report(*arguments, status=0):
        command = ["rlperf", *arguments, "--json", "--duration", "0.02"]
        return json.loads(run(*command, cwd=tmp_path, status=status, PYTHONPATH=str(ROOT))[0])

    return report


def test_env_says_what_a_step_is(rlperf):
    reports = rlperf("env", "own:OnlyVector-v0", "pettingzoo.classic.tictactoe_v3")["envs"]
    vector, game = sorted(reports, key=lambda report: report["env"])
    assert (vector["kind"], vector["episode_length"], vector["warnings"]) == ("vector", 3, [])
    assert (game["kind"], game["masks"]) == ("aec", 'obs["action_mask"]')
    assert "one agent's move" in game["step_means"]


def test_vary_policy_and_soak(rlperf):
    arguments = [
        "own:Masked",
        "--vary",
        "length=4,oops,6",
        "--policy",
        "own.py:first_legal",
        "--soak",
        "50ms",
    ]
    first, broken, last = rlperf("env", *arguments, status=2)["envs"]
    assert [(r["setting"], r["episode_length"]) for r in (first, last)] == [
        ({"length": n}, n) for n in (4, 6)
    ]
    assert "TypeError" in broken["errors"]["step"]
    assert first["versus"] is None and last["versus"]["ratio"] > 0
    assert last["policy_seconds"] > 0 and last["soak"]["steps"] > 0


def test_no_masks(rlperf):
    assert "illegal move" in rlperf("env", "own:Masked", "--no-masks", status=2)["envs"][0]["errors"]["step"]


def test_a_factory_is_scaled_and_a_failing_count_costs_only_its_row(rlperf):
    rows = rlperf("scale", "own:not_two", "--counts", "2", "8", status=2)["rows"]
    assert [(r["kind"], r["num_envs"], "rate" in r) for r in rows] == [
        ("single", 1, True),
        ("native", 2, False),
        ("native", 8, True),
    ]


def test_async_on_a_masked_env_with_a_process_and_a_custom_space(rlperf):
    assert rlperf("scale", "own:Parent", "--kinds", "async", "--counts", "1")["rows"][1]["rate"] > 0


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a=1,2", [1, 2]),
        (" a = True, false ,", [True, False]),
        ("a=[1, 2]", [1, 2]),
        ("a=[1,2],(3,4)", [[1, 2], [3, 4]]),
        ("a=4x4,'x,y',None", ["4x4", "x,y", None]),
    ],
)
def test_variations_as_people_type_them(text, values):
    assert options.variation(text) == ("a", values)


@pytest.mark.parametrize("text", ["a=1", "1,2", "a=1,2,[3"])
def test_a_variation_needs_two_whole_values(text):
    with pytest.raises(argparse.ArgumentTypeError):
        options.variation(text)


@pytest.mark.parametrize(
    ("wear", "machine", "slows"), [(1e-6, 0, True), (1e-6, 0.5, True), (0, 0, False), (0, 0.5, None)]
)
def test_a_soak_names_drift_and_leak_and_does_not_blame_a_slowing_machine(
    clock, monkeypatch, wear, machine, slows
):
    class Wearing(Counting):
        def step(self, action):
            clock.advance((1e-3 + wear * len(self.actions)) * (1 + machine * time.perf_counter()))
            return super().step(action)

    env = Wearing()
    monkeypatch.setattr(reference, "reference_work", lambda: clock.advance(1e-4 * (1 + machine * clock.now)))
    monkeypatch.setattr(soak, "memory", lambda: 1600 * len(env.actions) * bool(wear))
    found = soak.soak(env, 5)
    assert (found.slows_down, found.leaks, len(found.warnings)) == (slows, bool(wear), 2 * bool(wear))
    assert found.bytes_per_step == pytest.approx(1600 * bool(wear))


def test_an_ordinary_measurement_hints_at_drift_and_leak():
    drift, leak = soak.signs_of_wear(measurement(range(10, 40)), 2**24)
    assert "drifted" in drift and "16.0 MiB" in leak and "--soak" in leak
    assert soak.signs_of_wear(measurement([1, 1, 1, 50, 1] * 6), 2**18) == []


def test_a_soak_counts_the_footprint_where_there_is_one(monkeypatch):
    monkeypatch.setattr(_machine, "memory_of", lambda process: 2**50 if process.pid == os.getpid() else 1)
    assert 2**50 <= soak.memory() < 2**50 + 100
