"""Real scripts on two real sides: when they take turns, and what their clocks then say."""

import types

import psutil
import pytest

from rlperf.check.opening import open_plain_project
from rlperf.measuring import scheduler, script_runs
from rlperf.model.cases import script_case
from rlperf.model.outcomes import Task
from rlperf.scripts import soundness
from rlperf.scripts.process import take_turns
from rlperf.scripts.script import PEAK_MEMORY, PRINTED, RUNNING_TIME, Quantity, Run, Script
from rlperf.sides.project import Start, Wanted
from tests.support.repos import commit, write

# The work is a fixed CPU time, so it lasts as many turns on any machine.
WORK = """
import time
def work(seconds=0.2):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))
"""


@pytest.fixture(scope="module")
def sides(tmp_path_factory, toy_cache):
    repo = tmp_path_factory.mktemp("turns")
    head = commit(repo, {"work.py": WORK})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(repo)
        with open_plain_project(Start()) as project:
            yield [project.build(place, Wanted(head, place)) for place in ("base", "head")]


@pytest.fixture
def measure(sides):
    """The values of one pair, and the remarks on them."""

    def measure(code, printed=None):
        name = f"script_{abs(hash(code))}.py"
        write(sides[0].place.tree, {name: "import time\nfrom work import work\n" + code})
        quantity = Quantity(Script((name,)), PRINTED if printed else RUNNING_TIME, printed or "")
        case = script_case(name, quantity)
        found = scheduler.finish(sides, Task(case))
        return found.unpairable or (found.pairs[0], found.traits.remark)

    return measure


@pytest.fixture
def trusting(monkeypatch):
    """Turns are taken, whatever whole runs show."""
    monkeypatch.setattr(soundness, "is_distorted", lambda *_: False)
    monkeypatch.setattr(soundness, "loses_sleep", lambda *_: False)


def test_every_clock_leaves_out_the_other_sides_turns(measure, trusting):
    code = """
import datetime, pickle
names = [name + end for name in ("time", "monotonic", "perf_counter") for end in ("", "_ns")]
read = lambda: [getattr(time, name)() / (1e9 if "_ns" in name else 1) for name in names]
assert pickle.loads(pickle.dumps(time.time)) is time.time and type(time.time_ns()) is int
before, real = read(), datetime.datetime.now()
work()
spans = [b - a for a, b in zip(before, read())]
assert min(spans) > 0.19
print("share:", max(spans) / (datetime.datetime.now() - real).total_seconds())
"""
    values, remarks = measure(code, "share")
    assert not remarks and max(values) < 0.8


def test_a_sleep_counts_in_full(measure, trusting):
    values, remarks = measure("for _ in range(5):\n    work(0.02)\n    time.sleep(0.04)")
    assert not remarks and min(values) >= 0.3


THREAD = "import threading\n(thread := threading.Thread(target=work)).start()\nwork()\nthread.join()"
CHILD = """
import subprocess, sys
subprocess.Popen([sys.executable, "-c", "from work import *; work(9)"])
work(0.4)
"""
VECTOR = """
import gymnasium as gym
if __name__ == "__main__":
    envs = gym.make_vec("CartPole-v1", 2, "async")
    envs.reset()
    for _ in range(1000):
        envs.step(envs.action_space.sample())
    envs.close()
"""
LOCK = "import fcntl\nfcntl.flock(file := open({path!r}), fcntl.LOCK_EX | fcntl.LOCK_NB)\nwork()"
NATIVE_WAIT = """
from datetime import datetime
start = datetime.now()
work()
time.sleep(max(0.45 - (datetime.now() - start).total_seconds(), 0))
"""


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (THREAD, "its threads work on"),
        (CHILD, "child processes"),
        (VECTOR, "child processes"),
        ("import mlx.core as mx\nmx.async_eval(mx.ones(2) + 1)", "queues work"),
        (LOCK.format(path=__file__), "failed beside the other side (BlockingIOError"),
        (NATIVE_WAIT, "goes on between its turns"),
    ],
    ids=["thread", "child", "vector env", "queue", "lock", "native wait"],
)
def test_the_sides_run_whole_where_turns_would_mislead(measure, code, cause):
    before = set(psutil.pids())
    remarks = measure(code)[1]
    assert "ran whole" in remarks and cause in remarks
    assert {child.pid for child in psutil.Process().children(recursive=True)} <= before


