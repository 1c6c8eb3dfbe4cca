"""The histories that the site shows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlperf.dashboard.commits import Log
from rlperf.history import results, series


@dataclass
class Shown:
    history: series.History
    branch: str
    positions: dict[str, int]


@dataclass
class Loaded:
    histories: list[Shown]  # the one with the newest commit first
    unread: list[str]  # files
    off_branch: int  # measured commits that no branch has


def load(results_dir: Path, benchmarks: dict[str, Any], project: str, log: Log) -> Loaded:
    runs, unread = [], []
    for path in results.paths(results_dir):
        try:
            file = results.read(path)
        except ValueError:  # asv has named it already, with the fix
            file = None
        if file and file.header.params.get("machine") == path.parent.name:
            runs.append(series.summarise(file, benchmarks, project))
        else:
            unread.append(path.relative_to(results_dir).as_posix())

    dates = {run.commit: run.header.date for run in runs}
    shown, seen = [], set[series.Run]()
    for branch in log.branches:
        positions = log.positions(branch, dates)
        fresh = [one for one in series.histories(runs, positions) if not seen.issuperset(one.runs)]
        fresh.sort(key=lambda one: (-positions[one.runs[-1].commit], -len(one.runs)))
        shown += [Shown(one, branch, positions) for one in fresh]
        seen.update(run for one in fresh for run in one.runs)
    return Loaded(shown, unread, len(dates.keys() - {run.commit for run in seen}))
