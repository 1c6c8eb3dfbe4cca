"""The levels of a first run, and what other ways of estimating them give. Each function gives rows."""

import itertools
import math
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

from rlperf.builds.project import open_project
from rlperf.check.selection import Filter, find_cases
from rlperf.history import results
from rlperf.history.records import is_measured
from rlperf.paired import levels
from rlperf.paired.cases import Case
from rlperf.paired.runner import Sample
from rlperf.paired.unpaired import measure_alone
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
    within = sum(error <= 0.05 for error in errors) / len(errors)
    return f"median error {median(errors):.1%}; {within:.0%} of {len(errors)} within 5%"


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


def _with_turns(visits: Sequence[Sample], **changes: float) -> list[Sample]:
    return [visit._replace(turns=[turn._replace(**changes) for turn in visit.turns]) for visit in visits]


def _median_turn(visit: Sample) -> float:
    return median(turn.batch.seconds / turn.batch.units for turn in visit.turns)


_METHODS: dict[str, Callable[[Sequence[Sample], float | None], float]] = {
    "as it is": lambda visits, usual: levels.estimate(visits, usual).seconds,
    "without the fixed workload": lambda visits, _: levels.estimate(visits, None).seconds,
    "with the visits that waited for a core": lambda visits, usual: (
        levels.estimate(_with_turns(visits, cpu=0), usual).seconds
    ),
    "the median of the visits' means": lambda visits, _: median(visit.value for visit in visits),
    "the best of the visits' medians": lambda visits, _: min(map(_median_turn, visits)),
}


def level_methods(repo: Repository, runs: int) -> Rows:
    """Each method gets the same visits: the first eight, the last eight, and all."""
    with open_project(str(repo.folder / "asv.conf.json")) as project:
        side = project.build("head", repo.first, "head")
        cases = [
            c
            for c in find_cases(side, side, project.todays_files, Filter((_KNOWN,)), [])
            if isinstance(c, Case)
        ]
        with passing_neighbours():
            found = list(measure_alone(side, cases, lambda one: len(one.samples) == levels.MAX_VISITS))
    usual = levels.usual_reference(visit for one in found for visit in one.samples)
    for words, method in _METHODS.items():
        for parts in (slice(8), slice(8, None)), (slice(None),):
            times = [{one.case.name: method(one.samples[part], usual) for one in found} for part in parts]
            yield f"{words}, {levels.MAX_VISITS // len(parts)} visits", _summary(times)
