"""From a case's outcome to its row in the report. This starts no process."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from rlperf._text import bytes_text, seconds_text
from rlperf.check.report import CaseReport
from rlperf.history.acceptances import LEAK, Acceptance, largest_for
from rlperf.measuring.long_run import Leak, LongRun
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkSkipped, NotIsolated, Unsupported
from rlperf.model.outcomes import Outcome
from rlperf.outputs.verdicts import CLOSE, IDENTICAL, Output
from rlperf.scripts.script import START_UP
from rlperf.stats import stopping
from rlperf.stats.estimates import MIN_PAIRS, Estimate

_PATIENCE = 6  # times a case's usual seconds, for one that looks like a loss or would fail the check
# A start-up that is below both on each side is too short for turns to measure, and too short to matter.
_SHORT_SECONDS, _SMALL_SHARE = 0.1, 0.05


class Limits(NamedTuple):
    """What one case is held to."""

    threshold: float
    cases: int = 1  # in the whole check
    seconds: float = 10  # after which it may stay undecided
    acceptance: Acceptance | None = None
    is_gate: bool = True

    def judge(self, so_far: Outcome) -> tuple[str, Estimate]:
        return stopping.judge(so_far, self.threshold, self.cases if self.is_gate else None)

    def accepts(self, verdict: str, found: Estimate, higher_is_better: bool) -> bool:
        loss, _, most = found.times_worse(higher_is_better)
        if not (self.acceptance and found.difference_interval and most > 1 + self.threshold):
            return False
        mean = found.untrimmed.times_worse(higher_is_better)[0]
        return self.acceptance.covers(loss if verdict == "slower" else max(most, mean))

    def is_done(self, so_far: Outcome) -> bool:
        """A loss also has to be clearly within the size that is accepted, or clearly beyond it."""
        if _is_too_short(so_far) or so_far.traits.doubt:
            return True
        (verdict, found), higher = self.judge(so_far), so_far.case.higher_is_better
        _, least, most = found.times_worse(higher)
        if verdict != "inconclusive" and not (self.acceptance and least < self.acceptance.size < most):
            return True
        looks_harmless = found.losses(higher)[0] < self.threshold
        is_harmless = looks_harmless and not stopping.is_in_doubt(found, self.threshold, higher, None)
        return stopping.is_out_of_time(
            so_far, self.seconds * (_PATIENCE if self.is_gate and not is_harmless else 1)
        )


class AtBase(NamedTuple):
    """What base's own copy of the suite says of a case."""

    is_known: bool = False  # that copy has a case of its name
    is_changed: bool = False  # with another definition
    has_other_version: bool = False
    replaced_helper: str | None = None  # a changed file that base could not run its own copy of
    runs: bool | None = None  # its own form, where the case failed on a side; None if it is absent or skipped


def _is_too_short(so_far: Outcome) -> bool:
    is_start_up = so_far.case.quantity and so_far.case.quantity.kind == START_UP
    first = [sample for row in so_far.samples[:1] for sample in row] if is_start_up else []
    return bool(first) and all(one.value < min(_SHORT_SECONDS, _SMALL_SHARE * one.seconds) for one in first)


def _without_estimate(found: Outcome, base: AtBase, row: CaseReport) -> CaseReport:
    (old, new), replace = found.errors or (None, None), dataclasses.replace
    if foreign := next((error for error in (old, new) if isinstance(error, NotIsolated | Unsupported)), None):
        return replace(row, note=str(foreign))
    if isinstance(new, BenchmarkSkipped) and old:
        return replace(row, verdict="skipped", note=str(new))
    if isinstance(new, BenchmarkSkipped):
        note = f"it runs at base, but is skipped at head: {new}"
        return replace(row, verdict="removed", skipped_at_head=True, note=note)
    if old and new and found.samples:  # it is no broken benchmark, and its pairs so far may show a loss
        return replace(row, note=f"both sides failed after {len(found.samples)} pairs: {new}")
    if new and base.runs is False:
        return replace(row, verdict="failed", note=f"{new} (it does not run at base either)")
    if new:
        return replace(row, verdict="failed", broke=True, note=str(new))
    if old and base.runs and not base.has_other_version:
        note = f"the benchmark changed, and base cannot run the newer one ({old})"
        return replace(row, note=f"{note}; give it a new `version` to accept that")
    if old:  # if it has been measured, base can run it, and has failed by chance
        is_new = found.case.is_in_suite and not found.samples
        return replace(row, verdict="new" if is_new else "inconclusive", note=f"at base: {old}")
    if found.unpairable:
        return replace(row, note=f"it cannot be paired: {found.unpairable}")
    return replace(row, note="the check ended before this case had a pair")


def _about_seeds(found: Outcome) -> str:
    case, never_varies = found.case, len(found.pairs) > 1 and len(set(found.pairs)) == 1
    if found.traits.takes_seed:
        return "every seed gave the same values" if never_varies else ""
    if never_varies and (case.is_printed or not case.timed) and case.unit != "bytes":
        how = "give the script {seed}" if case.quantity else "let it take RLPERF_SEED"
        return f"it never varied, so it rests on one seed; if chance plays a part in it, {how}"
    return ""


def _num_envs(found: Outcome) -> int | None:
    if found.case.operation not in ("step", "vector step"):
        return None
    if found.case.params:
        return next((int(value) for value in found.case.params if value.isdecimal()), None)
    facts = found.samples[0][1].facts if found.samples else None
    return facts.sub_envs if facts else found.recordings[-1].total.sub_envs if found.recordings else None


