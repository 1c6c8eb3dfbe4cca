"""`rlperf check` of the suite's learning cases, after a change to how PPO is called."""

import json
import statistics
from typing import Any

from tools.calibrate.project import Repository, commit_all, machine
from tools.calibrate.verdicts import Rows

_ARGUMENT = "seed=seed,"
_STEPS = r"^learning\.Ppo\.track_steps"  # they do not depend on the machine, and the times take minutes more


def _checks(repo: Repository, arguments: str, runs: int) -> list[Any]:
    """The benchmark keeps its version, so each side runs its own copy."""
    file = repo.folder / "benchmarks" / "learning.py"
    base, original, reports = repo.commit(), file.read_text(), []
    assert _ARGUMENT in original
    file.write_text(original.replace(_ARGUMENT, arguments))
    head = commit_all(repo.folder, f"Call PPO with {arguments}")
    file.write_text(original)
    for run in range(runs):
        with machine(run):
            reports.append(json.loads(repo.run("rlperf", "check", base, head, "--json", cases=[_STEPS])))
    return reports


def _verdicts(reports: list[Any], name: str) -> list[str]:
    return [row["verdict"] for report in reports for row in report["cases"] if name in row["name"]]


def _seconds(reports: list[Any]) -> str:
    return f"{statistics.median(report['seconds'] for report in reports):.0f} s a run"


def fewer_epochs(repo: Repository, runs: int) -> Rows:
    reports = _checks(repo, "seed=seed, epochs=1,", runs)
    worse = [
        f"{_verdicts(reports, f'steps({env!r}').count('slower')} on {env}"
        for env in ("CartPole-v1", "Pendulum-v1")
    ]
    failed = sum(report["exit_status"] == 1 for report in reports)
    yield (
        "PPO with one epoch for four",
        f"exit 1 in {failed} of {runs} runs; more steps in {' and '.join(worse)}; {_seconds(reports)}",
    )


def other_random_numbers(repo: Repository, runs: int) -> Rows:
    reports = _checks(repo, "seed=seed + 10**7,", 2 * runs)
    verdicts, passed = _verdicts(reports, ""), sum(report["exit_status"] == 0 for report in reports)
    counts = ", ".join(f"{verdicts.count(verdict)} `{verdict}`" for verdict in sorted(set(verdicts)))
    yield (
        "PPO with other random numbers",
        f"exit 0 in {passed} of {2 * runs} runs; {counts}; {_seconds(reports)}",
    )
