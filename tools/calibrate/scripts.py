"""`rlperf check` and `rlperf bisect` of a script, in a repository that has a lock and no rlperf files."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from rlperf._git import git
from rlperf.dependencies.installing import uv
from tools.calibrate.project import Repository, commit_all, machine
from tools.calibrate.verdicts import Rows

_PROJECT = """[project]
name = "planted"
version = "1"
requires-python = ">=3.11"
dependencies = ["gymnasium", "numpy"]
"""
# It takes about two seconds. It takes so many percent more steps than it counts.
_SCRIPT = """import time
import gymnasium as gym
import numpy as np

env, weights = gym.make("CartPole-v1"), np.random.default_rng(0).normal(size=4)
observation, _ = env.reset(seed=0)
start = time.time()
for _ in range(1200 * (100 + {percent})):
    observation, _, terminated, truncated, _ = env.step(int(observation @ weights > 0))
    if terminated or truncated:
        observation, _ = env.reset()
print(f"SPS: {{120_000 / (time.time() - start):,.0f}}")
"""


class _ScriptRepository:
    def __init__(self, suite: Repository) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=suite.folder.parent))
        git(self._folder, "init")
        (self._folder / "pyproject.toml").write_text(_PROJECT)
        uv("lock", f"--python={sys.executable}", folder=self._folder)

    def commit(self, percent: int) -> str:
        (self._folder / "train.py").write_text(_SCRIPT.format(percent=percent))
        return commit_all(self._folder, f"{percent}% more work")

    def report(self, run: int, *arguments: str) -> Any:
        """Its seconds are those of the whole command."""
        command = [
            sys.executable,
            "-m",
            "rlperf",
            *arguments,
            "--json",
            "--higher=SPS",
            "--script",
            "train.py",
        ]
        with machine(run):
            start = time.monotonic()
            done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True)
        if not done.stdout:
            raise RuntimeError(done.stderr)
        return json.loads(done.stdout) | {"seconds": time.monotonic() - start}


def _times(reports: list[Any]) -> str:
    seconds = [report["seconds"] for report in reports]
    return f"{statistics.median(seconds):.0f} s a run, and at most {max(seconds):.0f} s"


def _rows(reports: list[Any], name: str = "") -> list[Any]:
    return [row for report in reports for row in report["cases"] if name in row["name"]]


def identical_script(suite: Repository, runs: int) -> Rows:
    repo = _ScriptRepository(suite)
    commits = repo.commit(0), repo.commit(0)
    reports = [repo.report(run, "check", *commits) for run in range(2 * runs)]
    passed, verdicts = sum(not r["exit_status"] for r in reports), [row["verdict"] for row in _rows(reports)]
    seconds = statistics.median(row["base"] for row in _rows(reports, "running time"))
    counts = ", ".join(f"{verdicts.count(verdict)} `{verdict}`" for verdict in sorted(set(verdicts)))
    yield (
        f"a script of {seconds:.1f} s: identical code",
        f"exit 0 in {passed} of {len(reports)} runs; {counts}; {_times(reports)}",
    )


def slower_script(suite: Repository, runs: int) -> Rows:
    repo = _ScriptRepository(suite)
    commits = repo.commit(0), repo.commit(10)
    reports = [repo.report(run, "check", *commits) for run in range(runs)]
    caught, rows = sum(r["exit_status"] == 1 for r in reports), _rows(reports, "running time")
    same = sum(row["verdict"] == "same" for row in rows + _rows(reports, "SPS"))
    ratio = statistics.median(row["ratio"] for row in rows)
    yield (
        "the script, 10% slower",
        f"caught {caught} of {runs}; `same` {same} times; read as {ratio:.3f}; {_times(reports)}",
    )


def script_bisections(suite: Repository, runs: int) -> Rows:
    repo, rng, right, wrong, reports = _ScriptRepository(suite), random.Random(0), 0, 0, []
    for run in range(runs):
        place = rng.randrange(1, 17)
        commits = [repo.commit(10 * (index >= place)) for index in range(17)]
        reports.append(repo.report(run, "bisect", commits[0], commits[-1]))
        right += reports[-1]["commit"] == commits[place]
        wrong += reports[-1]["commit"] not in (None, commits[place])
    outcome = f"right {right} of {runs} times, and wrong {wrong}; {_times(reports)}"
    yield "`rlperf bisect` of the script: 10% at one of 16 commits", outcome
