"""The long run, on real processes. The env's costs go to a fake clock, and its memory is real."""

import dataclasses
import functools

import pytest

from rlperf.check import markdown, rendering
from rlperf.check.accepting import lines_to_paste
from rlperf.check.report import Report, Revision
from rlperf.check.verdicts import leak_report
from rlperf.history.acceptances import in_message
from rlperf.measuring.long_run import Leak
from rlperf.model.cases import script_case
from rlperf.outputs import wear
from rlperf.outputs.plans import LONG_RUN
from rlperf.outputs.stretches import Stretch
from rlperf.scripts.script import Quantity, Script
from tests.support import sides as support
from tests.support.sides import sides, updates

SUITE = """
import ctypes, os, time
import gymnasium as gym
from rlperf.tracking import Benchmark
HEAD = os.environ["SIDE"] == "head"
now = [0.0]
time.perf_counter = lambda: now[0]
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p

class Walk(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, kind):
        self.kind, self.steps, self.resets, self.kept = kind if HEAD else "", 0, 0, []
    def reset(self, *, seed=None, options=None):
        self.t, self.seed, self.resets = 0, seed, self.resets + 1
        if self.kind == "leak" or (self.kind == "cache" and self.resets < 200):
            self.kept.append(b"x" * 20_000 + bytes(self.resets % 2 + 1))
        return 0, {}
    def step(self, action):
        self.t, self.steps = self.t + 1, self.steps + 1
        now[0] += 5e-4 + 2 * (self.kind == "flush" and self.steps % 2000 == 0)
        now[0] += 1e-5 * max(self.resets - 60, 0) * (self.kind == "bodies")
        if self.kind == "native":
            ctypes.memset(libc.malloc(900), 1, 900)
        if self.kind == "crash" and self.steps == 3000:
            raise OverflowError("too many")
        return int(self.kind == "stale" and self.seed == 40), 1.0, self.t == 50, False, {}

class Step(Benchmark):
    version, work_unit = "1", "step"
    grid = {"kind": ["same", "stale", "flush", "bodies", "leak", "native", "cache", "crash"]}
    def workload(self, kind):
        return self.step(Walk(kind))
"""
check = functools.partial(support.check, long_run=LONG_RUN)


def row_of(tmp_path, kind, **options):
    report, rows = check(sides(tmp_path, SUITE), f"'{kind}'", **options)
    return report, rows[kind]


def test_the_row_is_provisional_until_it_ends_and_says_what_was_covered(tmp_path):
    _, first, final, _ = updates(sides(tmp_path, SUITE), "same", long_run=LONG_RUN.with_episodes(150))
    assert (first.provisional.verdict, first.provisional.output, first.report.cases) == ("same", None, [])
    (row,) = final.report.cases
    assert (row.verdict, row.output) == ("same", "identical") and row.coverage.episodes >= 150
    said = f"{row.coverage.episodes} terminated, and the reward never varied"
    assert said in rendering.as_text(final.report) and said in markdown.as_markdown(final.report)


def test_a_long_run_that_is_interrupted_leaves_no_verdict(tmp_path):
    def progress(text):
        if "long run" in text:
            raise KeyboardInterrupt

    *_, last = updates(sides(tmp_path, SUITE), "same", progress)
    assert [row.verdict for row in last.report.cases] == ["inconclusive"]


def test_a_long_run_that_the_machine_has_no_memory_for_leaves_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("rlperf.measuring.runners.memory_with_children", lambda _: None)
    report, row = row_of(tmp_path, "same")
    assert (row.verdict, row.output, report.outcome().status) == ("inconclusive", None, 2)
    assert "almost no memory" in row.note


def test_a_difference_in_one_late_episode(tmp_path):
    _, row = row_of(tmp_path, "stale")
    assert (
        row.output == "differs" and "at step 1 of seed 40, observation is 0 at base and 1" in row.output_note
    )


@pytest.mark.parametrize("kind", ["flush", "bodies"])
def test_a_cost_that_is_rare_or_grows_is_slower(tmp_path, kind):
    report, row = row_of(tmp_path, kind)
    assert (row.verdict, row.output, row.only_in_long_run) == ("slower", "identical", True)
    assert row.ratio > 1.5 and report.outcome().status == 1


def test_an_exception_that_only_the_long_run_meets_fails_the_check(tmp_path):
    report, row = row_of(tmp_path, "crash")
    assert (row.verdict, report.outcome().status) == ("failed", 2) and "OverflowError: too many" in row.note


@pytest.mark.parametrize(("kind", "unit", "size"), [("leak", "reset", 20_000), ("native", "step", 900)])
def test_memory_that_keeps_growing_is_a_regression(tmp_path, kind, unit, size):
    report, _ = check(sides(tmp_path, SUITE), f"'{kind}'")
    step, leak = report.cases
    assert (step.verdict, leak.verdict, leak.unit) == ("same", "slower", f"bytes/{unit}")
    assert leak.head == pytest.approx(size, rel=0.25)
    assert report.outcome() == (1, "there is a regression in memory")


def test_only_a_line_that_names_the_leak_accepts_it():
    case = dataclasses.replace(
        script_case("b.Step.track_time", Quantity(Script(("a",)), "")), params=("'a'",)
    )
    row, side = leak_report(case, Leak(400, 20_000, 1000), []), Revision("main", "0" * 40)
    (line,) = lines_to_paste(Report(side, side, 0.05, 1, [1], 1, 0, False, [], [row]))
    lines = in_message(f"{line}: a log\nAccept-slowdown: Step 2000x a log", "abc").acceptances
    assert [bool(leak_report(case, Leak(400, None, 1000), [one]).accepted) for one in lines] == [True, False]


def test_a_cache_that_fills_is_no_leak(tmp_path):
    report, row = row_of(tmp_path, "cache")
    assert report.cases == [row] and dataclasses.replace(report, same_output=True).outcome().status == 0


def run_with(memory):
    return [Stretch(rows=steps, steps=steps, memory=memory(steps)) for steps in range(0, 12_001, 1000)]


def test_a_leak_that_base_has_too_is_no_regression():
    steady, leaking, worse = (run_with(lambda steps, n=n: 10**8 + n * steps) for n in (0, 100, 300))
    assert [wear.new_leak(*pair) for pair in [(steady, leaking), (leaking, leaking), (leaking, worse)]] == [
        100,
        0,
        300,
    ]


@pytest.mark.parametrize(
    "memory", [lambda steps: 1e7 * (1 - 0.9997**steps), lambda steps: 1e7 * (steps > 10_000)]
)
def test_memory_that_levels_off_or_rises_once_is_no_leak(memory):
    assert not wear.leak(run_with(memory))
