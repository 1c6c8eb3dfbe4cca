"""What a machine's stored results say about their lineages and series, without holding them all in memory."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf.history import baselines, lineages, results
from rlperf.history.lineages import Environment
from rlperf.history.records import Paired, Params, Result
from rlperf.history.results import Build, ResultFile

_KEPT_RESULTS = 12  # of each series: those of the newest commits, which may replace a lost baseline


class Key(NamedTuple):
    lineage: str
    benchmark: str
    version: str
    params: Params


class Ledger:
    def __init__(self, machine_dir: Path, commit_order: Sequence[str] = ()) -> None:
        """`commit_order` is oldest first."""
        self.builds: dict[str, Build] = {}
        # Each series' results, with the positions of their commits.
        self._series: dict[Key, dict[str, list[tuple[int, Paired]]]] = defaultdict(dict)
        self._ended: dict[Key, set[str]] = defaultdict(set)
        self._positions = {commit: position for position, commit in enumerate(commit_order)}
        self._environments: dict[tuple[str, str], Environment] = {}  # by name and lineage
        for file in results.readable(sorted(machine_dir.glob("*.json"))):
            self._add_file(file)

    def _add_file(self, file: ResultFile) -> None:
        if not file.lineage:
            return
        self.builds |= file.builds
        environment = Environment.of(file.header, file.lineage)
        environment = self._environments.setdefault((environment.name, file.lineage), environment)
        environment.times.append(file.run_times[-1])
        for name, version, params, result in file.all_results():
            self.add(Key(file.lineage, name, version, params), file.header.commit_hash, result)

    def add(self, key: Key, commit: str, result: Result) -> None:
        if not isinstance(result, Paired):
            return
        self._ended[key].update(baselines.ended_series(result))
        kept = self._series[key].setdefault(result.series, [])
        kept.append((self._positions.get(commit, -1), result))
        if len(kept) > 8 * _KEPT_RESULTS:
            kept[:] = _newest(kept)

    def series(self, key: Key) -> set[str]:
        return set(self._series.get(key, ()))

    def current_series(self, key: Key) -> str | None:
        return baselines.current_series(self.series(key), self._ended.get(key, ()))

    def candidates(self, key: Key) -> list[baselines.Baseline]:
        series = self.current_series(key)
        return baselines.candidates(
            [result for _, result in _newest(self._series[key][series])] if series else []
        )

    def lineages(self, listed: Sequence[Environment]) -> dict[str, str]:
        """By name, for the environments that a config lists together, which therefore never share one."""
        lineages.assign([*self._environments.values(), *listed], lambda a, b: a in listed and b in listed)
        return {environment.name: str(environment.lineage) for environment in listed}


def _newest(entries: list[tuple[int, Paired]]) -> list[tuple[int, Paired]]:
    """Those of the newest commits, in order, and the one that was measured last."""
    ordered = sorted(entries, key=lambda entry: (entry[0], entry[1].at))
    last = max(ordered, key=lambda entry: entry[1].at)
    return [entry for entry in ordered[:-_KEPT_RESULTS] if entry is last] + ordered[-_KEPT_RESULTS:]
