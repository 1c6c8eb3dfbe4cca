"""Which series a result file's cases are in. Without the measurements, a file is read ten times as fast."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlperf.history import results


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


def _columns(axes: list[list[str]], notes: dict[str, Any]) -> SeriesColumns:
    count = len(notes["series"])
    follows = tuple(tuple(ids or ()) for ids in notes["follows"]) if "follows" in notes else ((),) * count
    quarantined = tuple(notes.get("apart") or (False,) * count)
    if len({math.prod(map(len, axes)), count, len(follows), len(quarantined), len(notes["at"])}) > 1:
        raise ValueError("its columns differ in length")
    if not set(map(type, itertools.compress(notes["at"], notes["series"]))) <= {int}:
        raise ValueError("a paired result lacks its time")
    return SeriesColumns(tuple(map(tuple, axes)), tuple(notes["series"]), follows, quarantined)


def read(path: Path) -> Outline | None:
    """None for a file that is no result, or is damaged, or is from before lineages."""
    try:
        document, ours = results.load(path, parse_float=bool)  # making the floats would take half the time
        rows = {
            name: dict(zip(document["result_columns"], row, strict=False))
            for name, row in document["results"].items()
        }
        paired = [
            (name, rows[name].get("version") or "", _columns(rows[name]["params"], notes), notes["at"])
            for name, notes in ours["notes"].items()
            if "series" in notes
        ]
        hash((ours["lineage"], *(row[:3] for row in paired)))
        last_run = max([0, *(row.get("started_at") or 0 for row in rows.values())])
        return ours["lineage"] and Outline(results.read_header(document), ours["lineage"], last_run, paired)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
