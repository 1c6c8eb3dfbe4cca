"""A scratch repository with the suite's real cases, and planted ones whose work each commit sets."""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path

from rlperf._git import git

ROOT = Path(__file__).parents[2]

REAL_CASES = [
    r"^env\.Step\..*(CartPole|Pendulum|Acrobot|Taxi)",
    r"^env\.(Reset|Init|Render)\..*CartPole",
    r"^vector\.Sync\..*, 8\)",
    r"^vector\.Numpy\..*, 256\)",
    r"^vector\.Mlx\..*CartPole-v1', (256|4096), 'cpu', 'fused",
    r"^matrix\.Mlx\..*'matmul', 100, 'cpu",
    r"^matrix\.Numpy\..*'add', 100\)",
    r"^policy\.Forward\..*'4x2', 256, 'cpu",
    r"^ppo\.Gae\..*'128x16', 'cpu', 'fused",
    r"^ppo\.Update\..*128, 'cpu', 'fused",
    r"^replay\.Sample\..*\(10000, 128, 'cpu",
    r"^replay\.Add\..*\(1, 10000, 'cpu",
    r"^codec\.Encode\..*'float32', 1000\)",
    r"^codec\.Trajectory\..*\(100, 100\)",
]

SIX_REAL_CASES = [REAL_CASES[index] for index in (2, 3, 5, 8, 10, 12)]
GPU_CASES = [pattern.replace("'cpu", "'gpu") for pattern in REAL_CASES[4:9] if "'cpu" in pattern]
_BORROW = "import sysconfig; open(sysconfig.get_path('purelib') + '/borrowed.pth', 'w').write({!r})"
KINDS = {
    "work": "more work in a call",
    "copy": "an extra copy",
    "reset": "a slower reset",
    "memory": "more memory",
    "threads": "lost threads",
    "device": "more calls of MLX",
}


def planted_cases(*kinds: str) -> list[str]:
    return [rf"^planted\.{kind.title()}\." for kind in kinds]


def commit_all(folder: Path, subject: str) -> str:
    identity = ["-c", "user.name=calibration", "-c", "user.email=calibration@example.invalid"]
    git(folder, "add", "--all")
    git(folder, *identity, "commit", "--allow-empty", "--message", subject)
    return git(folder, "rev-parse", "HEAD")


class Repository:
    """Its environments borrow this one's packages, so that no commit needs a build."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "repository"
        os.environ["RLPERF_CACHE_DIR"] = str(folder / "cache")
        os.environ["RLPERF_ALL"] = "1"  # identical code is to be measured, and not proved unaffected
        shutil.copytree(
            ROOT / "benchmarks", self.folder / "benchmarks", ignore=shutil.ignore_patterns("__pycache__")
        )
        for name in "planted.py", "known.py":
            shutil.copy(Path(__file__).with_name(name), self.folder / "benchmarks")
        config = {
            "version": 1,
            "project": "planted",
            "repo": ".",
            "branches": ["HEAD"],
            "env_dir": str(folder / "env"),
        }
        config |= {
            "environment_type": "virtualenv",
            "plugins": [".rlperf.tracking.plugin", ".rlperf.dashboard.plugin"],
        }
        config |= {"build_command": [], "install_command": ["python borrow.py"], "uninstall_command": []}
        (self.folder / "asv.conf.json").write_text(json.dumps(config))
        (self.folder / "borrow.py").write_text(_BORROW.format(f"{ROOT}\n{sysconfig.get_path('purelib')}"))
        (self.folder / ".gitignore").write_text("results\nhtml\n__pycache__\n")
        git(self.folder, "init")
        self.first = self.commit()

    def commit(self, **percent: int) -> str:
        """One in which each kind of planted case does so many percent more than in the first."""
        (self.folder / "percent.json").write_text(json.dumps(dict.fromkeys(KINDS, 0) | percent))
        subject = ", ".join(f"{kind} +{size}%" for kind, size in percent.items()) or "Nothing planted"
        return commit_all(self.folder, subject)

    def run(self, module: str, *arguments: str, cases: list[str] | None = None) -> str:
        filters = [part for pattern in cases or () for part in ("--bench", pattern)]
        command = [sys.executable, "-m", module, *arguments, *filters]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if done.returncode and (module == "asv" or not done.stdout):
            raise RuntimeError(
                f"{module} {' '.join(arguments)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
            )
        return done.stdout


@contextlib.contextmanager
def neighbour() -> Iterator[None]:
    # It ends by itself when its parent has gone.
    program = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100000))"
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        try:
            yield
        finally:
            process.kill()


@contextlib.contextmanager
def passing_neighbours() -> Iterator[None]:
    """Every few seconds, the number of busy processes changes: from none to one more than there are cores."""
    over, cores = threading.Event(), os.cpu_count() or 1

    def come_and_go() -> None:
        while not over.is_set():
            with contextlib.ExitStack() as stack:
                for _ in range(random.choice([0, 0, cores // 2, cores, cores + 1])):
                    stack.enter_context(neighbour())
                over.wait(random.uniform(1, 8))

    (thread := threading.Thread(target=come_and_go)).start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def machine(run: int) -> contextlib.AbstractContextManager[None]:
    """Runs are quiet and busy in turn."""
    return neighbour() if run % 2 else contextlib.nullcontext()