def test_a_pool_that_only_spins_is_waited_for(measure, trusting):
    code = """
import os, threading
def spin():
    if "OMP_WAIT_POLICY" not in os.environ:
        work(0.06)
for _ in range(2):
    threading.Thread(target=spin).start()
    work(0.1)
"""
    assert not measure(code)[1]


def test_no_room_for_both_sides(measure, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=2**20))
    assert "no room" in measure("pass")[1]


@pytest.mark.parametrize(
    "clock", ["__import__('datetime').datetime.now().timestamp()", "time.clock_gettime(time.CLOCK_MONOTONIC)"]
)
def test_a_number_from_another_clock_comes_from_whole_runs(measure, clock):
    assert "differs in turns" in measure(f"a = {clock}\nwork()\nprint('took:', {clock} - a)", "took")[1]


def run(seconds, printed):
    return Run(seconds, 0, 0, 0, 0, 0, False, [], [], f"SPS: {printed}")


@pytest.mark.parametrize(
    ("in_turns", "is_distorted"),
    [
        (run(1, 95), False),
        (run(2, 50), False),
        (run(2, 100), False),
        (run(1, 50), True),
        (run(0.5, 101), True),
    ],
)
def test_the_machines_speed_is_no_distortion_and_hides_none(in_turns, is_distorted):
    quantity = Quantity(Script(("a.py",)), PRINTED, "SPS")
    assert soundness.is_distorted(quantity, True, [run(1, 100)], [in_turns]) == is_distorted


def test_imports_are_start_up_and_the_projects_own_modules_are_not(sides):
    (site,) = sides[0].place.checkout.parent.glob("lib/*/site-packages")
    write(site, {"library.py": "import time\ntime.sleep(0.3)"})
    write(sides[0].place.tree, {"main.py": "import training", ".gitignore": "training.py"})
    write(sides[0].place.tree, {"training.py": "import time\ntime.sleep(0.6)\nimport library"})
    found = script_runs.first_run(sides[0], script_case("", Quantity(Script(("main.py",)), RUNNING_TIME)))
    assert found.start_up > 0.3 and found.running > 0.6 and "library" in found.imported


def test_a_unit_that_changes_between_runs_is_refused(measure):
    code = "print('took: 2', 'ms' if 'base' in __import__('sys').prefix else 's')"
    assert "now in ms and now in s" in measure(code, "took")


def test_a_slower_side_gets_no_more_turns_in_a_row_while_it_starts_up():
    order = []

    class Process:
        start_up = running = 0

        def __init__(self, length):
            self.length, self.has_ended = length, False

        def take_turn(self, *_):
            order.append(self.length)
            self.start_up, self.running = min(self.start_up + 1, 5), self.running + (self.start_up == 5)
            self.has_ended = self.running == 4 * self.length

    take_turns({Process(1): 1, Process(3): 3})
    assert order[:10] == [1, 3] * 5 and 1 in order[-4:]


def test_the_peak_memory_counts_a_worker(sides):
    worker = "import time; x = b'x' * 2**27; time.sleep(0.5)"
    code = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {worker!r}])"
    write(sides[0].place.tree, {"parent.py": code})
    case = script_case("parent.py", Quantity(Script(("parent.py",)), PEAK_MEMORY))
    assert 2**27 < scheduler.finish(sides[:1], Task(case)).alone[0].value < 2**28


@pytest.mark.parametrize(("held", "takes_turns"), [(393_216, True), (9_000_000, False)])
def test_pytorch_on_a_mac_takes_turns_unless_it_has_used_the_gpu(measure, held, takes_turns):
    torch = f"mps = types.SimpleNamespace(is_available=lambda: True, driver_allocated_memory=lambda: {held})"
    torch += "\ncuda = types.SimpleNamespace(is_initialized=bool)"
    torch += "\nsys.modules['torch'] = types.SimpleNamespace(mps=mps, cuda=cuda)"
    assert ("ran whole" not in measure(f"import sys, types\n{torch}\nwork()")[1]) == takes_turns
