"""Result files, regrouped into one history for each machine and lineage of environments."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlperf._conditions import Conditions
from rlperf.history import baselines, lineages, results
from rlperf.history.rates import RunLevel
from rlperf.history.records import (
    Failed,
    Measured,
    OutputChange,
    Paired,
    Params,
    Skipped,
    Unpaired,
    conditions_of,
    failure_of,
)

CaseKey = tuple[str, Params]  # a benchmark's name, and its parameters


@dataclass(eq=False)
class Run:
    """One result file."""

    header: results.Header
    versions: dict[str, str]  # of Python and the packages
    lists_all: bool  # `versions` has everything that was installed, and not only the pins
    system: str
    lineage: str | None
    backfill: bool
    started: int
    points: dict[CaseKey, "Point"] = field(default_factory=dict)
    missing: dict[CaseKey, Failed | Skipped] = field(default_factory=dict)  # the cases that gave no number
    remarks: dict[CaseKey, str] = field(default_factory=dict)
    conditions: dict[CaseKey, Conditions] = field(default_factory=dict)  # those that may have slowed a case
    ended_series: dict[CaseKey, list[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.commit: str = self.header.commit_hash
        self.environment: str = self.header.env_name


class Point(NamedTuple):
    run: Run
    value: float
    low: float
    high: float
    reference: float | None = None  # seconds for the fixed workload, timed beside an unpaired case
    series: str | None = None  # None if unpaired
    baseline: str | None = None
    level: RunLevel | None = None
    output: str | None = None
    output_changes: Sequence[OutputChange] | None = None
    is_over_seeds: bool = False  # if unpaired; its interval is then that of the seeds
    inputs: str | None = None
    copied_from: str | None = None
    first: Sequence[float] | None = None

    @property
    def measured_at(self) -> str:
        return self.copied_from or self.run.commit


@dataclass
class History:
    """One machine and lineage, along one branch."""

    runs: list[Run]  # oldest commit first; of one commit, the preferred file first
    points: dict[CaseKey, list[Point]]  # in that order; one for each commit and series
    missing: dict[CaseKey, Run]  # a case's last try, if that gave no number

    def current_series(self, case: CaseKey) -> str | None:
        ended = (series for run in self.runs for series in run.ended_series.get(case, ()))
        return baselines.current_series((point.series for point in self.points[case] if point.series), ended)


def by_series(points: Iterable[Point]) -> dict[str | None, list[Point]]:
    tracks = defaultdict(list)
    for point in points:
        tracks[point.series].append(point)
    return dict(tracks)


def measurements(points: Iterable[Point]) -> list[Point]:
    """The evidence among a case's points: each measurement once, at the first commit that shows it."""
    found, seen = [], set()
    for point in points:
        if (key := (point.measured_at, point.value)) not in seen:
            seen.add(key)
            if point.first:
                value, low, high = point.first
                found.append(
                    point._replace(value=value, low=min(max(low, value / 10), value), high=max(high, value))
                )
            found.append(point)
    return found


def changed_versions(old: Run, new: Run) -> list[tuple[str, str | None, str | None]]:
    """Each package that differs, and the system if it does, with the old and the new version."""
    both = old.versions.keys() & new.versions.keys()
    names = old.versions.keys() | new.versions.keys() if old.lists_all == new.lists_all else both
    found = [(name, old.versions.get(name), new.versions.get(name)) for name in sorted(names)]
    # The first release's files name the system without its full version, which is no update.
    majors = {run.header.params.get("os") for run in (old, new)}
    if len(majors) > 1 or not majors & {old.system, new.system}:
        found.append(("operating system", old.system, new.system))
    return [change for change in found if change[1] != change[2]]


def _normal(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package.removeprefix("pip+")).lower()


def _seconds(value: float | None) -> float | None:
    return value if value and 0 < value < math.inf else None


def _point(run: Run, result: Measured, builds: Mapping[str, results.Build]) -> Point:
    value, (low, high, *_) = result.value, result.statistics
    if isinstance(result, Paired) and result.quarantined:
        low, high = (result.level * (end or result.ratio) for end in (result.ratio_low, result.ratio_high))
    if low is None or high is None or not -math.inf < low <= high < math.inf:
        low = high = value
    # With few samples, asv's interval can reach below zero, which no time does.
    low, high = min(max(low, value / 10) if value > 0 else low, value), max(high, value)
    point = Point(
        run, value, low, high, inputs=result.inputs, copied_from=result.copied_from, first=result.first
    )
    if isinstance(result, Unpaired):
        return point._replace(reference=_seconds(result.reference), is_over_seeds=bool(result.seeds))
    level = None
    if ratio := result.alone and result.level and _seconds(result.alone / result.level):
        python = builds[result.baseline].python_version if result.baseline in builds else ""
        level = RunLevel(ratio, result.alone_error, _seconds(result.reference), result.sensitivity, python)
    return point._replace(
        series=result.series,
        baseline=result.baseline,
        level=level,
        output=result.output,
        output_changes=result.output_changes,
    )


def summarise(file: results.ResultFile, suite: Mapping[str, Mapping[str, Any]], project: str) -> Run:
    """What a history needs of a file. Rows of another version or unit than today's `suite` are left out."""
    header = file.header
    packages = {
        _normal(name): str(version or "any")
        for name, version in (*header.requirements.items(), *file.packages.items())
    }
    packages.pop(_normal(project), None)
    run = Run(
        header,
        packages | {"python": str(header.python)},
        bool(file.packages),
        file.system or str(header.params.get("os")),
        file.lineage,
        file.backfill,
        file.run_times[0],
    )
    for name, version, params, result in file.all_results():
        todays = suite.get(name, {})
        if todays.get("version") != version or file.benchmarks[name].unit not in (None, todays.get("unit")):
            continue
        case = name, params
        if missing := result if isinstance(result, Skipped) else failure_of(result):
            run.missing[case] = missing
        if isinstance(result, Measured):
            run.points[case] = _point(run, result, file.builds)
            if remark := result.remark or getattr(result, "reason", None):
                run.remarks[case] = str(remark)
            if (conditions := conditions_of(result)).is_throttled or conditions.power == "battery":
                run.conditions[case] = conditions
        if isinstance(result, Paired) and (ended := baselines.ended_series(result)):
            run.ended_series[case] = ended
    return run


def histories(runs: Iterable[Run], positions: Mapping[str, int]) -> list[History]:
    """The histories along one branch. `positions` orders its commits; runs of others are left out."""
    machines = defaultdict(list)
    on_branch = (run for run in runs if run.commit in positions)
    for run in sorted(on_branch, key=lambda run: (positions[run.commit], run.backfill, run.started)):
        machines[run.header.params["machine"]].append(run)
    chains = defaultdict(list)
    for machine, own in machines.items():
        by_name = lineages.of_stored(((run.header, run.lineage, run.started) for run in own), positions)
        for run in own:
            chains[machine, run.lineage or by_name[run.environment]].append(run)
    return [_history(chain) for chain in chains.values()]


def _history(runs: list[Run]) -> History:
    history = History(runs, {}, {})
    for index, run in enumerate(runs):
        again = index > 0 and runs[index - 1].commit == run.commit
        for case, point in run.points.items():
            points = history.points.setdefault(case, [])
            if again and any(p.run.commit == run.commit and p.series == point.series for p in points[-8:]):
                continue
            points.append(point)
            history.missing.pop(case, None)
        for case in run.missing:
            last = history.points[case][-1].run if case in history.points else None
            if last is None or last is run or last.commit != run.commit:
                history.missing[case] = run
    return history
