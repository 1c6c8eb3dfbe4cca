"""Adding results to a folder, case by case: the later measurement wins, and a second time changes nothing."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from rlperf._files import write_atomically
from rlperf.history import results
from rlperf.history.ledger import Key, Ledger
from rlperf.history.records import Measured, Paired, Params, Result, is_measured, updated
from rlperf.history.results import BenchmarkResults, ResultFile

Warn = Callable[[str], object]


@dataclass
class Merged:
    """Files of the source."""

    added: list[Path] = field(default_factory=list)
    refused: list[Path] = field(default_factory=list)  # it, or the stored one, is of a later release


def _runs(benchmark: BenchmarkResults, params: Params) -> Iterator[tuple[int, Result]]:
    """What each run of a case gave, with its time. Older files have a time only for the whole benchmark."""
    result = benchmark.cases.get(params)
    runs = [result._replace(failure=None), result.failure] if is_measured(result) else [result]
    return ((getattr(run, "at", None) or benchmark.started_at or 0, run) for run in runs if run)


def _merged_benchmark(incoming: BenchmarkResults, stored: BenchmarkResults) -> BenchmarkResults:
    later = max(stored, incoming, key=lambda benchmark: benchmark.started_at or 0)
    if not stored.is_same_benchmark(incoming):
        return max(later, stored, incoming, key=lambda benchmark: benchmark.has_values)
    cases = {}
    for params in stored.cases | incoming.cases:
        # A run that both hold is taken as it is stored.
        both = *_runs(incoming, params), *_runs(stored, params)
        runs = {(at, isinstance(run, Measured)): run for at, run in both}
        cases[params] = functools.reduce(updated, [runs[key] for key in sorted(runs)])
    return dataclasses.replace(later, cases=cases)


def _merged_file(incoming: ResultFile, stored: ResultFile) -> ResultFile:
    earlier, later = sorted((incoming, stored), key=lambda file: file.run_times[-1])
    benchmarks = dict(stored.benchmarks)
    later.inputs.update(earlier.inputs)
    for name, benchmark in incoming.benchmarks.items():
        benchmarks[name] = _merged_benchmark(benchmark, benchmarks[name]) if name in benchmarks else benchmark
    return dataclasses.replace(
        later,
        benchmarks=benchmarks,
        packages=later.packages or earlier.packages,
        builds=stored.builds | incoming.builds,
        lineage=later.lineage or earlier.lineage,
        system=later.system or earlier.system,
        complete=stored.complete or incoming.complete,
    )


def has_quarantined(file: ResultFile) -> bool:
    return any(isinstance(result, Paired) and result.quarantined for *_, result in file.all_results())


def _quarantine(file: ResultFile, stored: Ledger) -> int:
    """Where two clones each began a series for a case, the one already stored wins. Counts the new losers."""
    count = 0
    for name, version, params, result in file.all_results():
        if isinstance(result, Paired):
            key = Key(file.lineage or "", name, version, params)
            current = stored.current_series(key)
            is_stored = result.series in stored.series(key)
            is_rival = not is_stored and current not in (None, *(result.follows or ()))
            if is_rival or result.series in stored.quarantined_series(key):
                file.benchmarks[name].cases[params] = result._replace(quarantined=True)
            count += is_rival
    return count


def merge_machine(source: Path, target: Path, warn: Warn) -> Merged:
    """Both are one machine's folder."""
    outcome, ledger = Merged(), None
    for path in results.machine_paths(source):
        destination = target / path.name
        before = destination.read_bytes() if destination.exists() else None
        if before == path.read_bytes():
            continue
        ledger = ledger or Ledger(target)
        try:
            incoming = results.read(path)
            stored = results.read_or_set_aside(destination, warn)
        except ValueError as error:
            warn(str(error))
            if isinstance(error, results.NewerResultFile):
                outcome.refused.append(path)
            continue
        if count := _quarantine(incoming, ledger):
            warn(
                f"{path.name}: {count} cases rest on another level than the stored ones, and are quarantined"
            )
        if has_quarantined(incoming):
            incoming.complete = False
        if stored or has_quarantined(incoming) or results.has_secrets(path):
            (_merged_file(incoming, stored) if stored else incoming).write(destination)
        else:  # byte for byte, or a pull would rewrite the results that are committed on main
            write_atomically(destination, path.read_bytes())
        if destination.read_bytes() != before:
            outcome.added.append(path)
    if outcome.added and (source / "machine.json").exists():
        try:
            results.read_listing(source / "machine.json")
            write_atomically(target / "machine.json", (source / "machine.json").read_bytes())
        except ValueError as error:
            warn(str(error))
    return outcome


def merge(source: Path, target: Path, warn: Warn) -> None:
    """Both are folders of results, with a folder for each machine."""
    for machine_dir in sorted({path.parent for path in results.paths(source)}):
        merge_machine(machine_dir, target / machine_dir.name, warn)
