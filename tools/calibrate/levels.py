"""The levels of a first run, and what other ways of estimating them give. Each function gives rows."""

import itertools
import math
import re
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import geometric_mean, median

from rlperf.history import results
from rlperf.history.records import is_measured
from rlperf.paired import levels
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


def _as_if_none_waited(visits: Sequence[Sample]) -> list[Sample]:
    return [visit._replace(turns=[turn._replace(cpu=0) for turn in visit.turns]) for visit in visits]


def _median_turn(visit: Sample) -> float:
    return median(turn.batch.seconds / turn.batch.units for turn in visit.turns)


def _together(cases: Sequence[Sequence[Sample]]) -> list[float]:
    return [level.seconds for level in levels.estimate_together(cases)]


def _unpooled(cases: Sequence[Sequence[Sample]]) -> list[float]:
    reference = levels.estimate_together(cases)[0].reference
    return [levels.estimate(visits, reference).seconds for visits in cases]


_METHODS: dict[str, Callable[[Sequence[Sequence[Sample]]], list[float]]] = {
    "as it is": _together,
    "without pooling": _unpooled,
    "with the visits that waited for a core": lambda cases: _together(list(map(_as_if_none_waited, cases))),
    "without the fixed workload": lambda cases: [levels.estimate(visits, None).seconds for visits in cases],
    "the median of the visits' means": lambda cases: [median(v.value for v in visits) for visits in cases],
    "the best of the visits' medians": lambda cases: [min(map(_median_turn, visits)) for visits in cases],
}


def _slowness(recording: Mapping[str, Sequence[Sample]]) -> float:
    """The fixed workload's mean time in the visits, over its time at the machine's full speed."""
    visits = itertools.chain(*recording.values())
    times = [time for visit in visits if (time := levels.fastest_reference(visit))]
    return geometric_mean(times) / (levels.best_reference(times) or math.nan)


def level_methods(repo: Repository, runs: int) -> Rows:
    """Each method gets the same visits. Single recordings show how much the machine's speed matters."""
    recordings = []
    with repo.built([_KNOWN], repo.first) as ((side,), cases), passing_neighbours():
        for _ in range(math.ceil(runs / 4)):
            measured = measure_alone(side, cases, lambda one: len(one.samples) == levels.MAX_VISITS)
            recordings.append({one.case.name: one.samples for one in measured})
    recordings.sort(key=_slowness)
    found = {
        words: [dict(zip(one, method(list(one.values())), strict=True)) for one in recordings]
        for words, method in _METHODS.items()
    }
    for words, times in found.items():
        yield words, _summary(times)
    for one, on, off in zip(recordings, found["as it is"], found["without the fixed workload"], strict=True):
        yield (
            f"a recording in which the fixed workload took {_slowness(one):.2f} times its best",
            f"with it, {_summary([on])}. Without it, {_summary([off])}",
        )