def case_report(found: Outcome, limits: Limits, base: AtBase) -> CaseReport:
    case, replace = found.case, dataclasses.replace
    row = CaseReport(
        case.name,
        case.unit,
        "inconclusive",
        pairs=len(found.samples),
        higher_is_better=case.higher_is_better,
        threshold=limits.threshold,
        title=case.title,
        subject=case.env or (case.quantity.script.name if case.quantity else ""),
        operation=case.operation or (case.quantity.kind if case.quantity else ""),
        num_envs=_num_envs(found),
    )
    if found.has_failed or not found.samples:
        return _without_estimate(found, base, row)
    if found.traits.doubt:
        return replace(row, note=found.traits.doubt)
    if _is_too_short(found):
        reason = f"the start-up is too short to compare: under {seconds_text(_SHORT_SECONDS)} on both sides"
        return replace(row, verdict="skipped", pairs=0, note=reason)
    verdict, estimate = limits.judge(found)
    notes = [found.traits.remark, _about_seeds(found)]
    if helper := base.replaced_helper:
        notes.append(f"base had to run head's benchmarks, so a change to {helper} was not measured")
        if not base.is_known and verdict != "slower":
            return replace(row, verdict="new", note=notes[-1])
        if verdict != "slower" and not base.has_other_version:
            advice = "change the benchmark in a commit of its own, or give it a new `version`"
            return replace(row, note=f"{notes[-1]}; {advice}")
    elif base.is_changed:
        notes.append("the benchmark itself changed, so both sides ran the newer one")
    if row.pairs < MIN_PAIRS:
        notes.append(f"an interval needs {MIN_PAIRS} pairs, and the time ran out first")
    line = limits.acceptance
    is_accepted = limits.accepts(verdict, estimate, case.higher_is_better)
    if line and verdict == "slower" and not is_accepted:
        notes.append(f"that is beyond the {line.size:g}x which {line.commit[:8]} accepts")
    old, new = (sum(map(case.has_given_up, side)) for side in zip(*found.pairs, strict=True))
    return replace(
        row,
        verdict=verdict,
        head=estimate.head,
        note="; ".join(filter(None, notes)),
        calls=found.calls,
        base_interval=stopping.own_interval([old for old, _ in found.pairs]),
        head_interval=stopping.own_interval([new for _, new in found.pairs]),
        accepted=line.reason if line and is_accepted else None,
        first_seed=found.first_seed if found.traits.takes_seed else None,
        gave_up=None if case.gives_up_at is None else (old, new),
        **vars(estimate),
    )


def with_output(row: CaseReport, output: Output, replaced_helper: str | None) -> CaseReport:
    if output.verdict in (IDENTICAL, CLOSE) and replaced_helper:
        output = Output(
            note=f"its output could not be compared, since both sides ran head's {replaced_helper}"
        )
    return dataclasses.replace(
        row,
        output=output.verdict,
        output_count=output.count,
        output_unit=output.unit,
        output_note=output.note,
        coverage=output.coverage,
    )


def loss_limit(row: CaseReport) -> float:
    """The ratio beyond which a long run has found a cost that the pairs have missed."""
    is_settled = row.verdict == "slower" and not row.accepted
    return math.inf if is_settled else max(row.ratio or 1, 1) * (1 + (row.threshold or 0))


def with_long_run(row: CaseReport, run: LongRun | None, limits: Limits, base: AtBase) -> CaseReport:
    """`run` is None if the check has ended before it did."""
    replace = dataclasses.replace
    if not run or run.error:
        note = run.error if run else "the check ended before its long run did"
        if run and run.broke:
            return CaseReport(row.name, row.unit, "failed", broke=True, note=note, title=row.title)
        unsure = (
            {}
            if row.verdict == "slower"
            else {"verdict": "inconclusive", "interval": None, "difference_interval": None}
        )
        return replace(row, note=note, output_note="its output could not be compared", **unsure)
    if run.pairs and row.ratio:
        old, ratios = statistics.fmean(old for old, _ in run.pairs), [new / old for old, new in run.pairs]
        ratio, (low, high) = statistics.geometric_mean(ratios), (min(ratios), max(ratios))
        found = Estimate(old, old * (ratio - 1), (old * (low - 1), old * (high - 1)), ratio, (low, high))
        line = limits.acceptance if limits.accepts("slower", found, False) else None
        row = replace(
            row,
            verdict="slower",
            head=found.head,
            pairs=len(run.pairs),
            accepted=line and line.reason,
            only_in_long_run=True,
            note=f"a cost is rare or grows with use: these are long runs, and pairs gave {row.ratio:.2f}x",
            **vars(found),
        )
    return with_output(replace(row, memory=run.memory), run.output, base.replaced_helper)


def leak_report(case: Case, leak: Leak, acceptances: Sequence[Acceptance]) -> CaseReport:
    size, unit = (leak.bytes_per_reset, "reset") if leak.bytes_per_reset else (leak.bytes_per_step, "step")
    row = CaseReport(
        case.name + LEAK,
        f"bytes/{unit}",
        "slower",
        head=size,
        note=f"head keeps {bytes_text(size)} with each {unit}, and still did after {leak.steps:,} steps",
        difference=size,
        title=case.title + LEAK,
        only_in_long_run=True,
    )
    line = largest_for(row.name, acceptances)
    return dataclasses.replace(
        row, accepted=line.reason if line and line.covers(row.estimate.times_worse(False)[0]) else None
    )
