"""asv's result files, case by case, so that two of them can be merged without loss.

What asv has no column for goes under a key of its own, "rlperf", which asv ignores.
"""

import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlperf._files import MAX_DOCUMENT_BYTES, check_header, write_atomically
from rlperf._secrets import masked
from rlperf.history import columns
from rlperf.history.records import Params, Result, is_measured
from rlperf.model.inputs import InputTable

NOT_RESULTS = ("machine.json", "benchmarks.json")
_ASV_VERSION = 2
_NOTES_VERSION = 3
_MAX_CASES = 1_000_000  # of one benchmark
_FILE_NOTES = {"lineage": str, "system": str, "backfill": bool, "complete": bool}
_DETAILS = ("version", "started_at", "duration", "profile")
_ASV_COLUMNS = ["result", "params", *_DETAILS[:3], *columns.STATISTICS, "samples", "profile"]


class BadResultFile(ValueError):
    def __init__(self, path: Path | str, cause: object) -> None:
        super().__init__(
            f"{path} is damaged or is not an asv result ({cause}). "
            "Restore it with git, or delete it and measure that commit again."
        )


class NewerResultFile(ValueError):
    """It is not damaged, but comes from a later release, and must not be overwritten."""


@dataclass(frozen=True)
class Header:
    """What asv records of the commit, the machine and the environment, under asv's names."""

    commit_hash: str
    env_name: str
    date: int
    params: dict[str, Any]  # the machine's description and the pins
    python: str | None
    requirements: dict[str, Any]
    env_vars: dict[str, str] = field(default_factory=dict)
    durations: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Build:
    """A commit and the environment that it ran in: enough to make both again."""

    commit: str
    python: str  # as asv's config names it
    packages: dict[str, str]  # every installed version, but for what came from a local path
    variables: dict[str, str] = field(default_factory=dict)  # the BLAS is among them
    build_variables: dict[str, str] = field(default_factory=dict)
    requirements: dict[str, str] = field(default_factory=dict)  # the config's pins
    sources: dict[str, str] = field(default_factory=dict)  # the URLs of packages that no index gave
    tool: str = "virtualenv"
    python_version: str = ""
    # A hash of the commands that built and installed it. Commands are never run from a result file.
    commands: str = ""

    @functools.cached_property
    def id(self) -> str:
        return hashlib.sha1(json.dumps(dataclasses.asdict(self), sort_keys=True).encode()).hexdigest()[:10]


@dataclass
class BenchmarkResults:
    version: str | None
    started_at: int | None = None
    duration: float | None = None
    profile: str | None = None
    cases: dict[Params, Result] = field(default_factory=dict)
    unit: str | None = None  # None where an earlier release wrote the file; benchmarks.json has it
    higher_is_better: bool | None = None

    def is_same_benchmark(self, other: "BenchmarkResults") -> bool:
        has_one_unit = len({self.unit, other.unit} - {None}) <= 1
        has_one_grid = len({len(params) for params in (*self.cases, *other.cases)}) <= 1
        return self.version == other.version and has_one_unit and has_one_grid

    @property
    def has_values(self) -> bool:
        return any(map(is_measured, self.cases.values()))


@dataclass
class ResultFile:
    """One commit, on one machine, in one environment."""

    header: Header
    benchmarks: dict[str, BenchmarkResults] = field(default_factory=dict)
    packages: dict[str, str] = field(default_factory=dict)
    builds: dict[str, Build] = field(default_factory=dict)  # by id
    lineage: str | None = None  # shared by environments that follow one another as pins are raised
    system: str | None = None  # the operating system's full version
    backfill: bool = False  # measured with later pins than the commit's own
    complete: bool | None = None  # every case of the suite of its day was tried; None if not recorded
    inputs: InputTable = field(default_factory=InputTable)  # those that its results name

    def all_results(self) -> Iterator[tuple[str, str, Params, Result]]:
        """With each one's benchmark, version and parameters."""
        for name, benchmark in self.benchmarks.items():
            for params, result in benchmark.cases.items():
                yield name, benchmark.version or "", params, result

    @property
    def is_complete(self) -> bool:
        """Version 1 did not record it, and counted any run."""
        if self.complete is None:
            return any(is_measured(result) for *_, result in self.all_results())
        return self.complete

    @property
    def run_times(self) -> list[int]:
        """When its benchmarks were started, the earliest first."""
        return sorted(benchmark.started_at or 0 for benchmark in self.benchmarks.values()) or [0]

    def result(self, name: str, version: str, params: Params) -> Result | None:
        benchmark = self.benchmarks.get(name)
        return benchmark.cases.get(params) if benchmark and benchmark.version in (version, None) else None

    def write(self, path: Path) -> None:
        results, notes, units = {}, {}, {}
        for name, benchmark in self.benchmarks.items():
            if not benchmark.cases:
                continue
            axes = [list(dict.fromkeys(values)) for values in zip(*benchmark.cases, strict=True)]
            found = columns.from_results([benchmark.cases.get(params) for params in itertools.product(*axes)])
            row = found | {key: getattr(benchmark, key) for key in _DETAILS} | {"params": axes}
            results[name] = [row.get(column) for column in _ASV_COLUMNS]
            notes[name] = {column: found[column] for column in columns.NOTES if column in found}
            if benchmark.unit is not None:
                units[name] = {"unit": benchmark.unit, "higher_is_better": benchmark.higher_is_better}
        named = {key for row in notes.values() for key in (*row.get("baseline", ()), *row.get("build", ()))}
        digests = [digest for row in notes.values() for digest in row.get("inputs", ())]
        ours = {
            "format": "rlperf.results",
            "version": _NOTES_VERSION,
            "packages": self.packages,
            **{key: getattr(self, key) for key in _FILE_NOTES},
            "builds": {key: dataclasses.asdict(build) for key, build in self.builds.items() if key in named},
            "notes": notes,
            **({"units": units} if units else {}),
            **({"inputs": self.inputs.stored(digests)} if digests else {}),
        }
        document = vars(self.header) | {"version": _ASV_VERSION, "result_columns": _ASV_COLUMNS}
        text = json.dumps(document | {"results": results, "rlperf": ours}, separators=(",", ":"))
        write_atomically(path, text + "\n")


