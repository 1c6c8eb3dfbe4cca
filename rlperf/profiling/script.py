"""Running somebody's training script under the sampler, and splitting its time."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from rlperf import _blas
from rlperf._processes import start_process
from rlperf.profiling import phases
from rlperf.profiling.report import Part, Profile
from rlperf.profiling.stacks import Stacks, from_rows, hottest, is_users, short_path

_PROGRAM = "from rlperf.profiling.script_process import main; main()"
# Its input closes however rlperf ends. A signal to the whole group ends it too, as Ctrl-C in a terminal does.
_GUARD = 'read _; kill -s KILL "$0"'
_FEW_SAMPLES_SECONDS = 0.5
_CHILD_SHARE = 0.1  # of the script's time; a short helper program is not worth a warning


def _wait(script: subprocess.Popen[bytes]) -> None:
    """Pass on each interruption that only rlperf got, so that the script sees it exactly once."""
    while script.poll() is None:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        guard = start_process(["/bin/sh", "-c", _GUARD, str(script.pid)], stdin=subprocess.PIPE, **quiet)
        try:
            script.wait()
        except KeyboardInterrupt:
            if guard.poll() is None:
                script.send_signal(signal.SIGINT)
        finally:
            guard.kill()
            guard.communicate()


def run_script(command: list[str], output_to_stderr: bool) -> tuple[int, dict[str, Any] | None]:
    """The exit status as a shell gives it, and the samples, unless the script was killed."""
    with tempfile.TemporaryDirectory(prefix="rlperf-") as folder:
        output = Path(folder, "samples.json")
        sys.stdout.flush()
        script = start_process(
            [sys.executable, "-c", _PROGRAM, str(output), *command], stdout=2 if output_to_stderr else None
        )
        _wait(script)
        status = script.returncode if script.returncode >= 0 else 128 - script.returncode
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError):
            return status, json.loads(output.read_bytes())
    return status, None


def _is_profilers(file: str) -> bool:
    return os.path.dirname(file) == os.path.dirname(__file__)


def _without_profiler(stacks: Stacks) -> Stacks:
    kept: Stacks = {}
    for stack, seconds in stacks.items():
        frames = tuple(
            (file, name, line)
            for file, name, line in stack
            if file not in ("<string>", "<frozen runpy>")
            and not (_is_profilers(file) and "finish_" not in name)
        )
        kept[frames] = kept.get(frames, 0.0) + seconds
    return kept


def _package(file: str) -> str:
    return short_path(file).partition(os.sep)[0]


def script_profile(command: list[str], status: int, found: dict[str, Any]) -> Profile:
    split = phases.split(from_rows(found["stacks"]))
    importing = sum(split.pop(phases.IMPORTS).values())
    seconds = {phase: sum(stacks.values()) for phase, stacks in split.items()}
    total, steps = sum(seconds.values()), found["steps"]
    parts = [
        Part(name, spent / total if total else float(name == "other"), spent)
        for name, spent in seconds.items()
    ]
    stacks = _without_profiler({stack: spent for own in split.values() for stack, spent in own.items()})
    children = found["child_seconds"]
    has_slow_blas = found["blas"] == "bundled" and _blas.preferred() == "openblas"
    doubts = {
        "no env step was seen in this process, so the env's share is unknown; the script must reset an "
        "env whose class derives from a library's, or has Env in its name": not steps,
        "the env ran in another thread, and only the main one is sampled": found["in_other_threads"],
        "the env's lazy MLX results were evaluated at each step, which may slow the script": found[
            "finished_lazy_env"
        ],
        "the script uses SIGALRM, so a thread took the samples, which favours native calls": found[
            "own_alarm"
        ],
        f"child processes computed for {children:.2g} s, which is not sampled; their env steps count only if "
        "a vector env of this process returns them": children > _CHILD_SHARE * total,
        "MLX used its slow bundled BLAS for matrix products, although OpenBLAS is installed; call "
        "`rlperf.use_openblas()` before importing MLX, or set LD_PRELOAD=libopenblas.so.0": has_slow_blas,
        "the run was too short for the shares to be exact": total < _FEW_SAMPLES_SECONDS,
    }
    measured = bool(steps) and not found["in_other_threads"]
    words = command[command[0] == "-m" :]
    facts = {
        "script": words[0],
        "arguments": words[1:],
        "exit_status": status,
        "interrupted": found["interrupted"],
        "seconds": total,
        "import_seconds": importing,
        "steps": steps,
        "steps_per_second": steps / total if steps and total else None,
        "max_speedup": 1 / (1 - parts[0].share) if measured and parts[0].share < 1 else None,
    }
    # Where a library runs the loop, the script's one line tells nothing.
    steppers = (file for file in phases.files_that_step(split["env"]) if not _is_profilers(file))
    trainers = {_package(file) for file in steppers if "site-packages" in file}
    spots = hottest(stacks, lambda file: is_users(file) or _package(file) in trainers)
    return Profile(parts, *spots, facts, [text for text, holds in doubts.items() if holds], stacks)
