"""Keeps `asv compare` and asv's own pages to one level and one lineage, and to each value's direction."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.results import get_result_hash_from_prefix
from asv.util import UserError

from rlperf._text import one_line
from rlperf.builds import invocation
from rlperf.history import lineages, output_changes, results
from rlperf.history.ledger import Key, Ledger
from rlperf.history.precision import Settings
from rlperf.history.records import Failed, Paired, Params, Result, is_measured, was_tried
from rlperf.history.results import ResultFile
from rlperf.model.cases import case_name
from rlperf.model.direction import higher_is_better
from rlperf.stats.estimates import Interval

_MOST_NAMED = 10  # cases in a note


class _Stored(NamedTuple):
    result: Result | None
    version: str
    file: ResultFile
    unit: str | None = None


class _Directed:
    """A number that tells `is_better` how to judge it, since asv passes that only the two numbers."""

    higher_is_better = is_before = False
    interval: Interval | None = None  # of a paired time


class _DirectedInt(int, _Directed):
    pass


class _DirectedFloat(float, _Directed):
    pass


def is_better(
    original: Any, a: Any, b: Any, a_ss: Any, b_ss: Any, factor: float, use_stats: bool = True
) -> bool:
    """Whether `a` is better than `b`. asv's own test takes the smaller as better, and both as positive."""
    if getattr(a, "higher_is_better", False):
        a, b, a_ss, b_ss = b, a, b_ss, a_ss
    if a_ss and b_ss and use_stats and getattr(a, "interval", None) and getattr(b, "interval", None):
        # asv wants the intervals apart. But two runs' errors are independent, so they add as squares.
        margin = math.hypot(math.log(a.interval[1] / a), math.log(b / b.interval[0]))
        return math.log(b / a) > margin and original(a, b, a_ss, b_ss, factor, use_stats=False)
    if a > 0 or b > 0:
        return original(a, b, a_ss, b_ss, factor, use_stats)
    before = a if getattr(a, "is_before", False) else b
    intervals_differ = original(0, 1, a_ss, b_ss, factor, use_stats)
    return intervals_differ and b - a > (factor - 1) * abs(before)


def _by_lineage(before: list[ResultFile], after: list[ResultFile]) -> list[tuple[list[ResultFile], ...]]:
    """The two commits' files, in groups that may be compared."""
    positions = {
        file.header.commit_hash: side for side, files in enumerate((before, after)) for file in files
    }
    by_name = lineages.of_stored(((f.header, f.lineage, f.run_times[0]) for f in before + after), positions)
    groups: dict[str, tuple[list[ResultFile], ...]] = defaultdict(lambda: ([], []))
    for side, files in enumerate((before, after)):
        for file in files:
            groups[by_name[file.header.env_name]][side].append(file)
    return list(groups.values())


def _cases(
    files: list[ResultFile], others: list[ResultFile], since: int
) -> dict[tuple[str, Params], _Stored]:
    """Each commit under its own pins, if both were so measured; otherwise under pins that they share.

    Values from before `since` are left out.
    """
    both_own = all(any(not file.backfill for file in side) for side in (files, others))
    shared = {file.header.env_name for file in others}

    def preference(file: ResultFile) -> tuple[bool, bool, str]:
        return both_own and not file.backfill, file.header.env_name in shared, file.header.env_name

    found: dict[tuple[str, Params], _Stored] = {}
    for file in sorted(files, key=preference):
        for name, version, params, result in file.all_results():
            if is_measured(result) and (result.at or 0) < since:
                continue
            if (name, params) not in found or was_tried(result):
                found[name, params] = _Stored(result, version, file, file.benchmarks[name].unit)
    return found


