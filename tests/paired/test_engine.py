"""The paired engine, on real processes and Gymnasium envs whose costs are charged to a fake clock."""

import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlperf import _heartbeat
from rlperf.check import gate
from rlperf.check.selection import Filter
from rlperf.paired.sides import Location, Side
from rlperf.paired.suite_files import SuiteFiles
from rlperf.paired.unpaired import measure_alone
from rlperf.timing.episodes import EpisodeCounter
from rlperf.timing.turns import Batch
from tests.support.repos import ROOT, release, write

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

PLAIN = """
import fcntl, os, subprocess, sys, threading, time
HEAD = os.environ["SIDE"] == "head"

def spin(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass

class Peak:
    timeout = 30
    def setup_cache(self):
        with open(os.environ["LOG"], "a") as log:
            log.write(os.environ["SIDE"] + " ")
        open("beside", "w").close()
        return len(b"x" * 200_000_000)
    def peakmem_hold(self, size):
        assert os.path.exists("beside")
        b"x" * (size // 2 if HEAD else size // 10)

class SlowCache:
    def setup_cache(self):
        time.sleep(1000 * HEAD)
    setup_cache.timeout = 2
    def track_it(self):
        return 1

started = []
def time_thread():
    if HEAD and not started:
        started.append(threading.Thread(target=spin, args=[1000], daemon=True).start())
def time_process():
    if HEAD and not started:
        started.append(subprocess.Popen([sys.executable, "-c", "while True: pass"]))

class Exclusive:
    def setup(self):
        self.file = open(os.environ["LOG"] + ".lock", "w")
        fcntl.flock(self.file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    def track_it(self):
        return 1

def library():
    time.sleep(0.002)
def caller():
    import timeit
    timeit.timeit("import time; time.sleep(0.001)", number=1 if HEAD else 8)
def time_faster():
    library(), caller()
"""


TODAYS = SuiteFiles(ROOT)  # each side is told where its suite is, so the files do not matter


def sides(folder, suite, base_path=ROOT):
    write(folder, {"benchmarks/__init__.py": "", "benchmarks/b.py": suite})

    def side(name, path):
        variables = os.environ | {"SIDE": name, "PYTHONPATH": str(path), "LOG": str(folder / "log")}
        location = Location(folder / "benchmarks", variables, {})
        (folder / name).mkdir()
        return Side(name, "0" * 40, sys.executable, folder / name, None, lambda _: location)

    return side("base", base_path), side("head", ROOT)


def check(pair, pattern, **options):
    report, _ = gate.run(*pair, TODAYS, gate.Options(Filter((pattern,)), **options))
    return report, {row.name.partition("(")[2].strip("')") or row.name: row for row in report.cases}


@pytest.fixture(scope="module", params=["today's timers", "the first release's timers"])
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


def test_set_ups_that_fail_side_by_side_are_done_one_after_the_other(tmp_path):
    suite = """
import os, time
now = [0.0]
timer = lambda: now[0]
def setup():
    if not now[0]:
        os.mkdir(os.environ["LOG"])
        time.sleep(0.3)
        os.rmdir(os.environ["LOG"])
def time_it():
    now[0] += 1
"""
    assert check(sides(tmp_path, suite), "")[1]["b.time_it"].verdict == "same"


def test_a_cases_visits_are_spread_over_the_run(tmp_path):
    suite = """
import os
def track_a(): return open(os.environ["LOG"], "a").write("a")
def track_b(): return open(os.environ["LOG"], "a").write("b")
"""
    side = sides(tmp_path, suite)[0]
    list(measure_alone(side, list(side.suite(TODAYS).cases.values()), lambda found: len(found.samples) == 3))
    assert (tmp_path / "log").read_text() == "ababab"


def test_a_value_taken_alone_counts_a_rare_reset(env_sides):
    case = env_sides[0].suite(TODAYS).cases["b.Step.track_time('heavy_reset')"]
    (found,) = measure_alone(env_sides[0], [case])
    assert found.samples[0].value == pytest.approx(520e-6, rel=0.02)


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


def test_setup_cache_runs_once_a_side_in_its_own_process_and_time(tmp_path):
    _, rows = check(sides(tmp_path, PLAIN), "Peak|SlowCache")
    assert rows["b.Peak.peakmem_hold"].verdict == "slower"
    assert sorted((tmp_path / "log").read_text().split()) == ["base", "head"]
    assert rows["b.SlowCache.track_it"].broke and "setup_cache: hung" in rows["b.SlowCache.track_it"].note


