"""From a case's trial to its row in the report."""

import dataclasses
from typing import NamedTuple

from rlperf.check.report import LARGE_LOSS, CaseReport
from rlperf.history.acceptances import Acceptance
from rlperf.outputs.verdicts import CLOSE, IDENTICAL, Output
from rlperf.paired.cases import Case
from rlperf.paired.errors import BenchmarkSkipped, NotIsolated, Unsupported
from rlperf.paired.estimates import MIN_PAIRS, Estimate
from rlperf.paired.sides import Side
from rlperf.paired.trials import Trial
from rlperf.paired.unpaired import run_once


class Limits(NamedTuple):
    """What one case is held to."""

    threshold: float
    acceptance: Acceptance | None = None
    higher_is_better: bool = False

    def verdict(self, found: Estimate) -> str:
        return found.verdict(self.threshold, self.higher_is_better)

    def is_answer(self, found: Estimate) -> bool:
        """A loss also has to be clearly within the size that is accepted, or clearly beyond it."""
        verdict, (_, least, most) = self.verdict(found), found.times_worse(self.higher_is_better)
        straddles = verdict == "slower" and self.acceptance and least < self.acceptance.size < most
        return verdict != "inconclusive" and not straddles

    def may_be_large_loss(self, found: Estimate, at_80_percent: Estimate) -> bool:
        """Such a case may fail the check without a verdict, so a few noisy pairs must not settle it."""
        _, _, most = at_80_percent.losses(self.higher_is_better)
        return most > LARGE_LOSS * self.threshold and not self.accepts(found)

    def accepts(self, found: Estimate) -> bool:
        verdict, (loss, _, most) = self.verdict(found), found.times_worse(self.higher_is_better)
        if not (self.acceptance and found.difference_interval and most > 1 + self.threshold):
            return False
        return self.acceptance.covers(loss if verdict == "slower" else most)


def _failed_before(trial: Trial, base: Side) -> bool:
    """Whether the benchmark, as base had it, fails at base too."""
    if not trial.case.is_in_suite or not (
        own := base.own_cases.get(trial.case.name) if base.own_files else trial.case
    ):
        return False
    error = trial.base_error if own.definition == trial.case.definition else run_once(base, own).error
    return bool(error) and not isinstance(error, BenchmarkSkipped)


def _ran_before(case: Case, base: Side) -> bool:
    """Whether base runs an older form of the benchmark, which the newer one is meant to continue."""
    own = base.own_cases.get(case.name)
    if not own or own.definition == case.definition or base.has_other_version(case):
        return False
    return not run_once(base, own).error


def _without_estimate(trial: Trial, base: Side, report: CaseReport) -> CaseReport:
    old, new, replace = trial.base_error, trial.head_error, dataclasses.replace
    if foreign := next((error for error in (old, new) if isinstance(error, NotIsolated | Unsupported)), None):
        return replace(report, note=str(foreign))
    if isinstance(new, BenchmarkSkipped) and old:
        return replace(report, verdict="skipped", note=str(new))
    if isinstance(new, BenchmarkSkipped):
        note = f"it runs at base, but is skipped at head: {new}"
        return replace(report, verdict="removed", skipped_at_head=True, note=note)
    if old and new and trial.pairs:  # it is no broken benchmark, and its pairs so far may show a loss
        return replace(report, note=f"both sides failed after {len(trial.pairs)} pairs: {new}")
    if new and _failed_before(trial, base):
        return replace(report, verdict="failed", note=f"{new} (it does not run at base either)")
    if new:
        return replace(report, verdict="failed", broke=True, note=str(new))
    if old and _ran_before(trial.case, base):
        note = f"the benchmark changed, and base cannot run the newer one ({old})"
        return replace(report, note=f"{note}; give it a new `version` to accept that")
    if old:  # if it has been measured, base can run it, and has failed by chance
        is_new = trial.case.is_in_suite and not trial.pairs
        return replace(report, verdict="new" if is_new else "inconclusive", note=f"at base: {old}")
    if trial.unpairable:
        return replace(report, note=f"it cannot be paired: {trial.unpairable}")
    return replace(report, note="the check ended before this case had a pair")


def _runs_that_gave_up(trial: Trial) -> tuple[int, int] | None:
    old, new = (sum(map(trial.case.has_given_up, side)) for side in zip(*trial.pairs, strict=True))
    return None if trial.case.gives_up_at is None else (old, new)


def _about_seeds(trial: Trial) -> str:
    case, never_varies = trial.case, len(trial.pairs) > 1 and len(set(trial.pairs)) == 1
    if trial.state.takes_seed:
        return "every seed gave the same values" if never_varies else ""
    if never_varies and (case.is_printed or not case.timed) and case.unit != "bytes":
        how = "give the script {seed}" if case.quantity else "let it take RLPERF_SEED"
        return f"it never varied, so it rests on one seed; if chance plays a part in it, {how}"
    return ""


def case_report(trial: Trial, limits: Limits, base: Side) -> CaseReport:
    case = trial.case
    report = CaseReport(
        case.name,
        case.unit,
        "inconclusive",
        pairs=len(trial.pairs),
        higher_is_better=case.higher_is_better,
        threshold=limits.threshold,
    )
    if trial.has_failed or not trial.pairs:
        return _without_estimate(trial, base, report)
    found = trial.rule.estimate(trial.pairs)
    verdict, own = limits.verdict(found), base.own_cases.get(case.name)
    notes = [trial.state.remark, _about_seeds(trial)]
    if helper := base.replaced_helper(case):
        notes.append(f"base had to run head's benchmarks, so a change to {helper} was not measured")
        if not own and verdict != "slower":
            return dataclasses.replace(report, verdict="new", note=notes[-1])
        if verdict != "slower" and not base.has_other_version(case):
            advice = "change the benchmark in a commit of its own, or give it a new `version`"
            return dataclasses.replace(report, note=f"{notes[-1]}; {advice}")
    if len(trial.pairs) < MIN_PAIRS:
        notes.append(f"an interval needs {MIN_PAIRS} pairs, and the check ended first")
    if own and own.definition != case.definition and not helper:
        notes.append("the benchmark itself changed, so both sides ran the newer one")
    accepted = limits.acceptance if limits.accepts(found) else None
    if limits.acceptance and verdict == "slower" and not accepted:
        notes.append(
            f"that is beyond the {limits.acceptance.size:g}x which {limits.acceptance.commit[:8]} accepts"
        )
    return dataclasses.replace(
        report,
        verdict=verdict,
        head=found.head,
        note="; ".join(filter(None, notes)),
        calls=trial.calls,
        accepted=accepted and accepted.reason,
        first_seed=trial.first_seed if trial.state.takes_seed else None,
        gave_up=_runs_that_gave_up(trial),
        **vars(found),
    )


def with_output(row: CaseReport, output: Output, case: Case, base: Side) -> CaseReport:
    if output.verdict in (IDENTICAL, CLOSE) and (helper := base.replaced_helper(case)):
        output = Output(note=f"its output could not be compared, since both sides ran head's {helper}")
    return dataclasses.replace(
        row,
        output=output.verdict,
        output_count=output.count,
        output_unit=output.unit,
        output_note=output.note,
    )
