"""Adding results to a folder, case by case: the later measurement wins, and a second time changes nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rlperf._files import write_atomically
from rlperf.history import baselines, results
from rlperf.history.ledger import Key, Ledger
from rlperf.history.results import Cell, Params, ResultFile, Row

Warn = Callable[[str], object]
Series = tuple[str, Params, str]  # the benchmark, its parameters, and the series' id


@dataclass
class Merged:
    """Files of the source."""

    added: list[Path] = field(default_factory=list)
    refused: list[Path] = field(default_factory=list)  # it, or the stored one, is of a later release


def _measured_at(row: Row, cell: Cell) -> float:
    return cell.get("at") or row.details["started_at"] or 0


def _last_run(file: ResultFile) -> float:
    return max((row.details["started_at"] or 0 for row in file.rows.values()), default=0)


def _prefer_later(incoming: ResultFile, stored: ResultFile) -> None:
    """Take out of `incoming` what `stored` has from a later run."""
    if _last_run(incoming) <= _last_run(stored):
        incoming.header, incoming.backfill = stored.header, stored.backfill
        incoming.packages = stored.packages or incoming.packages
        incoming.system = stored.system or incoming.system
    for name in incoming.rows.keys() & stored.rows.keys():
        row, kept = incoming.rows[name], stored.rows[name]
        is_later = (row.details["started_at"] or 0) > (kept.details["started_at"] or 0)
        if row.details["version"] != kept.details["version"]:
            if not is_later:
                del incoming.rows[name]
            continue
        for params in row.cells.keys() & kept.cells.keys():
            cell, old = row.cells[params], kept.cells[params]
            is_stale = _measured_at(row, cell) <= _measured_at(kept, old)
            has_value = results.is_measured(old) or old.get("apart")
            if (is_stale and has_value) or not results.was_tried(row, cell):
                row.cells[params] = old
        row.details = row.details if is_later else kept.details


def series_apart(file: ResultFile) -> set[Series]:
    return {
        (name, params, cell["series"])
        for name, row in file.rows.items()
        for params, cell in row.cells.items()
        if cell.get("apart")
    }


def _keep_other_levels_apart(file: ResultFile, stored: Ledger, apart: set[Series]) -> int:
    """Where two clones each began a series for a case, the one already stored wins. Counts the new losers."""
    count = 0
    for name, row in file.rows.items():
        for params, cell in row.cells.items():
            key = Key(file.lineage or "", name, row.details["version"], params)
            current = stored.current_series(key) if cell.get("series") else None
            is_rival = bool(
                current
                and cell["series"] not in stored.series(key)
                and current not in (cell.get("follows") or ())
            )
            if is_rival or (name, params, cell.get("series")) in apart:
                row.cells[params] = baselines.keep_apart(cell)
            count += is_rival
    return count


def _files(machine_dir: Path) -> list[Path]:
    return sorted(path for path in machine_dir.glob("*.json") if path.name not in results.NOT_RESULTS)


def merge_machine(source: Path, target: Path, warn: Warn) -> Merged:
    """Both are one machine's folder."""
    outcome, ledger = Merged(), Ledger(target)
    apart = set().union(*map(series_apart, results.sound_files(_files(target))))
    for path in _files(source):
        destination = target / path.name
        before = destination.read_bytes() if destination.exists() else None
        if before == path.read_bytes():
            continue
        try:
            incoming = results.read(path)
            stored = results.read_or_set_aside(destination, warn)
        except ValueError as error:
            warn(str(error))
            if isinstance(error, results.NewerResultFile):
                outcome.refused.append(path)
            continue
        if stored:
            _prefer_later(incoming, stored)
        if count := _keep_other_levels_apart(incoming, ledger, apart):
            warn(f"{path.name}: {count} cases rest on another level than the stored ones, and are kept apart")
        if series_apart(incoming):
            incoming.complete = False
        if stored:
            stored.absorb(incoming)
            stored.write(destination)
        elif series_apart(incoming):
            incoming.write(destination)
        else:  # byte for byte, or a pull would rewrite the results that are committed on main
            write_atomically(destination, path.read_bytes())
        if destination.read_bytes() != before:
            outcome.added.append(path)
    if outcome.added and (source / "machine.json").exists():
        write_atomically(target / "machine.json", (source / "machine.json").read_bytes())
    return outcome


def merge(source: Path, target: Path, warn: Warn) -> None:
    """Both are folders of results, with a folder for each machine."""
    for machine_dir in sorted({path.parent for path in results.paths(source)}):
        merge_machine(machine_dir, target / machine_dir.name, warn)
