"""Toy projects for the tests that run real asv. Their costs are tracked values, or go to a fake clock."""

import json
import re

from rlperf.history import results
from tests.support.repos import commit, git, run

MAZE_ENV = """
import time
import gymnasium as gym
import numpy as np

class Maze(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}
    observation_space = action_space = gym.spaces.Discrete(2)
    def __init__(self, render_mode=None, size=1):
        self.render_mode = render_mode
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}
    def step(self, action):
        return 0, 0.0, False, self.np_random.random() < 0.1, {}
    def render(self):
        return np.zeros((4, 4, 3), np.uint8)
"""

SMALL_SUITE = """
import os, runpy
from . import myenv
code = runpy.run_path(os.path.join(os.environ["ASV_ENV_DIR"], "project", "toy.py"))
def track_cost():
    return code["cost"]() * myenv.COST
def track_other():
    return 1
"""


def small_repo(folder, **config):
    settings = {"version": 1, "project": "toy", "repo": ".", "environment_type": "virtualenv"}
    settings |= {"build_command": [], "install_command": [], "uninstall_command": []} | config
    files = {"benchmarks/__init__.py": "", "benchmarks/b.py": SMALL_SUITE, "benchmarks/myenv.py": "COST = 1"}
    folder.mkdir(exist_ok=True)
    commit(
        folder, files | {"asv.conf.json": json.dumps(settings), "toy.py": "cost = lambda: 1", "needs.txt": ""}
    )
    return folder


def check(repo, *arguments, status, after=(), **variables):
    """Each case of `rlperf check --json`, by name."""
    output = run("rlperf", "check", *arguments, "--json", *after, cwd=repo, status=status, **variables)[0]
    return {
        case["name"].removeprefix("b.Work.time_work").strip("(')"): case
        for case in json.loads(output)["cases"]
    }


def verdicts(cases):
    return {name: case["verdict"] for name, case in cases.items()}


HISTORY_SUITE = """
import os, pathlib, runpy, time, toydep
code = runpy.run_path(os.path.join(os.environ["ASV_ENV_DIR"], "project", "toy.py"))
now = [0.0]
time.perf_counter = timer = lambda: now[0]

class Work:
    params = ["a", "b"]
    def time_it(self, name):
        now[0] += 1e-3 * code[name] * toydep.COST * float(os.environ.get("SLOW", 1))

def track_size():
    return 7

def time_zzz():
    if sign := os.environ.get("HANG"):
        pathlib.Path(sign).touch()
        time.sleep(1000)
    now[0] += 1e-3
"""


A = ("-b", r"time_it\('a'")


def config(home, pin="1.0", **more):
    settings = {
        "version": 1,
        "project": "toy",
        "repo": ".",
        "branches": ["HEAD"],
        "env_dir": str(home / "env"),
    }
    settings |= {"environment_type": "virtualenv", "plugins": [".rlperf.tracking.plugin"]}
    settings |= {"build_command": [], "install_command": ["python toy.py"], "uninstall_command": []}
    return {"asv.conf.json": json.dumps(settings | {"matrix": {"req": {"toydep": [pin]}}} | more)}


def asv(repo, *arguments, **options):
    return run("asv", *arguments, cwd=repo, **options)[0]


def file_of(repo, name="HEAD"):
    return results.of_commit(repo / "results/box", git(repo, "rev-parse", name))[-1]


def result_of(repo, name="HEAD", case="a"):
    return file_of(repo, name).benchmarks["b.Work.time_it"].cases[(repr(case),)]


def compared(table, case="a"):
    """The mark and the ratio."""
    (row,) = re.findall(rf"^\| (.) +\|.*\| +(\S+) +\| b.Work.time_it\('{case}'\) ", table, re.MULTILINE)
    return row[0], row[1] if row[1] == "n/a" else f"{float(row[1]):.2f}"


def marks(table):
    """By case, its mark and its ratio."""
    return {
        name: (mark, ratio)
        for mark, ratio, name in re.findall(r"^\| (.) +\|.*\| +(\S+) +\| (b\..*?) +\|$", table, re.MULTILINE)
    }


DIRECTED_SUITE = """
from toy import cost
def track_rate(): return 1000 / cost
track_rate.unit = "steps/s"
def track_drops(): return 1000 / cost
track_drops.unit, track_drops.higher_is_better = "drops/s", False
def track_errors(): return cost - 1
def track_nan(): return 1 if cost == 1 else float("nan")
class Returns:
    higher_is_better = True
    def track_positive(self): return 100 * cost
    def track_negative(self): return -100 * cost
    def track_steady(self): return -100
class Skips:
    def setup(self):
        if cost > 1:
            raise NotImplementedError("not any more")
    def track_it(self): return 1
"""
