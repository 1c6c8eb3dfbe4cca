"""What varying the heap from pair to pair is worth, on identical code. The function gives rows of a table."""

import contextlib
import statistics
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from rlperf.paired.cases import Case
from rlperf.paired.estimates import Estimate, estimate
from rlperf.paired.runner import Runner
from rlperf.paired.sides import Side
from rlperf.paired.stopping import StoppingRule
from rlperf.paired.trials import Trial, gather
from tools.calibrate.project import Repository, planted_cases
from tools.calibrate.verdicts import Rows

_PAIRS = 12
_ERROR_RATE = 0.05
_CASES = [
    *planted_cases("copy"),
    r"^matrix\.Numpy\..*'add', 100\)",
    r"^codec\.Encode\..*'float32', 10000\)",
    r"^ppo\.Gae\..*'128x16', 'cpu', 'fused",
]


def _same_heap(seed: int) -> AbstractContextManager[Any]:
    """The padding is drawn from the pair's seed, which these cases do not otherwise use."""
    set_up = Runner.begin_set_up
    return mock.patch.object(Runner, "begin_set_up", lambda runner, _: set_up(runner, seed))


def _measure(sides: list[Side], case: Case, first_seed: int) -> Estimate:
    rule = StoppingRule(_ERROR_RATE, lambda _: len(trial.pairs) >= _PAIRS, seconds=60)
    trial: Trial = Trial(case, rule, first_seed=first_seed)
    gather(sides[0], sides[1], [trial])
    return estimate(trial.pairs, _ERROR_RATE)


def _summary(estimates: list[Estimate]) -> str:
    known = [(one.ratio, one.interval) for one in estimates if one.ratio and one.interval]
    errors = [abs(ratio - 1) for ratio, _ in known]
    width = statistics.median((high - low) / 2 for _, (low, high) in known)
    misses = sum(not low <= 1 <= high for _, (low, high) in known)
    return (
        f"median error {statistics.median(errors):.1%}, and at most {max(errors):.1%}; "
        f"median interval ±{width:.1%}; {misses} of {len(known)} miss"
    )


def heap_layouts(repo: Repository, runs: int) -> Rows:
    # As in `asv run`, the sides' paths differ in length.
    with repo.built(_CASES, repo.first, repo.first, places=("base", "head-at-a-longer-path")) as (
        sides,
        cases,
    ):
        for case in cases:
            found: dict[bool, list[Estimate]] = {True: [], False: []}
            for seed in range(0, runs * _PAIRS, _PAIRS):
                for varies, estimates in found.items():
                    with contextlib.nullcontext() if varies else _same_heap(seed):
                        estimates.append(_measure(sides, case, seed))
            yield case.name, f"varied: {_summary(found[True])}. The same: {_summary(found[False])}"
