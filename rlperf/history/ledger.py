"""What a machine's stored results say about their lineages and series.

Years of history are thousands of files. So each is first read as an outline, without its measurements, and
only the few whose results may serve as a baseline are read whole.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf.history import baselines, lineages, outlines, results
from rlperf.history.lineages import Environment
from rlperf.history.outlines import SeriesColumns
from rlperf.history.records import Paired, Params, Result
from rlperf.history.results import Build, ResultFile
from rlperf.model.cases import Case

_KEPT_RESULTS = 12  # of each series: those of the newest commits, which may replace a lost baseline


class Key(NamedTuple):
    lineage: str
    benchmark: str
    version: str
    params: Params

    @classmethod
    def of(cls, lineage: str, case: Case) -> "Key":
        return cls(lineage, *case.key)


class _Entry(NamedTuple):
    """Where a paired result is."""

    position: int  # of its commit
    at: int
    source: Path | Paired  # its file; or the result itself, if this run measured it


class _Row(NamedTuple):
    """One benchmark in one file."""

    position: int
    path: Path
    times: Sequence[int]  # at which each case was measured


@functools.cache
def _indices(axes: tuple[tuple[str, ...], ...]) -> dict[Params, int]:
    return {params: index for index, params in enumerate(itertools.product(*axes))}


class Ledger:
    def __init__(self, machine_dir: Path, commit_order: Sequence[str] = ()) -> None:
        """`commit_order` is oldest first."""
        self.builds: dict[str, Build] = {}  # those that the candidates name
        # By lineage, benchmark and version. Most files agree on each case's series, so the groups are few.
        self._rows: dict[tuple[str, str, str], dict[SeriesColumns, list[_Row]]] = defaultdict(dict)
        self._added: dict[Key, list[tuple[int, Paired]]] = defaultdict(list)
        self._positions = {commit: position for position, commit in enumerate(commit_order)}
        self._environments: dict[tuple[str, str], Environment] = {}  # by name and lineage
        self._read = functools.lru_cache(4 * _KEPT_RESULTS)(self._read_file)
        for path, outline in outlines.read_all(machine_dir).items():
            environment = Environment.of(outline.header, outline.lineage)
            environment = self._environments.setdefault((environment.name, outline.lineage), environment)
            environment.times.append(outline.last_run)
            position = self._positions.get(outline.header.commit_hash, -1)
            for name, version, columns, times in outline.rows:
                groups = self._rows[outline.lineage, name, version]
                groups.setdefault(columns, []).append(_Row(position, path, times))

    def _read_file(self, path: Path) -> ResultFile | None:
        file = next(results.readable([path]), None)
        self.builds |= file.builds if file else {}
        return file

    def add(self, key: Key, commit: str, result: Result) -> None:
        if isinstance(result, Paired):
            self._added[key].append((self._positions.get(commit, -1), result))

    def _groups(self, key: Key) -> Iterator[tuple[SeriesColumns, int, list[_Row]]]:
        """Those in which the case is paired, with its index there."""
        for columns, rows in self._rows.get(key[:3], {}).items():
            index = _indices(columns.axes).get(key.params)
            if index is not None and columns.series[index]:
                yield columns, index, rows

    def series(self, key: Key) -> set[str]:
        stored = {columns.series[index] for columns, index, _ in self._groups(key)}
        return stored | {result.series for _, result in self._added.get(key, ())}

    def quarantined_series(self, key: Key) -> set[str]:
        return {
            columns.series[index] for columns, index, _ in self._groups(key) if columns.quarantined[index]
        }

    def current_series(self, key: Key) -> str | None:
        ended = self.quarantined_series(key).union(
            *(columns.follows[index] for columns, index, _ in self._groups(key)),
            *(baselines.ended_series(result) for _, result in self._added.get(key, ())),
        )
        return baselines.current_series(self.series(key), ended)

    def has_several_series(self) -> bool:
        """Whether any case has."""
        keys = {
            Key(*benchmark, params)
            for benchmark, groups in self._rows.items()
            for columns in groups
            for params in _indices(columns.axes)
        }
        return any(len(self.series(key)) > 1 for key in keys)

    def _entries(self, key: Key, series: str | None) -> list[_Entry]:
        entries = [
            _Entry(row.position, row.times[index], row.path)
            for columns, index, rows in self._groups(key)
            if columns.series[index] == series
            for row in rows
        ]
        added = self._added.get(key, ())
        return entries + [_Entry(position, one.at, one) for position, one in added if one.series == series]

    def nearest(self, key: Key, *lines: Sequence[str]) -> list[Paired | None]:
        """For each line of commits, the result of the first that was measured in the current series."""
        entries = sorted(self._entries(key, self.current_series(key)), key=lambda entry: entry.at)
        sources = {entry.position: entry.source for entry in entries}
        firsts = (
            next(filter(None, (sources.get(self._positions.get(c, -2)) for c in line)), None)
            for line in lines
        )
        found = (source and self._result(key, source) for source in firsts)
        return [one if isinstance(one, Paired) else None for one in found]

    def candidates(self, key: Key) -> list[baselines.Baseline]:
        series = self.current_series(key)
        found = (self._result(key, entry.source) for entry in _newest(self._entries(key, series)))
        return baselines.candidates(
            [one for one in found if isinstance(one, Paired) and one.series == series]
        )

    def _result(self, key: Key, source: Path | Paired) -> Result | None:
        if isinstance(source, Paired):
            return source
        file = self._read(source)
        return file.result(*key[1:]) if file else None

    def lineages(self, listed: Sequence[Environment]) -> dict[str, str]:
        """By name, for the environments that a config lists together, which therefore never share one."""
        lineages.assign([*self._environments.values(), *listed], lambda a, b: a in listed and b in listed)
        return {environment.name: str(environment.lineage) for environment in listed}


def _newest(entries: list[_Entry]) -> list[_Entry]:
    """Those of the newest commits, in order, and the one that was measured last."""
    ordered = sorted(entries, key=lambda entry: entry[:2])
    last = max(ordered, key=lambda entry: entry.at, default=None)
    return [entry for entry in ordered[:-_KEPT_RESULTS] if entry is last] + ordered[-_KEPT_RESULTS:]