def _as_row(name: str, params: Params, stored: _Stored, higher: bool, is_before: bool) -> tuple[Any, ...]:
    """As asv's table takes a case."""
    result, statistics, samples = stored.result, None, None
    value: Any = None if isinstance(result, Failed) else math.nan
    if is_measured(result):
        value = (_DirectedInt if isinstance(result.value, int) else _DirectedFloat)(result.value)
        value.higher_is_better, value.is_before = higher, is_before
        low, high = result.statistics.ci_99_a, result.statistics.ci_99_b
        if isinstance(result, Paired) and low and high:
            value.interval = low, high
        statistics = {key: part for key, part in result.statistics._asdict().items() if part is not None}
        # Given samples, asv would ignore the interval, and use a rank test that a few pairs cannot pass.
        samples = None if isinstance(result, Paired) else result.samples
    return name, [[part] for part in params], [value], [statistics or None], [samples], stored.version


def _package_changes(old: ResultFile, new: ResultFile, project: str) -> set[str]:
    if not old.packages or not new.packages:
        return set()
    versions = {
        name: [file.packages.get(name, "none") for file in (old, new)] for name in old.packages | new.packages
    }
    return {f"{name} {a} to {b}" for name, (a, b) in versions.items() if a != b and name != project}


_BACKFILL = "Built with today's pins, not their own: {items}."
_PACKAGES = "Packages changed too: {items}."
_UNPAIRED = (
    "Unpaired on one side or both, so noise can earn a + or -: {count} of the timed cases. "
    "`rlperf check` compares the two commits in pairs."
)
_LEVELS = (
    "Not compared (x), since they rest on different levels: {count} of the cases. "
    "Measure both commits again to bring them into one series."
)
_ENVIRONMENTS = (
    "Not compared (n/a), since the two commits were measured in unrelated environments: {items}. "
    "Measure both commits again to compare them."
)
_UNITS = "Not compared (x), since the unit changed: {items}."
_FAILED = "The latest run failed, so the number is from an earlier one: {items}."
_TOO_WIDE = "Too wide to use, so a change can hide in them: {items}."
_REMARKS = "Remarks: {items}."
_OUTPUTS = "The output changed, so the two commits may not do the same work: {items}."
_UNAFFECTED = "Unaffected, so both columns show one measurement: {count} of the cases."
_HIGHER = "Higher is better, so + marks a fall: {items}."


def print_table(original: Any, command: Any, conf: Any, hash_1: str, hash_2: str, **options: Any) -> Any:
    machine, env_names, names, since = options.get("machine", ""), options.get("env_names"), None, 0
    if options.get("resultset_1") is not None:  # `asv continuous`, which says what it has just run
        ran = [*options["resultset_1"], *options["resultset_2"]]
        if not ran:
            return original(command, conf, hash_1, hash_2, **options)
        names, machine, env_names = {row[0] for row in ran}, ran[0][6], {row[7] for row in ran}
        since = invocation.current.started if invocation.current else 0
    sides = []
    for commit in hash_1, hash_2:
        prefix = get_result_hash_from_prefix(conf.results_dir, machine, commit)
        found = results.readable(
            sorted(Path(conf.results_dir, machine).glob(f"{prefix}-*.json")), log.warning
        )
        sides.append([file for file in found if env_names is None or file.header.env_name in env_names])
        if not sides[-1] and not since:
            raise UserError(
                f"Did not find results for commit {commit}. To measure it: asv run '{commit[:8]}^!'"
            )
    suite = Benchmarks.load(conf)
    rows: tuple[list[Any], list[Any]] = [], []
    notes: dict[str, set[str]] = defaultdict(set)  # what each one is about
    groups = _by_lineage(*sides)
    for old_files, new_files in groups:
        label = (new_files or old_files)[-1].header.env_name
        notes[_ENVIRONMENTS].update(() if any(map(all, groups)) else [label])
        old, new = _cases(old_files, new_files, since), _cases(new_files, old_files, since)
        for name, params in old | new:
            if names is not None and name not in names:
                continue
            pair = [side.get((name, params)) for side in (old, new)]
            stored = next(filter(None, pair)).file.benchmarks[name]
            higher = higher_is_better(suite[name]) if name in suite else bool(stored.higher_is_better)
            notes[_HIGHER].update([name] if higher else ())
            case = case_name(name, params)
            if not _take_notes(notes, case, pair, suite.get(name, {}), conf.project):
                pair[0] = _Stored(None, "another level", old_files[0])
            for side, one in enumerate(pair):
                if one:
                    rows[side].append((*_as_row(name, params, one, higher, side == 0), machine, label))
    status = original(
        command, conf, hash_1, hash_2, **options | {"resultset_1": rows[0], "resultset_2": rows[1]}
    )
    for note, items in notes.items():
        if items:
            more = (
                [f"and {len(items) - _MOST_NAMED} more"]
                if len(items) > _MOST_NAMED and note not in (_PACKAGES, _TOO_WIDE)
                else []
            )
            listing = ", ".join(sorted(items)[: _MOST_NAMED if more else None] + more)
            print(f"\n{one_line(note.format(items=listing, count=len(items)))}")
    return status


