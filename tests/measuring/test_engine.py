"""The paired engine, on real processes."""

import os
import types

import pytest

from rlperf import _heartbeat
from rlperf.check import checking
from rlperf.measuring import scheduler
from rlperf.measuring.suites import discover
from rlperf.model.outcomes import Task
from tests.support.sides import TODAYS, check, sides, updates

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


def test_an_ordinary_benchmarks_set_ups_are_done_one_after_the_other(tmp_path):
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


def test_buffers_lie_at_other_offsets_in_each_pair(tmp_path):
    suite = """
import os
now = [0.0]
timer = lambda: now[0]
made = [bytes(3000)]
def setup():
    if len(made) == 1:
        made.append(bytes(3000))
        with open(os.environ["LOG"], "a") as log:
            print(os.environ["SIDE"], *(id(one) % os.sysconf("SC_PAGESIZE") for one in made), file=log)
def time_it():
    now[0] += 1
"""
    check(sides(tmp_path, suite), "")
    lines = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    for side in "base", "head":
        at_import, at_set_up = zip(*(offsets for name, *offsets in lines if name == side), strict=True)
        assert len(set(at_import)) > 2 and len(set(at_set_up)) > 2


def test_a_cases_visits_are_spread_over_the_run(tmp_path):
    suite = """
import os
def track_a(): return open(os.environ["LOG"], "a").write("a")
def track_b(): return open(os.environ["LOG"], "a").write("b")
"""
    side = sides(tmp_path, suite)[0]
    tasks = [
        Task(case, lambda found: len(found.samples) == 3) for case in discover(side, TODAYS).cases.values()
    ]
    list(scheduler.run([side], tasks))
    assert (tmp_path / "log").read_text() == "ababab"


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
        list(updates(sides(tmp_path, suite), "", progress))
    assert said.count("measuring b.track_slow, pair 2") > 1


def test_when_time_is_short_the_cheap_cases_get_their_verdicts(tmp_path, monkeypatch):
    """The scheduler's clock is a file, to which each call adds its cost."""
    suite = """
import os
def spend(seconds):
    return open(os.environ["LOG"], "a").write("x" * seconds)
def track_a_slow(): return spend(20)
def track_b_cheap(): return spend(1) + (os.environ["SIDE"] == "head")
def track_c_slow(): return spend(20)
def track_d_cheap(): return spend(1)
"""
    (log := tmp_path / "log").touch()
    clock = types.SimpleNamespace(monotonic=lambda: log.stat().st_size)
    for module in scheduler, checking:
        monkeypatch.setattr(module, "time", clock)
    report, rows = check(sides(tmp_path, suite), "", budget=150)
    assert [row.verdict for row in rows.values()] == ["inconclusive", "slower", "inconclusive", "same"]
    assert report.outcome().status == 1


def test_a_timed_case_loads_neither_pympler_nor_numpy(tmp_path):
    suite = """
import sys
now = [0.0]
timer = lambda: now[0]
def time_it():
    assert not {"pympler", "numpy", "importlib.metadata"} & set(sys.modules)
    now[0] += 1
"""
    assert check(sides(tmp_path, suite), "")[1]["b.time_it"].verdict == "same"
