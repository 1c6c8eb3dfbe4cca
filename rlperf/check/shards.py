"""Reading the check's JSON reports, which may be damaged or hostile, and merging those of its shards."""

import dataclasses
import math
import types
import typing
from typing import Any

from rlperf._files import PathLike, read_document
from rlperf._secrets import masked
from rlperf.check.report import VERDICTS, VERSION, Report
from rlperf.outputs.verdicts import VERDICTS as OUTPUTS


def _read(kind: Any, value: Any) -> Any:
    """`value` as the type that a report's field declares. Raises if it is none."""
    options = typing.get_args(kind)
    if isinstance(kind, types.UnionType):
        return None if value is None else _read(options[0], value)
    if dataclasses.is_dataclass(kind):
        fields = typing.get_type_hints(kind).items()
        return typing.cast(type, kind)(
            **{name: _read(own, value[name]) for name, own in fields if name in value}
        )
    if typing.get_origin(kind) is tuple:
        return tuple(_read(own, item) for own, item in zip(options, value, strict=True))
    if typing.get_origin(kind) is list:
        return [_read(options[0], item) for item in value]
    if kind is float and not math.isfinite(value):
        raise ValueError(f"{value!r} is no finite number")
    return kind(value)


def load(path: PathLike) -> Report:
    data = read_document(path, "check", VERSION)
    try:
        report = _read(Report, data | masked({key: data[key] for key in ("cases", "warnings")}))
        for row in report.cases:
            if row.verdict not in VERDICTS or row.output not in (*OUTPUTS, None):
                raise ValueError("unknown verdict")
            if min(row.interval or [1]) <= 0:
                raise ValueError(f"{row.interval!r} is no interval of a ratio")
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{path}: damaged report ({error!r})") from None
    return report


def _in_all(reports: list[Report], lines: list[list[str]]) -> list[str]:
    """The lines that each report has, if it has loaded their file."""
    return [
        line
        for line in dict.fromkeys(line for own in lines for line in own)
        if all(
            line in own or line.rpartition(":")[0] not in report.changed_and_loaded
            for report, own in zip(reports, lines, strict=True)
        )
    ]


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
    if len({row.name for row in rows if not row.is_leak}) != first.total_cases or not is_one_selection:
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
        unreached=_in_all(reports, [report.unreached for report in reports]),
        unreached_at_base=_in_all(reports, [report.unreached_at_base for report in reports]),
        changed_and_loaded=sorted({name for report in reports for name in report.changed_and_loaded}),
        strict=any(report.strict for report in reports),
        met_deadline=all(report.met_deadline for report in reports),
        same_output=any(report.same_output for report in reports),
    )