def test_what_cannot_be_paired_is_not_passed(tmp_path):
    report, rows = check(sides(tmp_path, PLAIN), "thread|process|Exclusive")
    assert [row.verdict for row in rows.values()] == ["inconclusive"] * 3
    assert all("cannot be paired" in row.note for row in rows.values())
    assert report.outcome().status == 2


def test_busy_background_threads_get_long_turns(tmp_path):
    suite = (
        PLAIN
        + """
now = [0.0]
time.perf_counter = timer = lambda: now[0]
def time_pool():
    now[0] += 0.2
    threading.Thread(target=spin, args=[0.1 * HEAD], daemon=True).start()
"""
    )
    row = check(sides(tmp_path, suite), "pool")[1]["b.time_pool"]
    assert row.verdict == "same" and "long turns" in row.note


def test_a_budget_that_ends_early_passes_nothing(tmp_path):
    report, _ = check(sides(tmp_path, PLAIN), "faster", budget=1e-3)
    assert report.outcome().status == 2 and "raise --budget" in report.warnings[0]


def test_the_profile_names_the_projects_function_for_a_gain_too(tmp_path):
    row = check(sides(tmp_path, PLAIN), "faster", profile=True)[1]["b.time_faster"]
    assert (row.verdict, row.profile[0].function) == ("faster", "benchmarks/b.py: caller")


def test_the_profile_agrees_with_the_row_and_leaves_out_what_is_off_the_clock(tmp_path):
    suite = """
import os, time
now = [0.0]
timer = lambda: now[0]
def setup():
    time.sleep(0.003)
def time_it():
    time.sleep(0.001)
    now[0] += 2e-6 if os.environ["SIDE"] == "head" else 1e-6
"""
    row = check(sides(tmp_path, suite), "", profile=True)[1]["b.time_it"]
    (only,) = row.profile
    assert only.function == "benchmarks/b.py: time_it"
    assert 0.6 * row.base < only.base <= row.base and 0.6 * row.head < only.head <= row.head


def test_one_cold_call_in_each_process(tmp_path):
    suite = """
import os
HEAD, now = os.environ["SIDE"] == "head", [0.0]
timer = lambda: now[0]
def time_cold():
    now[0] += 1e-3 if now[0] else 10 if HEAD else 1
time_cold.number = time_cold.repeat = 1
time_cold.warmup_time = 0
"""
    assert check(sides(tmp_path, suite), "")[1]["b.time_cold"].ratio == pytest.approx(10)


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux can pin a process")
def test_a_side_keeps_all_its_cores(tmp_path, monkeypatch):
    """Pinning both to one core would hide threads that head has lost."""
    monkeypatch.setenv("RLPERF_STEADYING", "on")
    suite = f"""
import os
now = [0.0]
timer = lambda: now[0]
def time_it():
    assert os.sched_getaffinity(0) == {os.sched_getaffinity(0)}
    now[0] += 1
"""
    assert check(sides(tmp_path, suite), "")[1]["b.time_it"].verdict == "same"


def test_workers_get_to_exit_by_themselves(tmp_path):
    suite = """
import atexit, os, pathlib
held = pathlib.Path(os.environ["LOG"] + str(os.getpid()))
held.touch()
atexit.register(held.unlink)
def track_it():
    return 1
def track_broken():
    raise KeyError
"""
    rows = check(sides(tmp_path, suite), "")[1]
    assert [row.verdict for row in rows.values()] == ["failed", "same"] and not list(tmp_path.glob("log*"))


def test_a_parameter_that_differs_between_processes_is_a_failure(tmp_path):
    suite = "import os\ndef track_it(_): return 1\ntrack_it.params = [os.getpid()]"
    report, _ = check(sides(tmp_path, suite), "")
    assert any("differ from one process to the next" in row.note for row in report.cases)
    assert report.outcome().status == 2


def test_a_slow_case_says_what_it_is_doing(tmp_path, monkeypatch):
    monkeypatch.setattr(_heartbeat, "SECONDS", 0.05)
    suite, said = "import time\ndef track_slow():\n    time.sleep(0.2)\n    return 1", []
    with _heartbeat.heartbeat(said.append) as progress:
        gate.run(*sides(tmp_path, suite), TODAYS, gate.Options(), progress)
    assert said.count("0 of 1 cases are done; measuring pair 2 of b.track_slow") > 1


def test_a_gymnasium_that_is_too_old_for_the_timers_is_named(tmp_path):
    pair = sides(tmp_path, ENVS + "if not HEAD:\n    gym.vector.SyncVectorEnv.reset = lambda self: None")
    pair[0].packages = {"gymnasium": "0.29.1"}
    (row,) = check(pair, r"Vector.*\(1\)")[0].cases
    assert row.verdict == "inconclusive" and "has Gymnasium 0.29.1" in row.note
