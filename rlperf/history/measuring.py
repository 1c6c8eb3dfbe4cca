"""Which commits a machine has yet to measure, and `asv run` on them within a job's time."""

import contextlib
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rlperf._files import write_atomically
from rlperf._git import git, is_shallow
from rlperf._processes import Guard, start_process
from rlperf.history import results
from rlperf.history.records import Failed, failure_of
from rlperf.model.inputs import measures_all

MAX_COMMITS = 200  # GitHub's matrix takes 256 jobs
_COPY_SECONDS = 20
_SAVE_SECONDS = 60


@dataclass
class Outcome:
    measured: list[str] = field(default_factory=list)
    done_before: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    out_of_time: list[str] = field(default_factory=list)


def code_commits(span: str, limit: int, results_dir: Path) -> list[str]:
    """Newest first, without those that only add results."""
    if is_shallow("."):
        raise ValueError("baselines are built from older commits, so run `git fetch --unshallow` first")
    root = Path(git(".", "rev-parse", "--show-toplevel"))
    folder = results_dir.resolve()
    paths = [".", f":(exclude,literal){folder.relative_to(root)}"] if folder.is_relative_to(root) else []
    options = ["--first-parent", f"--max-count={limit}", "--end-of-options"]
    return git(root, "rev-list", *options, span, "--", *paths).split()


def named(names: Sequence[str], results_dir: Path) -> list[str]:
    """Each name is a commit or a range."""
    commits = []
    for name in names:
        try:
            git(".", "rev-list", "--max-count=1", "--end-of-options", name, "--")
        except ValueError:
            raise ValueError(f"git knows no commit or range {name!r}") from None
        if ".." in name or name.endswith("^!"):
            found = code_commits(name, MAX_COMMITS + 1, results_dir)
        else:
            found = git(".", "rev-list", "--max-count=1", "--end-of-options", name, "--").split()
        commits += _within_limit(found, name)
    return _within_limit(list(dict.fromkeys(commits)), " ".join(names))


def _within_limit(commits: list[str], span: str) -> list[str]:
    if not 0 < len(commits) <= MAX_COMMITS:
        found = f"over {MAX_COMMITS} commits; narrow it" if commits else "no commit that changes code"
        raise ValueError(f"{span} holds {found}")
    return commits


def pending(commits: Sequence[str], machine_dir: Path) -> list[str]:
    return [c for c in commits if not any(file.is_complete for file in results.of_commit(machine_dir, c))]


def due(recent: Sequence[str], machine_dir: Path) -> list[str]:
    """The pending ones, and the newest if a case failed there: a re-run must not pass by skipping that.

    An older commit's failure is left, or it would fail every run until it is no longer recent.
    With RLPERF_ALL, the newest is due for its unaffected cases.
    """
    files = [file for commit in recent[:1] for file in results.of_commit(machine_dir, commit)]
    has_failed = any(failure_of(result) for file in files for *_, result in file.all_results())
    older = [commit for commit in recent[1:] if _is_unfinished(results.of_commit(machine_dir, commit))]
    return [*(recent[:1] if has_failed or measures_all() else pending(recent[:1], machine_dir)), *older]


def passed_over(recent: Sequence[str], machine_dir: Path) -> list[str]:
    """Commits before the recent ones that landed since this machine's first run, and were never finished."""
    line = code_commits("HEAD", MAX_COMMITS, machine_dir.parent)
    files = {commit: results.of_commit(machine_dir, commit) for commit in line}
    starts = {commit: min(file.run_times[0] for file in own) for commit, own in files.items() if own}
    if not starts:
        return []
    return [
        commit
        for commit in line[len(recent) : line.index(min(starts, key=starts.__getitem__)) + 1]
        if _is_unfinished(files[commit])
    ]


def _is_unfinished(files: Sequence[results.ResultFile]) -> bool:
    """A commit that could not be installed counts as finished, or it would fail every run."""
    return not any(file.is_complete for file in files) and not any(
        isinstance(result, Failed) and not result.was_run
        for file in files
        for *_, result in file.all_results()
    )


def plan(span: str, per_job: int, machine_dir: Path) -> list[list[str]]:
    """For each job of a backfill, the commits that it measures."""
    commits = _within_limit(code_commits(span, MAX_COMMITS + 1, machine_dir.parent), span)
    if pending(code_commits("HEAD", 1, machine_dir.parent), machine_dir):
        raise ValueError(
            "the newest commit is not measured in full, so each job would set baselines of its own; "
            "first run `rlperf results measure --recent 1`, without -b"
        )
    left = pending(commits, machine_dir)
    return [left[start : start + per_job] for start in range(0, len(left), per_job)]


def _contents(commit: str, machine_dir: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in machine_dir.glob(f"{commit[:8]}-*.json")}


def _copy(commit: str, machine_dir: Path, output: Path | None) -> None:
    if output and (found := list(machine_dir.glob(f"{commit[:8]}-*.json"))):
        for path in (machine_dir / "machine.json", machine_dir.parent / "benchmarks.json", *found):
            write_atomically(output / path.relative_to(machine_dir.parent), path.read_bytes())


def _stop(process: subprocess.Popen[bytes], guard: Guard) -> None:
    """asv is asked first, since it saves its results as it ends."""
    try:
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_SAVE_SECONDS)
    finally:
        guard.kill()
        process.wait()


def measure(
    commits: Sequence[str],
    machine_dir: Path,
    asv_options: Sequence[str] = (),
    output: Path | None = None,
    seconds: float = math.inf,
) -> Outcome:
    """`output` gets each commit's results as they grow, so even a job that is killed leaves them there."""
    outcome, deadline = Outcome(), time.monotonic() + seconds
    if output and not commits and (machine := machine_dir / "machine.json").exists():
        # It tells `store` that nothing was left to measure, since an empty folder is an error there.
        write_atomically(output / machine.relative_to(machine_dir.parent), machine.read_bytes())
    for commit in commits:
        status, before = None, _contents(commit, machine_dir)
        if time.monotonic() < deadline:
            command = [sys.executable, "-m", "asv", "run", "--show-stderr", "--skip-existing-successful"]
            variables = os.environ | {"PYTHONUNBUFFERED": "1"}
            process = start_process(
                [*command, *asv_options, f"{commit}^!"], env=variables, start_new_session=True
            )
            guard = Guard(process.pid)
            try:
                while status is None and (left := deadline - time.monotonic()) > 0:
                    try:
                        status = process.wait(min(left, _COPY_SECONDS))
                    except subprocess.TimeoutExpired:
                        _copy(commit, machine_dir, output)
            finally:
                _stop(process, guard)
                _copy(commit, machine_dir, output)
        passed = outcome.done_before if _contents(commit, machine_dir) == before else outcome.measured
        {None: outcome.out_of_time, 0: passed}.get(status, outcome.failed).append(commit)
    return outcome
