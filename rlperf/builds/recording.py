"""Writing the results of `asv run` straight to their file, and handing them to asv to show."""

import base64
import dataclasses
import itertools
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asv.runner import BenchmarkResult
from asv_runner.statistics import compute_stats

from rlperf._machine import system_version
from rlperf.builds import stored_files
from rlperf.builds.invocation import Invocation
from rlperf.history.neighbours import Neighbour
from rlperf.history.records import (
    Failed,
    Params,
    Result,
    Statistics,
    Unpaired,
    is_measured,
    now,
    updated,
    was_tried,
)
from rlperf.history.results import BenchmarkResults, Header, ResultFile
from rlperf.model.cases import Case
from rlperf.model.direction import higher_is_better
from rlperf.model.inputs import Inputs


class Recording:
    """One commit's results in one environment. `shown` is asv's own object for them."""

    def __init__(self, run: Invocation, env: Any, shown: Any) -> None:
        self._run, self._env, self._shown = run, env, shown
        self.fresh: dict[str, dict[Params, Result]] = {}
        has_commit = env.can_install_project() or run.flag("set_commit_hash")
        is_kept = has_commit and not run.flag("dry_run") and not run.flag("skip_save")
        self._path = Path(run.conf.results_dir, shown._filename) if is_kept else None
        header = Header(
            shown.commit_hash,
            env.name,
            shown.date,
            dict(shown.params),
            env.python,
            env.requirements,
            env.env_vars,
        )
        self._file = (self._path and stored_files.read_or_set_aside(self._path)) or ResultFile(header)
        durations = {key: value for key, value in shown.duration.items() if key.startswith("<")}
        self._file.header = dataclasses.replace(header, durations=self._file.header.durations | durations)

    def earlier(self, case: Case) -> Result | None:
        """The stored result that --append-samples adds to."""
        return self._file.result(*case.key) if self._run.flag("append_samples") else None

    def was_measured(self, case: Case) -> bool:
        """At this very commit."""
        stored = self._file.result(*case.key)
        return is_measured(stored) and not stored.copied_from

    def add_copy(self, benchmark: dict[str, Any], case: Case, source: Neighbour) -> None:
        copy = source.copy()
        self._entry(benchmark, case.params, copy).cases[case.params] = copy
        self.fresh.setdefault(case.benchmark, {})[case.params] = copy
        self._file.inputs.add(*filter(None, [source.inputs]))
        self._file.builds |= source.file.builds

    def add_inputs(self, case: Case, inputs: Inputs) -> None:
        stored = self._file.benchmarks[case.benchmark].cases
        if is_measured(result := stored.get(case.params)):
            stored[case.params] = result._replace(inputs=inputs.digest)
            self._file.inputs.add(inputs)

    def _entry(self, benchmark: dict[str, Any], params: Params, result: Result) -> BenchmarkResults:
        """Where the result goes. The numbers of another version stay until this version has one."""
        name, kept = benchmark["name"], self._file.benchmarks.get(benchmark["name"])
        entry = BenchmarkResults(benchmark["version"], now(), cases={params: result})
        entry.unit, entry.higher_is_better = benchmark["unit"], higher_is_better(benchmark)
        if kept and kept.is_same_benchmark(entry):
            if name in self.fresh:
                return kept
            entry.cases, entry.profile = kept.cases, kept.profile
        elif kept and kept.has_values and not is_measured(result):
            return kept
        else:
            entry.cases = dict(self.fresh.get(name, {}))
        self._file.benchmarks[name] = entry
        return entry

    def add(self, benchmark: dict[str, Any], params: Params, result: Result, seconds: float | None) -> None:
        name = benchmark["name"]
        stored = self._entry(benchmark, params, result)
        old = stored.cases.get(params)
        if isinstance(result, Unpaired):
            appends = self._run.flag("append_samples") and isinstance(old, Unpaired) and not result.seeds
            result = _with_statistics(result, old.samples if appends else None)  # type: ignore[union-attr]
        keeps_samples = self._run.flag("record_samples") or self._run.flag("append_samples")
        if is_measured(result) and not (keeps_samples or getattr(result, "seeds", None)):
            result = result._replace(samples=None)
        if old or stored.version == benchmark["version"]:
            stored.cases[params] = updated(old, result)
        if seconds is not None:
            stored.duration = round((stored.duration or 0) + seconds, 3)
        self.fresh.setdefault(name, {})[params] = result

    def add_profile(self, name: str, profile: bytes) -> None:
        self._file.benchmarks[name].profile = base64.b64encode(zlib.compress(profile)).decode()

    def show(self, benchmark: dict[str, Any]) -> Any:
        """Give asv this run's results of a benchmark, for its table and its exit status."""
        name = benchmark["name"]
        found = [self.fresh[name].get(params) for params in itertools.product(*benchmark["params"])]
        values = [r.value if is_measured(r) else None if isinstance(r, Failed) else math.nan for r in found]
        nothing = [None] * len(found)
        handed = BenchmarkResult(values, nothing, nothing, int(None in values), "", None)
        self._shown.add_result(benchmark, handed, duration=self._file.benchmarks[name].duration)
        self._shown._stats[name] = [
            r.statistics._asdict() if is_measured(r) and r.statistics.q_25 is not None else None
            for r in found
        ]
        return self._shown

    def save(self, packages: dict[str, str] | None = None) -> None:
        run, env, file = self._run, self._env, self._file
        if not self._path or not self.fresh:
            return
        file.system = system_version()
        if env.can_install_project():
            file.lineage, file.builds = run.lineages[env.name], file.builds | run.ledger.builds
            file.backfill, file.packages = run.is_backfill(file.header.commit_hash), packages or file.packages
        file.complete = file.complete or all(
            was_tried(file.result(benchmark["name"], benchmark["version"], params))
            for benchmark in run.benchmarks
            for params in itertools.product(*benchmark["params"])
        )
        file.write(self._path)


def _with_statistics(result: Unpaired, earlier: Sequence[float] | None) -> Unpaired:
    """The value and the interval that asv makes of samples."""
    if not result.samples:
        return result._replace(statistics=Statistics(), samples=None)
    samples = [*(earlier or ()), *result.samples]
    value, statistics = compute_stats(samples, result.statistics.number)
    return result._replace(value=value, statistics=Statistics(**statistics), samples=samples)
