"""Outputs in a check, on real processes."""

import pytest

from rlperf.check import markdown, rendering
from tests.support.repos import release
from tests.support.sides import check, sides

ENVS = """
import os, time
import gymnasium as gym, numpy as np
from rlperf.tracking import Benchmark
HEAD = os.environ["SIDE"] == "head"
now = [0.0]
time.perf_counter = lambda: now[0]

class Walk(gym.Env):
    metadata, render_mode = {"render_modes": ["rgb_array"]}, "rgb_array"
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(-999, 999, (1,), float)
    def __init__(self, kind="same"):
        self.kind = kind
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        now[0] += 1e-3
        if self.kind == "fragile" and seed == 1:
            self.step = None
        self.x, self.t = self.np_random.random(1), 0
        return self.x, {}
    def step(self, action):
        now[0] += 1e-4 if HEAD and self.kind == "lazy" else 3e-4
        self.x = self.x + 0.1 + action if HEAD and self.kind == "rounded" else self.x + action + 0.1
        self.t += 1
        reward = np.random.default_rng().random() if self.kind == "random" else 1.0
        return self.x, reward, self.t == (200 if HEAD and self.kind == "lazy" else 9), False, {}
    def render(self):
        now[0] += 1e-3
        return np.full((2, 2, 3), self.t, np.uint8)

class Step(Benchmark):
    version, work_unit, grid = "1", "step", {"kind": ["same", "lazy", "rounded", "random", "fragile"]}
    def workload(self, kind):
        return self.step(Walk(kind))

class Others(Benchmark):
    version, grid = "1", {"kind": ["reset", "init", "render", "vector", "seeded"]}
    def workload(self, kind):
        if kind == "vector":
            return self.vector_step(gym.vector.SyncVectorEnv([Walk] * 2))
        if kind == "seeded":
            return self.call(lambda: (now.append(now.pop() + 1e-3), self.seed))
        return self.init(Walk) if kind == "init" else getattr(self, kind)(Walk())
"""

CALLS = """
import os, time
HEAD = os.environ["SIDE"] == "head"
now = [0.0]
time.perf_counter = timer = lambda: now[0]

class Call:
    params = ["fresh", "other", "none", "timed", "chosen", "lost"]
    def setup(self, kind):
        self.calls = 0
    def time_it(self, kind):
        now[0] += 1e-3
        self.calls += 1
        results = {"fresh": self.calls, "other": [1, 2 + HEAD], "timed": (7, time.time(), self)}
        results["lost"] = None if HEAD else 1
        return (7, HEAD, "") if kind == "chosen" else results.get(kind)
    def compared_output(self, result):
        return result[0] if isinstance(result, tuple) and result[2] == "" else result
"""


def test_no_changed_output_reads_as_a_plain_gain(tmp_path):
    report, rows = check(sides(tmp_path, ENVS), "Step")
    assert {name: (row.verdict, row.output) for name, row in rows.items()} == {
        "same": ("same", "identical"),
        "lazy": ("faster", "differs"),
        "rounded": ("same", "close"),
        "random": ("same", "unrepeatable"),
        "fragile": ("same", "identical"),  # it breaks as it is recorded, which must not spoil its timing
    }
    assert "both sides raised" in rows["fragile"].output_note and rows["same"].output_count > 9
    text, comment = rendering.as_text(report), markdown.as_markdown(report)
    assert "1 faster with a changed output" in text.splitlines()[-1] and report.outcome().status == 0
    assert (
        "| faster | differs |" in comment and "| same | unrepeatable |" in comment.partition("<details>")[0]
    )
    for page in text, comment:
        assert "at step 9 of seed 0, terminated is True at base and False at head" in page
        assert "9 steps and a return of 9 at base, and 200 steps and a return of 200 at head" in page


@pytest.mark.parametrize("commit", ["5aa4426", "94d8baf"])
@pytest.mark.long
def test_a_side_that_holds_an_earlier_release(tmp_path, commit):
    _, rows = check(sides(tmp_path, ENVS, release(commit, tmp_path / "old")), "Others|'same'")
    assert [row.output for row in rows.values()] == ["identical"] * 6
    assert [name for name, row in rows.items() if row.first_seed is not None] == ["seeded"]


def test_what_an_ordinary_benchmark_returns(tmp_path):
    _, rows = check(sides(tmp_path, CALLS), "Call")
    assert {name: row.output for name, row in rows.items()} == {
        "fresh": "identical",
        "other": "differs",
        "none": None,
        "timed": "identical",
        "chosen": "identical",
        "lost": "differs",
    }
    assert "result[2] was not compared, since it is an object" in rows["timed"].output_note
    assert rows["other"].output_note == "result[1] is 2 at base and 3 at head"
