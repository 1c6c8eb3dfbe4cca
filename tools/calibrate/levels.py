"""The levels of a first run. Each function gives rows."""

import itertools
import math
import re
import shutil
from collections.abc import Iterable, Mapping
from statistics import median

from rlperf.history import results
from rlperf.history.records import is_measured
from tools.bench import CORE
from tools.calibrate.project import Repository, passing_neighbours
from tools.calibrate.verdicts import Rows

_KNOWN = r"^known\.([A-Za-z]+)(\d+)\."


def _first_run(repo: Repository, cases: list[str]) -> dict[str, float]:
    shutil.rmtree(repo.folder / "results", ignore_errors=True)
    repo.run("asv", "run", cases=cases)
    (path,) = (path for path in repo.folder.glob("results/*/*.json") if path.name != "machine.json")
    found = results.read(path).all_results()
    return {f"{name}{params}": result.value for name, _, params, result in found if is_measured(result)}


def _ratio_errors(times: Mapping[str, float]) -> list[float]:
    """Of every two benchmarks of one kind. Between kinds, the truth is not known."""
    each = [
        (match[1], time / int(match[2])) for name, time in times.items() if (match := re.match(_KNOWN, name))
    ]
    pairs = itertools.combinations(each, 2)
    return [max(a / b, b / a) - 1 for (kind, a), (other, b) in pairs if kind == other]


def _summary(runs: Iterable[Mapping[str, float]]) -> str:
    errors = [error for times in runs for error in _ratio_errors(times)]
    within = sum(error <= 0.07 for error in errors) / len(errors)
    return f"median error {median(errors):.1%}; {within:.0%} of {len(errors)} within 7%"


def known_ratios(repo: Repository, runs: int) -> Rows:
    with passing_neighbours():
        found = [_first_run(repo, [_KNOWN]) for _ in range(math.ceil(runs / 4))]
    yield "ratios of 24 benchmarks of known work, while neighbours come and go", _summary(found)


def two_first_runs(repo: Repository, runs: int) -> Rows:
    first, second = (_first_run(repo, CORE) for _ in range(2))
    gaps = sorted(max(first[case] / second[case], second[case] / first[case]) - 1 for case in first)
    yield (
        f"the levels of `make bench`'s {len(gaps)} cases in two first runs, quiet",
        f"median difference {median(gaps):.1%}; the largest {gaps[-1]:.0%}",
    )
