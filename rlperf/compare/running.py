"""The check's loop, on two arguments."""

import dataclasses
import re
from collections.abc import Iterator, Sequence

from rlperf._heartbeat import Progress, silent
from rlperf._scratch import scratch_folder
from rlperf._text import some
from rlperf.check.checking import Check, Options, Update
from rlperf.check.report import CaseReport, Report
from rlperf.check.selection import Selected
from rlperf.check.verdicts import AtBase, case_report, loss_limit
from rlperf.compare import behaviour
from rlperf.compare.sides import ScriptArgument, env_side, script_side
from rlperf.measuring import suites
from rlperf.measuring.long_run import LongRun
from rlperf.model.cases import Case, script_cases
from rlperf.model.compared import EnvArgument
from rlperf.model.outcomes import Outcome, Traits
from rlperf.model.sides import Side
from rlperf.model.suite_files import SuiteFiles
from rlperf.scripts import confinement


class ArgumentFailed(RuntimeError):
    has_lines = True


def _in_own_words(text: str) -> str:
    return re.sub(r"\bat (base|head)\b", lambda side: "in A" if side[1] == "base" else "in B", text)


class _Comparison(Check):
    def _failure(self, causes: Sequence[object]) -> ArgumentFailed:
        named = zip("AB", self._sides, causes, strict=True)
        return ArgumentFailed(
            "\n".join(f"{name} ({side.label}): {cause}" for name, side, cause in named if cause)
        )

    def _play_long_run(self, found: Outcome, row: CaseReport) -> LongRun:
        run = behaviour.compare(self._sides, found, self._options.long_run, loss_limit(row))
        if run.error:
            raise self._failure([not run.broke and run.error, run.broke and run.error])
        return run

    def _examine(self, found: Outcome, is_last: bool) -> Iterator[Update]:
        if found.error:
            raise self._failure(found.errors)
        if any(errors := [one.error for one in found.recordings]):
            raise self._failure(errors)
        yield from super()._examine(found, is_last)
        if is_last and found.case is next(iter(self._latest)) and found.samples and found.samples[0][0].facts:
            self._add_cold_start(found)

    def _add_cold_start(self, found: Outcome) -> None:
        """The step's processes have shown it, so it needs none of its own."""
        name = found.case.benchmark.replace("Step", "ColdStart")
        case = dataclasses.replace(found.case, benchmark=name, params=(), unit="seconds")
        rows = tuple(
            tuple(one._replace(value=one.facts.cold_start, calls=1) for one in row if one.facts)
            for row in found.samples
        )
        starts = Outcome(case, samples=rows, traits=Traits())
        self._rows[name] = case_report(starts, self._limits[found.case], AtBase())


def _run(sides: Sequence[Side], selected: Selected, options: Options, progress: Progress) -> Report:
    settings = dataclasses.replace(options, measures_all=True, is_gate=False)
    *_, (report, *_) = _Comparison(sides[0], sides[1], selected, settings, progress).updates()
    rows = [
        dataclasses.replace(row, note=_in_own_words(row.note), output_note=_in_own_words(row.output_note))
        for row in report.cases
    ]
    return dataclasses.replace(report, cases=rows, total_cases=len(rows), is_comparison=True)


def envs(
    arguments: Sequence[EnvArgument],
    counts: Sequence[int],
    options: Options,
    progress: Progress = silent,
    *,
    compares_output: bool = True,
) -> Report:
    """Their behaviour is compared at the smallest count. Raises ArgumentFailed."""
    compared = [min(counts, default=None)] * compares_output
    with scratch_folder() as scratch:
        sides = [
            env_side(one, scratch / name, counts, compared) for name, one in zip("ab", arguments, strict=True)
        ]
        suite = suites.discover(sides[1], SuiteFiles(scratch))
        if suite.import_errors:
            raise ArgumentFailed(
                f"{sides[1].python} cannot run rlperf's timers: {some([*suite.import_errors.values()])}"
            )
        attributes = {"timeout": options.subjects.timeout or 60}
        cases = [
            dataclasses.replace(case, env=sides[1].label, attributes=attributes)
            for case in suite.cases.values()
        ]
        return _run(sides, Selected(list(cases), []), options, progress)


def scripts(
    arguments: Sequence[ScriptArgument],
    higher: Sequence[str],
    lower: Sequence[str],
    options: Options,
    progress: Progress,
) -> Report:
    """Raises ArgumentFailed."""
    confinement.require()
    with scratch_folder() as scratch:
        made = [script_side(one, scratch / name) for name, one in zip("ab", arguments, strict=True)]
        left_out = made[0][1]
        warnings = [f"these are too large to copy, and only --data links them: {some(left_out)}"] * bool(
            left_out
        )
        attributes = {"timeout": options.subjects.timeout} if options.subjects.timeout else {}
        cases: list[Case] = [
            one.with_attributes(attributes) for one in script_cases(arguments[1].script, higher, lower)
        ]
        try:
            return _run([side for side, _ in made], Selected(list(cases), warnings), options, progress)
        except ArgumentFailed as error:
            raise ArgumentFailed("\n".join([str(error), *warnings])) from None
