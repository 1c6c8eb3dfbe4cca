"""`asv run` and `asv compare`, as they are typed. Each function gives rows of a table."""

import math
import re
import shutil
import statistics

from rlperf.history import results
from rlperf.history.records import is_measured
from tools.calibrate.project import REAL_CASES, Repository, machine, planted_cases
from tools.calibrate.verdicts import Rows

_TIMED = ("work", "copy", "reset")


def _measure(repo: Repository, cases: list[str], run: int, **percent: int) -> str:
    commit = repo.commit(**percent)
    with machine(run):
        repo.run("asv", "run", cases=cases)
    return commit


def _begin(repo: Repository, cases: list[str]) -> str:
    shutil.rmtree(repo.folder / "results", ignore_errors=True)
    return _measure(repo, cases, 0)


def _marks(repo: Repository, old: str, new: str, *flags: str) -> list[str]:
    return re.findall(r"^\| ([ +-]) +\| \d", repo.run("asv", "compare", *flags, old, new), re.MULTILINE)


def _ratios(repo: Repository, old: str, new: str) -> list[float]:
    """From the files, since `asv compare` prints two decimals."""
    (folder,) = (path for path in (repo.folder / "results").iterdir() if path.is_dir())
    (before,), (after,) = results.of_commit(folder, old), results.of_commit(folder, new)
    olds = {(name, params): result for name, _, params, result in before.all_results()}
    pairs = ((olds[name, params], result) for name, _, params, result in after.all_results())
    return [new.value / old.value for old, new in pairs if is_measured(old) and is_measured(new)]


def steadiness(repo: Repository, runs: int) -> Rows:
    own = _begin(repo, REAL_CASES)
    old, new = (_measure(repo, REAL_CASES, run) for run in (0, 1))
    for words, before in ("the baseline's own point", own), ("a later, quiet run", old):
        errors, marks = sorted(abs(r - 1) for r in _ratios(repo, before, new)), _marks(repo, before, new)
        most = errors[math.ceil(0.95 * len(errors)) - 1]
        spread = f"median error {statistics.median(errors):.1%}; 95% within {most:.1%}"
        marked = f"{len(marks) - marks.count(' ')} of {len(marks)} marked"
        yield f"identical code, busy, against {words}", f"{spread}; {marked}"


def steps(repo: Repository, runs: int) -> Rows:
    cases = planted_cases(*_TIMED)
    own, later = _begin(repo, cases), _measure(repo, cases, 1)
    slower = [_measure(repo, cases, run, **dict.fromkeys(_TIMED, 10)) for run in range(runs)]
    for words, old in ("the baseline's own point", own), ("a later, busy run", later):
        marks = [mark for new in slower for mark in _marks(repo, old, new, "--factor", "1.05")]
        yield f"10% slower, against {words}", f"{marks.count('+')} of {len(marks)} marked at `--factor 1.05`"


def creep(repo: Repository, runs: int) -> Rows:
    cases = planted_cases("work", "reset")
    _begin(repo, cases)
    commits = [_measure(repo, cases, percent, work=percent, reset=percent) for percent in range(11)]
    sums = " and ".join(f"{ratio - 1:.1%}" for ratio in _ratios(repo, commits[0], commits[-1]))
    yield "1% slower at each of ten commits, in two cases", f"the sums read {sums}"
