"""The check's report as data: its rows, its exit status, its JSON, and the merging of shards."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlperf._files import PathLike, document_text, read_document
from rlperf.paired.profiles import FunctionTime

VERDICTS = ("failed", "slower", "faster", "new", "removed", "inconclusive", "same", "skipped")  # as listed
_VERSION = 1


@dataclass(frozen=True)
class Revision:
    label: str
    commit: str


@dataclass(frozen=True)
class CaseReport:
    name: str
    unit: str
    verdict: str
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    base: float | None = None
    head: float | None = None
    pairs: int = 0
    broke: bool = False  # head is to blame for its failure
    note: str = ""
    profile: list[FunctionTime] = field(default_factory=list)
    calls: int = 0  # the most that one process made; a rarer event can go unseen
    higher_is_better: bool = False
    difference: float | None = None  # head - base; a value that is zero or negative has this and no ratio
    difference_interval: tuple[float, float] | None = None
    skipped_at_head: bool = False  # although base runs it

    @property
    def losses(self) -> tuple[float, float]:
        """By what share it is worse than base: the estimate, and the most that its interval allows."""
        if self.ratio:
            ratios = [self.ratio, *(self.interval or ())]
            shares = [(1 / ratio if self.higher_is_better else ratio) - 1 for ratio in ratios]
        else:
            changes = [self.difference or 0, *(self.difference_interval or ())]
            scale = (-1 if self.higher_is_better else 1) / max(abs(self.base or 0), 1e-100)
            shares = [change * scale for change in changes]
        return shares[0], max(shares)


class Outcome(NamedTuple):
    status: int
    reason: str


@dataclass(frozen=True)
class Report:
    base: Revision
    head: Revision
    threshold: float
    total_cases: int
    shards: list[int]
    shard_count: int
    seconds: float
    interrupted: bool
    warnings: list[str]
    cases: list[CaseReport]
    strict: bool = False

    def _with(self, *verdicts: str) -> list[CaseReport]:
        return [row for row in self.cases if row.verdict in verdicts]

    def outcome(self) -> Outcome:
        if any(row.broke for row in self.cases):
            return Outcome(2, "a benchmark fails at head")
        if self._with("slower"):
            return Outcome(1, "there is a regression")
        if self.interrupted:
            return Outcome(2, "interrupted before a verdict")
        undecided = self._with("inconclusive")
        if unmeasured := [row for row in undecided if not (row.interval or row.difference_interval)]:
            return Outcome(2, f"undecided: {_cases(unmeasured)} could not be measured, as the notes say")
        if undecided and max(row.losses[1] for row in undecided) > self.threshold:
            return self._undecided(undecided)
        return self._without_regression()

    def _undecided(self, rows: list[CaseReport]) -> Outcome:
        most = max(row.losses[1] for row in rows)
        bound = "any amount"
        if most < 100:
            bound = f"up to {math.ceil(round(100 * most, 6))}%" if most < 2 else f"up to {1 + most:.2g}x"
        is_alarming = any(row.losses[0] > 2 * self.threshold for row in rows)
        return Outcome(
            2 if self.strict or is_alarming else 0,
            f"undecided: {_cases(rows)} may be {bound} slower; raise --budget, or use a quieter machine",
        )

    def _without_regression(self) -> Outcome:
        """What was left without a verdict is said, and fails a strict check."""
        gaps = {
            "may be faster": self._with("inconclusive"),
            "cannot run on either side": self._with("failed"),
            "ran at base and skipped at head": [row for row in self.cases if row.skipped_at_head],
        }
        said = " and ".join(f"{_cases(rows)} {what}" for what, rows in gaps.items() if rows)
        status = 2 if self.strict and said else 0
        if self._with("same", "faster", "inconclusive"):
            return Outcome(
                status, f"no regression was found, but {said}" if said else "no regression was found"
            )
        if self._with("new"):
            reason, status = "no case runs on both sides, so nothing was compared", 2 if self.strict else 0
        elif len(self.shards) < self.shard_count and not self._with("failed"):
            reason = "this shard has nothing to measure"
        else:
            reason, status = "nothing was measured", 2
        return Outcome(status, f"{reason}; {said}" if said else reason)

    def to_json(self) -> str:
        return document_text(
            "check", _VERSION, dataclasses.asdict(self) | {"exit_status": self.outcome().status}
        )


def _cases(rows: list[CaseReport]) -> str:
    return f"{len(rows)} case" + "s" * (len(rows) != 1)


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
    if data["verdict"] not in VERDICTS:
        raise ValueError("unknown verdict")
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
    )


def load(path: PathLike) -> Report:
    data = read_document(path, "check", _VERSION)
    try:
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
    if len({row.name for row in rows}) != first.total_cases:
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
    )
