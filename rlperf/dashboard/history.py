"""The histories that the dashboard shows."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlperf.builds.publishing import detect_steps, stored_suite
from rlperf.dashboard.commits import Log
from rlperf.dashboard.suite import Suite, describe
from rlperf.history import changes, results, series
from rlperf.history.records import Failed
from rlperf.model.cases import has_given_up


@dataclass
class Shown:
    history: series.History
    branch: str
    positions: dict[str, int]
    suite: Suite

    @functools.cached_property
    def findings(self) -> changes.Findings:
        speeds = {name for name, benchmark in self.suite.items() if benchmark.is_speed}
        thresholds = {name: benchmark.threshold for name, benchmark in self.suite.items()}
        return changes.find(self.history, speeds, detect_steps, thresholds)

    @functools.cached_property
    def commits(self) -> dict[str, int]:
        """The measured ones, numbered from the oldest."""
        return {commit: n for n, commit in enumerate(dict.fromkeys(run.commit for run in self.history.runs))}


@dataclass
class Loaded:
    suite: Suite
    log: Log
    histories: list[Shown]  # the one with the newest commit first
    unread: list[str]  # files
    off_branch: int  # measured commits that no branch has


def _as_shown(run: series.Run, suite: Suite, cases: set[series.CaseKey]) -> series.Run:
    """With today's cases only. One that gave up has only a bound for a value, and counts as failed too."""
    for found in run.points, run.missing:
        for case in found.keys() - cases:
            del found[case]
    for case, point in run.points.items():
        benchmark = suite[case[0]]
        if has_given_up(point.value, benchmark.gives_up_at, benchmark.higher_is_better):
            run.missing.setdefault(case, Failed("it gave up before it reached its goal"))
    return run


def load(conf: Any, range_spec: Any = None) -> Loaded:
    """`conf` has asv's settings."""
    benchmarks, log, results_dir = stored_suite(conf), Log(conf, range_spec), Path(conf.results_dir)
    suite = describe(benchmarks, Path(conf.benchmark_dir))
    cases = {case for benchmark in suite.values() for case, _ in benchmark.cases()}
    runs, unread = [], []
    for path in results.paths(results_dir):
        try:
            file = results.read(path)
        except ValueError:
            file = None
        if file and file.header.params.get("machine") == path.parent.name:
            runs.append(_as_shown(series.summarise(file, benchmarks, conf.project), suite, cases))
        else:
            unread.append(path.relative_to(results_dir).as_posix())

    dates = {run.commit: run.header.date for run in runs}
    shown, seen = [], set[series.Run]()
    for branch in log.branches:
        positions = log.positions(branch, dates)
        fresh = [one for one in series.histories(runs, positions) if not seen.issuperset(one.runs)]
        fresh.sort(key=lambda one: (-positions[one.runs[-1].commit], -len(one.runs)))
        shown += [Shown(one, branch, positions, suite) for one in fresh]
        seen.update(run for one in fresh for run in one.runs)
    return Loaded(suite, log, shown, unread, len(dates.keys() - {run.commit for run in seen}))
