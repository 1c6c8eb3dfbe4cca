"""The check's report as data: its rows, its exit status and its JSON."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from rlperf._files import document_text
from rlperf._text import some
from rlperf.history.acceptances import LEAK
from rlperf.measuring.profiles import FunctionTime
from rlperf.outputs.verdicts import DIFFERS, UNREPEATABLE, Coverage
from rlperf.outputs.verdicts import VERDICTS as OUTPUTS
from rlperf.stats.estimates import Estimate
from rlperf.stats.stopping import is_in_doubt

# In the order in which they are listed.
VERDICTS = ("failed", "slower", "faster", "new", "removed", "inconclusive", "same", "unaffected", "skipped")
VERSION = 1
_COMPARED = ("same", "faster", "slower", "inconclusive", "unaffected")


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
    mean_difference: float | None = None  # as `difference`, with no pair left out
    title: str = ""  # its name for people
    coverage: Coverage | None = None  # of its long run
    only_in_long_run: bool = False  # did its loss show
    subject: str = ""  # the env or the script, if it is one's
    operation: str = ""  # such as "step", "cold start" or "running time"
    num_envs: int | None = None  # of a step, at head
    base_interval: tuple[float, float] | None = None  # of each side's own values
    head_interval: tuple[float, float] | None = None
    memory: tuple[int, int] | None = None  # the bytes that each side held in its long run

    @property
    def is_leak(self) -> bool:
        """Such a row is no case of its own."""
        return self.only_in_long_run and self.name.endswith(LEAK)

    @property
    def estimate(self) -> Estimate:
        ratio, base = self.ratio, self.base or (1 if self.ratio else 0)
        span = self.difference_interval or (
            self.interval and (base * (self.interval[0] - 1), base * (self.interval[1] - 1))
        )
        return Estimate(
            base,
            self.difference or base * ((ratio or 1) - 1),
            span,
            ratio,
            self.interval,
            self.mean_difference,
        )

    @property
    def losses(self) -> tuple[float, float]:
        """By what share it is worse: the estimate, and the most that its interval or its mean allows."""
        loss, _, most = self.estimate.losses(self.higher_is_better)
        return loss, max(most, self.estimate.untrimmed.losses(self.higher_is_better)[0])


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
    unreached: list[str] = field(default_factory=list)  # each changed statement that never ran, as file:line
    unreached_at_base: list[str] = field(default_factory=list)  # the same, for those that head no longer has
    changed_and_loaded: list[str] = field(default_factory=list)  # the files
    machine: str = ""
    packages: list[str] = field(default_factory=list)  # head's Python and main ones, each with its version
    is_comparison: bool = False  # of two arguments; either may then be the faster

    def _with(self, *verdicts: str) -> list[CaseReport]:
        return [row for row in self.cases if row.verdict in verdicts]

    def with_output(self, *verdicts: str) -> list[CaseReport]:
        return [row for row in self.cases if row.output in verdicts]

    @property
    def regressions(self) -> list[CaseReport]:
        return [row for row in self._with("slower") if not (row.accepted or self.is_comparison)]

    @property
    def unaffected(self) -> list[CaseReport]:
        return self._with("unaffected")

    def outcome(self) -> Outcome:
        status, reason = self._outcome_of_speed()
        differing, unrepeatable = self.with_output(DIFFERS), self.with_output(UNREPEATABLE)
        remarks = [f"the output differs in {_cases(differing)}"] if differing else []
        remarks += [f"the output is unrepeatable in {_cases(unrepeatable)}"] if unrepeatable else []
        remarks += [never_ran] if (never_ran := self._never_ran()) else []
        if self.same_output and differing and not any(row.broke for row in self.cases):
            status = 1
        elif self.same_output and not status and (gap := self._gap_in_outputs()) is not None:
            status, remarks = 2, [*remarks, *filter(None, [gap])]
        link = "; however, " if reason.startswith(("no ", "both ")) else "; also, "
        return Outcome(status, reason + link + ", and ".join(remarks) if remarks else reason)

    def _never_ran(self) -> str:
        """A shard cannot know, since another may have run those lines."""
        files = {line.rpartition(":")[0] for line in self.unreached}
        removed = [
            f"base's {line}" for line in self.unreached_at_base if line.rpartition(":")[0] not in files
        ]
        if not (lines := self.unreached + removed) or len(self.shards) < self.shard_count:
            return ""
        advice = " (give a --policy that gets there, or the -k that it needs)" * self.same_output
        return f"{some(lines, 3)} changed, and never ran{advice}"

    def _gap_in_outputs(self) -> str | None:
        """Why it is not known that the output is the same; no text where the last line says it anyway."""
        if failed := [row for row in self.cases if row.output_note and not row.output]:
            return f"the output of {_cases(failed)} could not be compared"
        if len(self.shards) == self.shard_count and not (self.with_output(*OUTPUTS) or self.unaffected):
            return "no case has an output to compare"
        return "" if self.with_output(UNREPEATABLE) or self._never_ran() else None

    def _outcome_of_speed(self) -> Outcome:
        if any(row.broke for row in self.cases):
            return Outcome(2, "a benchmark fails at head")
        if self.regressions:
            return Outcome(
                1, "there is a regression" + " in memory" * all(row.is_leak for row in self.regressions)
            )
        if self.interrupted:
            return Outcome(2, "interrupted before a verdict")
        undecided = self._undecided_rows
        if unmeasured := [row for row in undecided if not (row.interval or row.difference_interval)]:
            return Outcome(
                2,
                f"undecided: {_cases(unmeasured)} could not be measured, or not often enough; see the notes",
            )
        if self.is_comparison:
            return Outcome(0, "both were measured")
        if doubts := [row for row in undecided if self.is_in_doubt(row)]:
            return Outcome(2, self._undecided(doubts))
        if gaps := self._gaps():
            return Outcome(2, gaps)
        if any(row.losses[1] > self._threshold(row) for row in undecided):
            return Outcome(2 if self.strict else 0, self._undecided(undecided))
        reason = "no regression was found" if self._with(*_COMPARED) else "this shard has nothing to compare"
        if self.unaffected and len(self._with("unaffected", "skipped")) == len(self.cases):
            reason = "no case is affected by the change"
        if accepted := [row for row in self.cases if row.accepted]:
            reason += f" beyond what is accepted for {_cases(accepted)}"
        if undecided:
            return Outcome(2 if self.strict else 0, f"{reason}, but {_cases(undecided)} may be faster")
        return Outcome(0, reason)

    @property
    def _undecided_rows(self) -> list[CaseReport]:
        return [row for row in self._with("inconclusive") if not row.accepted]

    def _threshold(self, row: CaseReport) -> float:
        return row.threshold or self.threshold

    def is_in_doubt(self, row: CaseReport) -> bool:
        """Whether it has an interval and no verdict, and fails the check for that."""
        is_undecided = row.verdict == "inconclusive" and not (row.accepted or self.is_comparison)
        if not (is_undecided and row.estimate.difference_interval):
            return False
        seeds = None if row.first_seed is None else row.pairs
        return is_in_doubt(row.estimate, self._threshold(row), row.higher_is_better, seeds)

    def _undecided(self, rows: list[CaseReport]) -> str:
        subject = "the worst of " * (len(rows) > 1) + _cases(rows)
        loss, limit = max(row.losses[1] for row in rows), "--budget" if self.met_deadline else "--deadline"
        if any(row.first_seed is None for row in rows):
            advice = f"raise {limit}, or use a quieter machine"
            return f"undecided: {subject} may be {bound_text(loss)} slower; {advice}"
        worse = f"may be {bound_text(loss)} worse" if loss > self.threshold else "had too few seeds"
        return f"undecided: {subject} {worse}; raise {limit} for more seeds"

    def _gaps(self) -> str:
        """What should have been compared, and was not."""
        gaps = {
            "cannot run on either side": self._with("failed"),
            "ran at base and skipped at head": [row for row in self.cases if row.skipped_at_head],
        }
        said = [f"{_cases(rows)} {what}" for what, rows in gaps.items() if rows]
        if not self._with(*_COMPARED) and len(self.shards) == self.shard_count:
            said.insert(
                0,
                "no case runs on both sides, so nothing was compared"
                if self._with("new")
                else "nothing was measured",
            )
        return "; ".join(said)

    def to_json(self) -> str:
        by_name = dataclasses.replace(self, cases=sorted(self.cases, key=lambda row: row.name))
        fields = dataclasses.asdict(by_name) | {"exit_status": self.outcome().status}
        return document_text("check", VERSION, fields)


def bound_text(loss: float) -> str:
    """For the most that a loss can be."""
    if loss >= 100:
        return "any amount"
    return f"up to {math.ceil(round(100 * loss, 6))}%" if loss < 2 else f"up to {1 + loss:.2g}x"


def _cases(rows: list[CaseReport]) -> str:
    return f"{len(rows)} case" + "s" * (len(rows) != 1)
