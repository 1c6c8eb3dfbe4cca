"""Which series each result file's cases are in, without the measurements.

Parsing thousands of files takes many seconds, so their outlines are cached, by a hash of each file's bytes.
"""

import contextlib
import functools
import hashlib
import itertools
import json
import math
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf._files import cache_dir
from rlperf.history import results

_MOST_CACHED = 20_000  # of about 4 kB each; the ones that were added first go first


class SeriesColumns(NamedTuple):
    """A benchmark's parameters, and an entry for each of its cases."""

    axes: tuple[tuple[str, ...], ...]
    series: tuple[str, ...]  # None where the case is not paired
    follows: tuple[tuple[str, ...], ...]
    quarantined: tuple[bool, ...]


class Outline(NamedTuple):
    header: results.Header
    lineage: str
    last_run: int
    rows: list[tuple[str, str, SeriesColumns, Sequence[int]]]  # with the name, the version and each `at`


def _extract(path: Path) -> bytes:
    """The outline as it is cached. Columns are text within it, since most files have the same ones."""
    document, ours = results.load(path, parse_float=bool)  # making the floats would take half the time
    rows = {
        name: dict(zip(document["result_columns"], row, strict=False))
        for name, row in document["results"].items()
    }
    paired = []
    for name, notes in ours["notes"].items():
        if "series" in notes:
            series, times = notes["series"], notes["at"]
            if len(series) != len(times) or not set(map(type, itertools.compress(times, series))) <= {int}:
                raise ValueError("a paired result lacks its time")
            columns = json.dumps([rows[name]["params"], series, notes.get("follows"), notes.get("apart")])
            paired.append([name, rows[name].get("version") or "", columns, times])
    last_run = max([0, *(row.get("started_at") or 0 for row in rows.values())])
    header = vars(results.read_header(document))
    return zlib.compress(json.dumps([header, ours["lineage"], last_run, paired]).encode(), 1)


@functools.lru_cache(4096)
def _columns(text: str) -> SeriesColumns:
    axes, series, follows, quarantined = json.loads(text)
    follows = tuple(tuple(ids or ()) for ids in follows or [()] * len(series))
    quarantined = tuple(quarantined or [False] * len(series))
    if len({math.prod(map(len, axes)), len(series), len(follows), len(quarantined)}) > 1:
        raise ValueError("its columns differ in length")
    hash(columns := SeriesColumns(tuple(map(tuple, axes)), tuple(series), follows, quarantined))
    return columns


def _outline(extract: bytes) -> Outline:
    header, lineage, last_run, paired = json.loads(zlib.decompress(extract))
    if not lineage or {type(text) for text in (lineage, *(row[1] for row in paired))} != {str}:
        raise ValueError("it is from before lineages, or is damaged")
    rows = [(name, version, _columns(columns), times) for name, version, columns, times in paired]
    return Outline(results.Header(**header), lineage, last_run, rows)


@contextlib.contextmanager
def _cache() -> Iterator[dict[str, bytes]]:
    """What is added to it is saved. It only spares time, so one that cannot be used is no error."""
    path, stored = cache_dir() / "outlines.sqlite", {}
    with contextlib.suppress(OSError, sqlite3.Error), contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS outlines (digest TEXT PRIMARY KEY, outline BLOB)")
        stored = dict(database.execute("SELECT digest, outline FROM outlines"))
    yield (found := dict(stored))
    if added := [(digest, found[digest]) for digest in found.keys() - stored.keys()]:
        with (
            contextlib.suppress(sqlite3.Error),
            contextlib.closing(sqlite3.connect(path)) as database,
            database,
        ):
            database.executemany("INSERT OR IGNORE INTO outlines VALUES (?, ?)", added)
            database.execute(f"DELETE FROM outlines WHERE rowid <= last_insert_rowid() - {_MOST_CACHED}")


def read_all(machine_dir: Path) -> dict[Path, Outline]:
    """It leaves out a file that is no result, or is damaged, or is from before lineages."""
    found = {}
    reader = Path(__file__).read_bytes() + Path(results.__file__).read_bytes()  # another release's may differ
    salted = hashlib.sha256(reader)
    with _cache() as cache:
        for path in results.machine_paths(machine_dir):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                with path.open("rb") as file:
                    digest = hashlib.file_digest(file, salted.copy).hexdigest()
                if digest not in cache:
                    cache[digest] = _extract(path)
                found[path] = _outline(cache[digest])
    return found