def read_header(document: dict[str, Any]) -> Header:
    kinds = {"commit_hash": str, "env_name": str, "date": int, "params": dict, "requirements": dict}
    for key, kind in kinds.items():
        if not isinstance(document[key], kind):
            raise ValueError(f"its {key} is no {kind.__name__}")
    fields: dict[str, Any] = {key: document[key] for key in kinds} | {"python": document.get("python")}
    fields |= {key: dict(document.get(key) or {}) for key in ("env_vars", "durations")}
    return Header(**fields)


def _read_benchmark(row: dict[str, Any], unit: dict[str, Any]) -> BenchmarkResults:
    version, started_at, duration, profile = (row.pop(column, None) for column in _DETAILS)
    if not isinstance(started_at, int | None):
        raise ValueError("its started_at column holds something other than numbers")
    grid = list(itertools.islice(itertools.product(*row.pop("params")), _MAX_CASES))
    # asv stores a failed install as it does a failed case, but without a duration.
    found = zip(grid, columns.to_results(row, len(grid), was_run=duration is not None), strict=True)
    cases = {params: result for params, result in found if result}
    return BenchmarkResults(
        version, started_at, duration, profile, cases, unit.get("unit"), unit.get("higher_is_better")
    )


def load(path: Path, **json_options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The file's JSON and rlperf's part of that, if this release reads both their versions."""
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise ValueError(f"over {MAX_DOCUMENT_BYTES >> 20} MiB")
    document = json.loads(path.read_bytes(), **json_options)
    ours = document.get("rlperf", {"format": "rlperf.results", "version": _NOTES_VERSION})
    if document["version"] > _ASV_VERSION or ours["version"] > _NOTES_VERSION:
        raise NewerResultFile(f"{path} was written by a newer asv or rlperf; upgrade to read it.")
    if document["version"] < _ASV_VERSION:
        raise ValueError("an old format, which `asv update` converts")
    check_header(ours, "results", _NOTES_VERSION)
    return document, ours


def _mask(ours: dict[str, Any]) -> bool:
    """Mask the text that came from a side, which earlier releases stored as it was. Says if any changed."""
    places = [
        (notes, key) for notes in ours.get("notes", {}).values() for key in columns.TEXTS if key in notes
    ]
    places += [(build, "sources") for build in ours.get("builds", {}).values() if "sources" in build]
    texts = [owner[key] for owner, key in places]
    for (owner, key), text in zip(places, clean := masked(texts), strict=True):
        owner[key] = text
    return clean != texts


def has_secrets(path: Path) -> bool:
    return _mask(load(path)[1])


def read(path: Path) -> ResultFile:
    try:
        document, ours = load(path)
        _mask(ours)
        names, notes, units = document["result_columns"], ours.get("notes", {}), ours.get("units", {})
        benchmarks = {
            name: _read_benchmark(
                dict(zip(names, row, strict=False)) | notes.get(name, {}), units.get(name, {})
            )
            for name, row in document["results"].items()
        }
        builds = {key: Build(**record) for key, record in ours.get("builds", {}).items()}
        about = {key: kind(ours[key]) for key, kind in _FILE_NOTES.items() if ours.get(key) is not None}
        about["inputs"] = InputTable(ours.get("inputs"))
        return ResultFile(read_header(document), benchmarks, ours.get("packages", {}), builds, **about)
    except NewerResultFile:
        raise
    except KeyError as error:
        raise BadResultFile(path, f"{error} is missing") from None
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise BadResultFile(path, error) from None


def read_listing(path: Path) -> dict[str, Any]:
    """A benchmarks.json or a machine.json."""
    try:
        document = json.loads(path.read_bytes())
        if not isinstance(document, dict) or "version" not in document:
            raise ValueError("it has no version")
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is damaged ({error}); `asv run` writes it anew.") from None
    return document


def paths(results_dir: Path) -> list[Path]:
    return sorted(path for path in results_dir.glob("*/*.json") if path.name not in NOT_RESULTS)


def machine_paths(machine_dir: Path) -> list[Path]:
    return sorted(path for path in machine_dir.glob("*.json") if path.name not in NOT_RESULTS)


def readable(found: Iterable[Path], warn: Callable[[str], Any] = lambda _: None) -> Iterator[ResultFile]:
    for path in found:
        try:
            if path.name not in NOT_RESULTS:
                yield read(path)
        except ValueError as error:
            warn(str(error))


def of_commit(machine_dir: Path, commit: str) -> list[ResultFile]:
    return list(readable(sorted(machine_dir.glob(f"{commit[:8]}-*.json"))))


def read_or_set_aside(path: Path, warn: Callable[[str], Any] = print) -> ResultFile | None:
    """The file that is about to be added to, if there is one that can be read."""
    try:
        return read(path) if path.exists() else None
    except BadResultFile:
        warn(f"{path} was damaged. It is kept as {set_aside(path).name}, and written anew.")
        return None


def set_aside(path: Path) -> Path:
    """Rename a damaged file, so that it is out of asv's way but not lost."""
    candidates = (path.with_name(f"{path.name}.{n}.damaged") for n in itertools.count(1))
    return path.rename(next(candidate for candidate in candidates if not candidate.exists()))
