"""The cases that the front page leads with: those in the table of envs, and the other headline cases."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from typing import NamedTuple

from rlperf.dashboard.suite import Suite, shortened
from rlperf.history.series import CaseKey

_OPERATIONS = {"step": "step", "reset": "reset", "init": "init", "frame": "render"}  # by work unit
_WITHOUT_HEADLINES = 8  # how many cases lead a suite that names none


class EnvCase(NamedTuple):
    env: str
    operation: str
    case: CaseKey
    has_rivals: bool  # it is the fastest of several


def env_cases(suite: Suite, times: Mapping[CaseKey, float], missing: Container[CaseKey]) -> list[EnvCase]:
    """For each env and operation, the fastest case that still runs. `times` has the latest results."""
    rivals = defaultdict(list)
    for benchmark in suite.values():
        for case, params in benchmark.cases() if benchmark.is_time and benchmark.unit in _OPERATIONS else ():
            operation = _OPERATIONS[benchmark.unit]
            if (env := params.get("env", benchmark.env)) and (case in times or case in missing):
                is_vector = operation == "step" and "num_envs" in params
                rivals[env, "vector step" if is_vector else operation].append(case)
    envs = list(dict.fromkeys(env for env, _ in rivals))
    without_file = shortened(envs, lambda env: re.sub(r"^[^(]*:(?=.)", "", env))
    names = dict(zip(envs, without_file, strict=True))
    return [
        EnvCase(
            names[env],
            operation,
            min(cases, key=lambda case: (case in missing, case not in times, times.get(case))),
            len(cases) > 1,
        )
        for (env, operation), cases in rivals.items()
    ]


def other_cases(suite: Suite, measured: Container[CaseKey], in_table: list[EnvCase]) -> list[CaseKey]:
    every = [(benchmark.headline, *one) for benchmark in suite.values() for one in benchmark.cases()]
    named = [
        case
        for headline, case, params in every
        if headline is not None and all(params.get(name) == str(value) for name, value in headline.items())
    ]
    if not named and not in_table:
        return [case for _, case, _ in every if case in measured][:_WITHOUT_HEADLINES]
    taken = {one.case for one in in_table}
    return [case for case in named if case in measured and case not in taken]
