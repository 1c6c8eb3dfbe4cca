"""Records as a result file holds them: a benchmark has a list under each key, with an entry per case."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from rlperf.history.records import (
    Failed,
    OutputChange,
    Paired,
    Result,
    Skipped,
    Statistics,
    Unpaired,
    failure_of,
)

STATISTICS = tuple(f"stats_{name}" for name in Statistics._fields)
_PAIRED_NUMBERS = ("level", "ratio", "ratio_low", "ratio_high", "pairs", "measured", "alone", "at")
_LEVEL_NUMBERS = ("alone_error", "sensitivity")
NOTES = (
    *("reference", "skipped", "unpaired", "remark", "series", "baseline", "build", *_PAIRED_NUMBERS),
    *("promoted", "follows", "apart", "evidence", "error", "failed_at", *_LEVEL_NUMBERS),
    *("output", "output_changes", "seeds", "thermal", "power", "low_power", "inputs", "copied_from", "first"),
)
TEXTS = ("skipped", "unpaired", "remark", "error", "output_changes")  # the notes that may quote a side
_NUMBERS = ("result", "reference", "failed_at", "seeds", *STATISTICS, *_PAIRED_NUMBERS, *_LEVEL_NUMBERS)
_KEYS = {"value": "result", "reason": "unpaired", "quarantined": "apart"}  # where a field's name differs
_PAIRED_KEYS = [_KEYS.get(name, name) for name in Paired._fields[2:-1]]
_UNPAIRED_KEYS = [_KEYS.get(name, name) for name in Unpaired._fields[2:-1]]
_OUTPUT = re.compile(r"unrepeatable|\d+:[0-9a-f]{8}( \d+:[0-9a-f]{8})*")
_QUARANTINED = "another clone's series was stored first; measure this commit again"


def _entries(result: Result | None) -> dict[str, Any]:
    """To asv, a result of None is a failure, and NaN is a case that did not run."""
    entries: dict[str, Any] = {"result": math.nan}
    if isinstance(result, Skipped):
        entries["skipped"] = result.reason
    elif isinstance(result, Failed):
        entries |= {"result": None, "skipped": None if result.was_run else result.cause}
    elif result:
        fields = result._asdict().items()
        entries = {_KEYS.get(name, name): value for name, value in fields}
        if entries.get("apart"):
            entries |= {"result": math.nan, "samples": None, "skipped": _QUARANTINED}
        else:
            entries |= zip(STATISTICS, result.statistics, strict=True)
    if failure := failure_of(result):
        entries |= {"error": failure.cause or None, "failed_at": failure.at}
    return entries


def from_results(results: Sequence[Result | None]) -> dict[str, Any]:
    rows = list(map(_entries, results))
    used = {key for row in rows for key, value in row.items() if value is not None}
    return {key: [row.get(key) for row in rows] for key in used}


def to_results(columns: dict[str, Any], count: int, *, was_run: bool) -> Iterator[Result | None]:
    """None for a case that did not run."""
    for key in _NUMBERS:
        if not set(map(type, columns.get(key) or ())) <= {float, int, type(None)}:
            raise ValueError(f"its {key} column holds something other than numbers")
    for key in "inputs", "copied_from":
        if not set(map(type, columns.get(key) or ())) <= {str, type(None)}:
            raise ValueError(f"its {key} column holds something other than text")
    for first in filter(None, columns.get("first") or ()):
        if len(first) != 3 or not all(map(math.isfinite, first)):
            raise ValueError("a first measurement is not a value and an interval")

    def rows(*keys: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(columns.get(key) or [None] * count for key in keys), strict=True)

    for (value, series, skipped, error, failed_at), statistics, paired, unpaired in zip(
        rows("result", "series", "skipped", "error", "failed_at"),
        map(Statistics._make, rows(*STATISTICS)),
        rows(*_PAIRED_KEYS),
        rows(*_UNPAIRED_KEYS),
        strict=True,
    ):
        failure = Failed(str(error or ""), failed_at) if error or failed_at else None
        if value is None:
            yield Failed(str(error or skipped or ""), failed_at, was_run and not skipped)
        elif series:
            yield _checked(Paired._make((value, statistics, *paired, failure)))
        elif math.isfinite(value):
            yield Unpaired._make((value, statistics, *unpaired, failure))
        else:
            yield Skipped(str(skipped)) if skipped else None


def _checked(result: Paired) -> Paired | None:
    has_names = type(result.series) is type(result.baseline) is type(result.build) is str
    if not has_names or None in (result.level, result.ratio, result.at):
        raise ValueError("a paired result lacks its baseline or its level")
    if result.output is not None and not _OUTPUT.fullmatch(result.output):
        raise ValueError("an output's fingerprint cannot be read")
    if changes := result.output_changes:
        result = result._replace(
            output_changes=[OutputChange(str(a), b and str(b), str(c)) for a, b, c in changes]
        )
    if result.quarantined:
        return result._replace(value=result.level * result.ratio)
    return result if math.isfinite(result.value) else None
