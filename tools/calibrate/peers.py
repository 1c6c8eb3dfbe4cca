"""The time to a verdict, and its error, beside hyperfine and plain `asv continuous` on the same work."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rlperf._git import git
from tools.calibrate.project import Repository, commit_all, machine
from tools.calibrate.verdicts import Rows

_FACTOR = 1.05
_PHYSICS = """import math

def swing(angle, speed):
    for _ in range({substeps}):
        speed -= 0.01 * math.sin(angle)
        angle += 0.001 * speed
    return angle, speed
"""
_FILES = {
    "train.py": """from physics import swing

state = 1.0, 0.0
for _ in range(60_000):
    state = swing(*state)
""",
    "swinging.py": """import gymnasium as gym
from physics import swing

class Swing(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state, self.steps = (1.0, 0.0), 0
        return 0, {}

    def step(self, action):
        self.state, self.steps = swing(*self.state), self.steps + 1
        return 0, 0.0, False, self.steps == 200, {}
""",
    "benchmarks/__init__.py": """import os, runpy, sys

sys.path.insert(0, os.environ["ASV_BUILD_DIR"])

def time_script():
    runpy.run_module("train")

class Step:
    def setup(self):
        from swinging import Swing
        self.env = Swing()
        self.env.reset()

    def time_step(self):
        self.env.step(0)
""",
    ".gitignore": "results\n__pycache__\n",
}


class Answer(NamedTuple):
    ratio: float
    says_changed: bool


class _Work:
    """Two commits, of which the second does `percent` more. hyperfine gets a copy of each."""

    def __init__(self, suite: Repository, percent: int) -> None:
        self._folder = folder = Path(tempfile.mkdtemp(dir=suite.folder.parent), "work")
        (folder / "benchmarks").mkdir(parents=True)
        git(folder, "init")
        config = json.loads((suite.folder / "asv.conf.json").read_text()) | {"plugins": []}
        config["env_dir"] = str(folder.with_name("env"))
        for name, text in {**_FILES, "plain.json": json.dumps(config)}.items():
            (folder / name).write_text(text)
        shutil.copy(suite.folder / "borrow.py", folder)
        self._commits = []
        for name, more in ("base", 0), ("head", percent):
            (folder / "physics.py").write_text(_PHYSICS.format(substeps=3 * (100 + more)))
            self._commits.append(commit_all(folder, name))
            shutil.copytree(folder, folder.with_name(name))

    def _output(self, *command: str) -> str:
        # Plain asv keeps a file about the machine in the home folder.
        variables = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self._folder.parent),
        }
        return subprocess.run(command, cwd=self._folder, env=variables, capture_output=True, text=True).stdout

    def rlperf(self, *subject: str) -> Answer:
        report = self._output("rlperf", "check", *self._commits, "--python=same", "--json", *subject)
        (row,) = json.loads(report)["cases"]
        return Answer(row["ratio"], row["verdict"] in ("slower", "faster"))

    def asv(self, name: str) -> Answer:
        flags = "--config=plain.json", f"--factor={_FACTOR}", "--interleave-rounds", f"--bench={name}"
        self._output("asv", "machine", "--yes", "--config=plain.json")
        text = self._output("asv", "continuous", *flags, *self._commits)
        files = (next(self._folder.glob(f"results/*/{commit[:8]}*.json")) for commit in self._commits)
        old, new = (json.loads(file.read_text())["results"][name][0][0] for file in files)
        return Answer(new / old, "NOT SIGNIFICANTLY CHANGED" not in text)

    def hyperfine(self) -> Answer:
        """It gives no verdict, so its ratio is held against the threshold."""
        path, commands = (
            self._folder.with_name("times.json"),
            [f"python ../{side}/train.py" for side in ("base", "head")],
        )
        self._output("hyperfine", "--shell=none", f"--export-json={path}", *commands)
        old, new = (one["mean"] for one in json.loads(path.read_text())["results"])
        return Answer(new / old, max(new / old, old / new) > _FACTOR)


def _contenders(work: _Work) -> Iterator[tuple[str, Callable[[], Answer]]]:
    yield "an env's step: `rlperf check`", partial(work.rlperf, "-b", "Step", "--env", "swinging.py")
    yield "an env's step: `asv continuous`", partial(work.asv, "Step.time_step")
    yield "a script: `rlperf check`", partial(work.rlperf, "-b", "running", "--script", "train.py")
    yield "a script: `asv continuous`", partial(work.asv, "time_script")
    if shutil.which("hyperfine"):
        yield "a script: hyperfine", work.hyperfine


def beside_peers(suite: Repository, runs: int) -> Rows:
    """Each gets `runs` of equal code and as many of 10% more work. The first of each builds."""
    found: dict[str, list[tuple[float, float, bool]]] = {}
    for percent in 0, 10:
        work = _Work(suite, percent)
        for run in range(runs):
            for name, ask in _contenders(work):
                with machine(run):
                    start, answer = time.monotonic(), ask()
                error = abs(answer.ratio / (1 + percent / 100) - 1)
                is_wrong = not (answer.says_changed and answer.ratio > 1) if percent else answer.says_changed
                found.setdefault(name, []).append((time.monotonic() - start, error, is_wrong))
    for name, own in found.items():
        seconds, errors, wrong = zip(*own, strict=True)
        figures = (
            f"{statistics.median(seconds):.1f} s",
            f"{statistics.median(errors):.1%}",
            f"{max(errors):.1%}",
        )
        yield (
            name,
            "{}; median error {}, and at most {}; ".format(*figures)
            + f"wrong {sum(wrong)} of {len(own)} times",
        )
