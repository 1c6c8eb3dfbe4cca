"""The check's report as data: its rows, its exit status and its JSON."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from rlperf._files import document_text
from rlperf.outputs.verdicts import DIFFERS, UNREPEATABLE
from rlperf.outputs.verdicts import VERDICTS as OUTPUTS
from rlperf.paired.estimates import Estimate
from rlperf.paired.profiles import FunctionTime

VERDICTS = ("failed", "slower", "faster", "new", "removed", "inconclusive", "same", "skipped")  # as listed
VERSION = 1
LARGE_LOSS = 2  # in thresholds; an inconclusive case whose estimate is beyond it fails the check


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
    threshold: float | None = None  # its own, or else the check's
    accepted: str | None = None  # the reason that a commit's message gives for the loss
    first_seed: int | None = None  # if it takes the seed; each pair had the next
    gave_up: tuple[int, int] | None = None  # base's and head's runs that never reached their goal
    output: str | None = None
    output_count: int = 0  # the steps, resets or calls that were compared
    output_unit: str = ""
    output_note: str = ""

    @property
    def estimate(self) -> Estimate:
        return Estimate(
            self.base or 0, self.difference or 0, self.difference_interval, self.ratio, self.interval
        )

    @property
    def losses(self) -> tuple[float, float]:
        """By what share it is worse than base: the estimate, and the most that its interval allows."""
        loss, _, most = self.estimate.losses(self.higher_is_better)
        return loss, most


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
    same_output: bool = False
    selection: str = ""  # a checksum of the names of all shards' cases
    met_deadline: bool = True

    def _with(self, *verdicts: str) -> list[CaseReport]:
        return [row for row in self.cases if row.verdict in verdicts]

    def with_output(self, *verdicts: str) -> list[CaseReport]:
        return [row for row in self.cases if row.output in verdicts]

    @property
    def regressions(self) -> list[CaseReport]:
        return [row for row in self._with("slower") if not row.accepted]

    def outcome(self) -> Outcome:
        status, reason = self._outcome_of_speed()
        differing, unrepeatable = self.with_output(DIFFERS), self.with_output(UNREPEATABLE)
        remarks = [f"the output differs in {_cases(differing)}"] if differing else []
        remarks += [f"the output is unrepeatable in {_cases(unrepeatable)}"] if unrepeatable else []
        if self.same_output and differing and not any(row.broke for row in self.cases):
            status = 1
        elif self.same_output and not status and (gap := self._gap_in_outputs()) is not None:
            status, remarks = 2, [*remarks, *filter(None, [gap])]
        link = "; however, " if reason.startswith("no ") else "; also, "
        return Outcome(status, reason + link + ", and ".join(remarks) if remarks else reason)

    def _gap_in_outputs(self) -> str | None:
        """Why it is not known that the output is the same; no text where the last line says it anyway."""
        if failed := [row for row in self.cases if row.output_note and not row.output]:
            return f"the output of {_cases(failed)} could not be compared"
        if len(self.shards) == self.shard_count and not self.with_output(*OUTPUTS):
            return "no case has an output to compare"
        return "" if self.with_output(UNREPEATABLE) else None

    def _outcome_of_speed(self) -> Outcome:
        if any(row.broke for row in self.cases):
            return Outcome(2, "a benchmark fails at head")
        if self.regressions:
            return Outcome(1, "there is a regression")
        if self.interrupted:
            return Outcome(2, "interrupted before a verdict")
        undecided = self._undecided_rows
        if unmeasured := [row for row in undecided if not (row.interval or row.difference_interval)]:
            return Outcome(
                2,
                f"undecided: {_cases(unmeasured)} could not be measured, or not often enough; see the notes",
            )
        if any(row.losses[1] > self._threshold(row) for row in undecided):
            return self._undecided(undecided)
        return self._without_regression()

    @property
    def _undecided_rows(self) -> list[CaseReport]:
        return [row for row in self._with("inconclusive") if not row.accepted]

    def _threshold(self, row: CaseReport) -> float:
        return row.threshold or self.threshold

    def is_alarming(self, row: CaseReport) -> bool:
        """Whether it fails the check without a verdict. Seeds are noisy, so a case over them never does."""
        is_open = row.verdict == "inconclusive" and not row.accepted and row.first_seed is None
        return is_open and row.losses[0] > LARGE_LOSS * self._threshold(row)

    def _undecided(self, rows: list[CaseReport]) -> Outcome:
        subject = "the worst of " * (len(rows) > 1) + _cases(rows)
        bound = bound_text(max(row.losses[1] for row in rows))
        limit = "--budget" if self.met_deadline else "--deadline"
        advice = (
            f"slower; raise {limit}, or use a quieter machine"
            if any(row.first_seed is None for row in rows)
            else f"worse; raise {limit} for more seeds"
        )
        status = 2 if self.strict or any(map(self.is_alarming, rows)) else 0
        return Outcome(status, f"undecided: {subject} may be {bound} {advice}")

    def _without_regression(self) -> Outcome:
        """What was left without a verdict is said, and fails a strict check."""
        gaps = {
            "may be faster": self._undecided_rows,
            "cannot run on either side": self._with("failed"),
            "ran at base and skipped at head": [row for row in self.cases if row.skipped_at_head],
        }
        said = " and ".join(f"{_cases(rows)} {what}" for what, rows in gaps.items() if rows)
        status = 2 if self.strict and said else 0
        if self._with("same", "faster", "inconclusive", "slower"):
            reason = "no regression was found"
            if accepted := [row for row in self.cases if row.accepted]:
                reason += f" beyond what is accepted for {_cases(accepted)}"
            return Outcome(status, f"{reason}, but {said}" if said else reason)
        if self._with("new"):
            reason, status = "no case runs on both sides, so nothing was compared", 2 if self.strict else 0
        elif len(self.shards) < self.shard_count and not self._with("failed"):
            reason = "this shard has nothing to measure"
        else:
            reason, status = "nothing was measured", 2
        return Outcome(status, f"{reason}; {said}" if said else reason)

    def to_json(self) -> str:
        return document_text(
            "check", VERSION, dataclasses.asdict(self) | {"exit_status": self.outcome().status}
        )


def bound_text(loss: float) -> str:
    """For the most that a loss can be."""
    if loss >= 100:
        return "any amount"
    return f"up to {math.ceil(round(100 * loss, 6))}%" if loss < 2 else f"up to {1 + loss:.2g}x"


def _cases(rows: list[CaseReport]) -> str:
    return f"{len(rows)} case" + "s" * (len(rows) != 1)