def _take_notes(
    notes: dict[str, set[str]], case: str, pair: list[_Stored | None], benchmark: dict[str, Any], project: str
) -> bool:
    """Returns False if the case's two values cannot be compared."""
    settings = Settings.of_run().with_attributes(benchmark, lambda _: None)
    for one in filter(None, pair):
        if complaint := settings.complaint(one.result, benchmark):
            notes[_TOO_WIDE].add(f"{case} at {one.file.header.commit_hash[:8]} ({complaint})")
        if is_measured(one.result) and (failure := one.result.failure):
            notes[_FAILED].add(f"{case} at {one.file.header.commit_hash[:8]} ({failure.cause})")
        if is_measured(one.result) and one.result.remark:
            notes[_REMARKS].add(f"{case} ({one.result.remark})")
    a, b = pair
    if not (a and b and a.version == b.version and is_measured(a.result) and is_measured(b.result)):
        return True
    if len({a.unit, b.unit} - {None}) > 1:
        notes[_UNITS].add(f"{case} ({a.unit} to {b.unit})")
        return False
    if len({one.result.copied_from or one.file.header.commit_hash for one in (a, b)}) == 1:  # type: ignore[union-attr]
        notes[_UNAFFECTED].update([case] * bool(a.result.copied_from or b.result.copied_from))
        return True
    notes[_BACKFILL] |= {one.file.header.commit_hash[:8] for one in (a, b) if one.file.backfill}
    if isinstance(a.result, Paired) and isinstance(b.result, Paired):
        commits = a.file.header.commit_hash, b.file.header.commit_hash
        if found := output_changes.between(commits[0], a.result, commits[1], b.result):
            notes[_OUTPUTS].add(f"{case} ({found[0]})")
    notes[_PACKAGES] |= _package_changes(a.file, b.file, project)
    if not (isinstance(a.result, Paired) and isinstance(b.result, Paired)):
        notes[_UNPAIRED].update([case] if benchmark.get("type") == "time" else ())
    elif a.result.series != b.result.series:
        notes[_LEVELS].add(case)
        return False
    return True


@functools.cache
def _contested(machine_dir: Path) -> Ledger | None:
    """The machine's ledger, if some case has several series."""
    ledger = Ledger(machine_dir)
    return ledger if ledger.has_several_series() else None


def on_one_level(original: Any, conf: Any, *arguments: Any) -> Iterator[Any]:
    """asv's graphs and its regression page get only each case's current series."""
    for stored in original(conf, *arguments):
        if ledger := _contested(Path(conf.results_dir, stored._filename).parent):
            file = results.read(Path(conf.results_dir, stored._filename))
            for name, version, params, result in file.all_results():
                current = ledger.current_series(Key(file.lineage or "", name, version, params))
                if isinstance(result, Paired) and result.series != current:
                    grid = list(itertools.product(*stored.get_result_params(name)))
                    stored._results[name][grid.index(params)] = math.nan
        yield stored
