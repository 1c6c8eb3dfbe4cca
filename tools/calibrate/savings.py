"""What each way of saving time saves, in a check of identical code. The function gives rows of a table."""

import itertools
import math
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

from rlperf.check.gate import stopping_rule
from rlperf.check.verdicts import Limits
from rlperf.paired import uniformity
from rlperf.paired.runner import CaseState
from rlperf.paired.trials import Trial, gather
from tools.calibrate.project import Repository
from tools.calibrate.verdicts import Rows

_SUITE_CASES = 20  # in the suite that the check is taken to have
_NOISY = [r"^vector\.Async\..*, 2\)", r"^transport\.Latency\..*'zeromq', 'bare', 1000\)"]
_SLOW_SET_UP = [r"^codec\.Trajectory\..*\((10|100), 10000\)"]
_LONG_EPISODES = [r"^vector\.Mlx\..*'(Pendulum|MountainCar)-v.', 65536, 'cpu', 'portable"]

# The cases on which each can act, and a patch that turns it off.
_SAVERS: dict[str, tuple[list[str], Callable[[], AbstractContextManager[Any]]]] = {
    "longer pairs": (_NOISY, lambda: mock.patch.object(Trial, "next_pair_seconds", 0)),
    "setting both sides up at once": (
        _SLOW_SET_UP,
        lambda: mock.patch.object(CaseState, "sets_up_at_once", False),
    ),
    "leaving out further episodes": (
        _LONG_EPISODES,
        lambda: mock.patch.object(uniformity, "is_uniform", return_value=False),
    ),
}


def _summary(runs: list[list[Trial]]) -> str:
    for trial in itertools.chain(*runs):
        if error := trial.base_error or trial.head_error or trial.unpairable:
            raise RuntimeError(f"{trial.case.name} could not be measured: {error}")
    seconds = statistics.fmean(sum(trial.seconds for trial in run) for run in runs)
    verdicts = [trial.rule.estimate(trial.pairs).verdict(0.05) for run in runs for trial in run]
    return f"{seconds:.0f} s, {verdicts.count('same')} of {len(verdicts)} `same`"


def time_savers(repo: Repository, runs: int) -> Rows:
    rule = stopping_rule(Limits(0.05), _SUITE_CASES)
    for words, (patterns, turned_off) in _SAVERS.items():
        on: list[list[Trial]] = []
        off: list[list[Trial]] = []
        with repo.built(patterns, repo.first, repo.first) as ((base, head), cases):
            for _ in range(math.ceil(runs / 4)):
                on.append([Trial(case, rule) for case in cases])
                off.append([Trial(case, rule) for case in cases])
                gather(base, head, on[-1])
                with turned_off():
                    gather(base, head, off[-1])
        yield words, f"with it {_summary(on)}; without it {_summary(off)}"
