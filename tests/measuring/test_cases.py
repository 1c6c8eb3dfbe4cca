"""What is told from a suite's text: each value's direction, and whether more than benchmarks changed."""

import pytest

from rlperf.model.direction import higher_is_better
from rlperf.model.suite_files import SuiteFiles
from tests.support.repos import write

RATES = """steps/s; world-steps/s; steps / sec; Steps/Second; steps per second; steps_per_second; stepsPerSec
tokens-per-sec; it/s; 1/s; /s; MB/s; steps/s/env; steps/s (mean); episodes/min; runs per hour; steps/ms
s^-1; s⁻¹; Hz; kHz; hertz; fps; FPS; env_fps; SPS; Mbps; GFLOPS; GFlops; GFLOP/s; steps/wall-second"""
OTHERS = """seconds; unit; bytes; steps; s/step; seconds/step; ms/frame; bytes/sample; seconds per step
FLOPs; ops; loss; episodes; ms; bytes/state; steps/seed; percent; eps; hyperparameters; seconds/simulation
GFLOPs; ms (at 60 fps); seconds at 100 Hz"""


@pytest.mark.parametrize(("units", "expected"), [(RATES, True), (OTHERS, False)], ids=["rates", "others"])
def test_a_rate_is_better_when_higher_unless_the_benchmark_says_otherwise(units, expected):
    for unit in units.replace("\n", "; ").split("; "):
        assert higher_is_better({"unit": unit}) is expected, unit
        assert higher_is_better({"unit": unit, "higher_is_better": not expected}) is not expected


MODULE = """
from . import sim
SIZE = 1
def helper(): return SIZE
class Maze(sim.Env):
    grid = 10
class Work:
    params, steps = [1], 10
    def inner(self): return 1
    def time_it(self, n): helper()
"""


@pytest.mark.parametrize(
    ("edits", "changed"),
    [
        ({"b.py": MODULE.replace("n): helper()", "n): helper(); helper()")}, None),
        ({"b.py": f'"""Words."""\n{MODULE}\nimport os\ndef time_new(): pass\ntime_new.params = [1]'}, None),
        ({"new.py": "x = 1", "README.md": "other"}, None),
        ({"b.py": MODULE.replace("return SIZE", "return 3 * SIZE")}, "b.py"),
        ({"b.py": MODULE.replace("return 1", "return 3")}, "b.py"),
        ({"b.py": MODULE.replace("[1], 10", "[1], 30")}, "b.py"),
        ({"b.py": MODULE.replace("import sim", "import slow as sim")}, "b.py"),
        ({"b.py": MODULE + "SIZE *= 3"}, "b.py"),
        ({"b.py": MODULE + "sim.SIZE = 3"}, "b.py"),
        ({"b.py": MODULE + "sim.slow_down()"}, "b.py"),
        ({"b.py": MODULE.replace("grid = 10", "grid = 30")}, "b.py"),
        ({"b.py": MODULE.replace("grid = 10", "grid = 10\n    def step(self): pass")}, "b.py"),
        ({"b.py": MODULE + "    def more(self): pass\n    def time_more(self): self.more()"}, None),
        ({"sim.py": "timeout = 3"}, "sim.py"),
        ({"map.json": "[3]"}, "map.json"),
    ],
)
def test_a_change_to_anything_but_benchmarks_is_told(tmp_path, edits, changed):
    old = {"b.py": MODULE, "sim.py": "timeout = 1", "map.json": "[1]", "README.md": ""}
    copies = []
    for name, files in ("old", old), ("new", old | edits):
        write(tmp_path / name, files)
        copies.append(SuiteFiles.saved(tmp_path / name, files, tmp_path))
    assert copies[0].changed_helper(copies[1], ["b.Work.time_it"]) == changed
