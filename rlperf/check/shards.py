"""Reading the check's JSON reports, which may be damaged or hostile, and merging those of its shards."""

import dataclasses
import math
from typing import Any

from rlperf._files import PathLike, read_document
from rlperf._secrets import masked
from rlperf.check.report import VERDICTS, VERSION, CaseReport, Report, Revision
from rlperf.outputs.verdicts import VERDICTS as OUTPUTS
from rlperf.paired.profiles import FunctionTime


def _finite(value: Any) -> float:
    if isinstance(value, str) or not math.isfinite(value):
        raise ValueError(f"{value!r} is no finite number")
    return float(value)


def _optional(value: Any) -> float | None:
    return None if value is None else _finite(value)


def _interval(ends: Any, positive: bool = False) -> tuple[float, float] | None:
    if not ends:
        return None
    low, high = map(_finite, ends)
    if positive and min(low, high) <= 0:
        raise ValueError(f"{ends!r} is no interval of a ratio")
    return low, high


def _read_row(data: dict[str, Any]) -> CaseReport:
    if data["verdict"] not in VERDICTS or data.get("output") not in (*OUTPUTS, None):
        raise ValueError("unknown verdict")
    gave_up = _interval(data.get("gave_up"))
    return CaseReport(
        str(data["name"]),
        str(data["unit"]),
        data["verdict"],
        ratio=_optional(data["ratio"]),
        interval=_interval(data["interval"], positive=True),
        base=_optional(data["base"]),
        head=_optional(data["head"]),
        pairs=int(data["pairs"]),
        broke=bool(data["broke"]),
        note=str(data["note"]),
        profile=[
            FunctionTime(str(f["function"]), _finite(f["base"]), _finite(f["head"])) for f in data["profile"]
        ],
        calls=int(data.get("calls", 0)),
        higher_is_better=bool(data.get("higher_is_better")),
        difference=_optional(data.get("difference")),
        difference_interval=_interval(data.get("difference_interval")),
        skipped_at_head=bool(data.get("skipped_at_head")),
        threshold=_optional(data.get("threshold")),
        accepted=str(data["accepted"]) if data.get("accepted") else None,
        first_seed=None if data.get("first_seed") is None else int(data["first_seed"]),
        gave_up=gave_up and (int(gave_up[0]), int(gave_up[1])),
        output=data.get("output"),
        output_count=int(data.get("output_count", 0)),
        output_unit=str(data.get("output_unit", "")),
        output_note=str(data.get("output_note", "")),
    )


def load(path: PathLike) -> Report:
    data = read_document(path, "check", VERSION)
    try:
        data |= masked({key: data[key] for key in ("cases", "warnings")})
        base, head = (
            Revision(str(data[side]["label"]), str(data[side]["commit"])) for side in ("base", "head")
        )
        return Report(
            base,
            head,
            _finite(data["threshold"]),
            int(data["total_cases"]),
            list(map(int, data["shards"])),
            int(data["shard_count"]),
            _finite(data["seconds"]),
            bool(data["interrupted"]),
            list(map(str, data["warnings"])),
            list(map(_read_row, data["cases"])),
            bool(data.get("strict")),
            bool(data.get("same_output")),
            str(data.get("selection", "")),
            bool(data.get("met_deadline", True)),
        )
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{path}: damaged report ({error!r})") from None


def merge(paths: list[str]) -> Report:
    """One report from all of its shards."""
    if not paths:
        raise ValueError("there is no report to merge")
    first, *others = reports = [load(path) for path in paths]
    for path, other in zip(paths[1:], others, strict=True):
        for key in ("base", "head", "threshold", "total_cases", "shard_count"):
            if getattr(other, key) != getattr(first, key):
                raise ValueError(f"{path} and {paths[0]} are of different checks: their {key} differs")
    shards = sorted(shard for report in reports for shard in report.shards)
    if len(shards) != first.shard_count or shards != list(range(1, len(shards) + 1)):
        raise ValueError(
            f"a verdict needs each of the {first.shard_count} shards once, but these are {shards}"
        )
    rows = sorted((row for report in reports for row in report.cases), key=lambda row: row.name)
    is_one_selection = all(other.selection == first.selection for other in others)
    if len({row.name for row in rows}) != first.total_cases or not is_one_selection:
        raise ValueError(
            f"the shards do not hold each of the {first.total_cases} cases; run them with the same -b"
        )
    return dataclasses.replace(
        first,
        shards=shards,
        seconds=max(report.seconds for report in reports),
        interrupted=any(report.interrupted for report in reports),
        warnings=sorted({warning for report in reports for warning in report.warnings}),
        cases=rows,
        strict=any(report.strict for report in reports),
        met_deadline=all(report.met_deadline for report in reports),
        same_output=any(report.same_output for report in reports),
    )
