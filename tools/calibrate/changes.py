"""What the dashboard lists in made-up histories."""

import argparse
import itertools
import json
import math
import random
from collections import Counter
from collections.abc import Callable, Mapping

from rlperf.builds.publishing import detect_steps
from rlperf.history import changes, results
from rlperf.history.series import CaseKey, History, Point, Run
from tools.calibrate.project import ROOT

COMMITS = 200
STEPS = 20  # in each history: half in one case, and half in 2 to 10 cases of one benchmark
Planted = dict[int, dict[CaseKey, float]]  # by commit, the factor by which each case changes there


def suite_cases() -> list[CaseKey]:
    """Those of the stored suite that a machine without a GPU runs."""
    suite = json.loads((ROOT / "results/benchmarks.json").read_text())
    del suite["version"]
    grids = ((name, itertools.product(*benchmark["params"])) for name, benchmark in suite.items())
    return [(name, params) for name, grid in grids for params in grid if "'gpu'" not in params]


def case_noise(rng: random.Random) -> float:
    """A case's s.d.: 0.7% for the median one, 1.5% at the 90th percentile, and 3% for the worst few."""
    return min(rng.lognormvariate(math.log(0.007), 0.6), 0.03)


def paired_error(rng: random.Random, noise: float) -> tuple[float, float]:
    """A heavy-tailed error, and an interval of about 3.5 s.d. each way, as from 5 to 12 pairs."""
    pairs = rng.randint(5, 12)
    error = noise * rng.gauss(0, 1) / math.sqrt(rng.gammavariate(2, 1))  # Student's t, with 4 degrees
    return error, 3.5 * noise * math.sqrt(rng.gammavariate((pairs - 1) / 2, 2 / (pairs - 1)))


def plant_steps(rng: random.Random, cases: list[CaseKey], commits: int = COMMITS) -> Planted:
    planted = {}
    for number, commit in enumerate(rng.sample(range(1, commits), STEPS)):
        case = rng.choice(cases)
        others = [other for other in cases if other[0] == case[0]]
        moved = rng.sample(others, min(rng.randint(2, 10), len(others))) if number % 2 else [case]
        planted[commit] = dict.fromkeys(moved, rng.choice([1.05, 1 / 1.05]))
    return planted


def _history(
    cases: list[CaseKey],
    planted: Planted,
    point: Callable[[Run, CaseKey, float], Point],
    commits: int = COMMITS,
) -> History:
    headers = [results.Header(str(commit), "env", commit, {}, None, {}) for commit in range(commits)]
    history = History([Run(header, {}, False, "", None, False, 0) for header in headers], {}, {})
    for case in cases:
        truth = 1.0
        for commit, run in enumerate(history.runs):
            truth *= planted.get(commit, {}).get(case, 1)
            history.points.setdefault(case, []).append(point(run, case, truth))
    return history


def _paired_history(
    rng: random.Random, cases: list[CaseKey], planted: Planted, commits: int = COMMITS
) -> History:
    noise = {case: case_noise(rng) for case in cases}

    def point(run: Run, case: CaseKey, truth: float) -> Point:
        error, width = paired_error(rng, noise[case])
        value = truth * math.exp(error)
        return Point(run, value, value / (1 + width), value * (1 + width), series="one")

    return _history(cases, planted, point, commits)


Score = Callable[[list[changes.Entry]], Mapping[str, int]]


def _score_steps(planted: Planted) -> Score:
    def score(entries: list[changes.Entry]) -> dict[str, int]:
        right = sum(
            not entry.since
            and any(one.case in planted.get(int(entry.run.commit), ()) for one in entry.changes)
            for entry in entries
        )
        return {"planted": len(planted), "found": right, "false": len(entries) - right}

    return score


def five_percent_steps(rng: random.Random) -> tuple[History, Score]:
    planted = plant_steps(rng, cases := suite_cases())
    return _paired_history(rng, cases, planted), _score_steps(planted)


def creep(rng: random.Random) -> tuple[History, Score]:
    """Twelve cases get 1% slower at each of 15 commits. An entry that blames one commit is false."""
    cases: list[CaseKey] = [("b", (str(number),)) for number in range(12)]
    history = _paired_history(rng, cases, dict.fromkeys(range(90, 105), dict.fromkeys(cases, 1.01)))

    def score(entries: list[changes.Entry]) -> dict[str, int]:
        found = any(entry.since and int(entry.since.commit) < 97 < int(entry.run.commit) for entry in entries)
        return {"planted": 1, "found": int(found), "false": len(entries) - found}

    return history, score


def _score_cases(moved: list[CaseKey], commit: int, since: int) -> Score:
    """Only the cases that are listed at `since` or later count."""

    def score(entries: list[changes.Entry]) -> dict[str, int]:
        listed = [(int(entry.run.commit), one.case) for entry in entries for one in entry.changes]
        found = sum(at == commit and case in moved for at, case in listed)
        return {"planted": len(moved), "found": found, "false": sum(at >= since for at, _ in listed) - found}

    return score


def newest_commit(rng: random.Random) -> tuple[History, Score]:
    """Twenty cases of the suite are 8% slower at the newest commit. It counts cases."""
    moved, newest = rng.sample(cases := suite_cases(), 20), COMMITS - 1
    history = _paired_history(rng, cases, {newest: dict.fromkeys(moved, 1.08)})
    return history, _score_cases(moved, newest, newest)


def young_history(rng: random.Random) -> tuple[History, Score]:
    """The suite's first four commits, at the third of which twenty cases are 8% slower. It counts cases."""
    moved = rng.sample(cases := suite_cases(), 20)
    return _paired_history(rng, cases, {2: dict.fromkeys(moved, 1.08)}, 4), _score_cases(moved, 2, 0)


def slow_weeks(rng: random.Random) -> tuple[History, Score]:
    """Unpaired times, on a machine whose speed changes every 25 commits. Half of the cases only wait."""
    cases: list[CaseKey] = [("b", (str(number),)) for number in range(12)]
    slowness, planted = [rng.uniform(1, 1.5) for _ in range(8)], {110: dict.fromkeys(cases[:2], 1.3)}

    def point(run: Run, case: CaseKey, truth: float) -> Point:
        reference = slowness[int(run.commit) // 25]
        value = truth * rng.lognormvariate(0, 0.03) * (reference if int(case[1][0]) % 2 else 1)
        return Point(run, value, value, value, reference)

    return _history(cases, planted, point), _score_steps(planted)


SCENARIOS = (five_percent_steps, creep, newest_commit, young_history, slow_weeks)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.calibrate.changes", description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    for scenario in SCENARIOS:
        counts = Counter[str]()
        for made_up, scored in (scenario(random.Random(seed)) for seed in range(seeds)):
            speeds = {name for name, _ in made_up.points}
            counts.update(scored(changes.find(made_up, speeds, detect_steps, {}).entries))
        print(f"| {scenario.__name__} | {counts['found']} of {counts['planted']}; {counts['false']} false |")
