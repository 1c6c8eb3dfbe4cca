"""`asv run`: every case goes through rlperf's runner, and asv is handed the finished results."""

import contextlib
import itertools
import math
import os
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log
from asv.runner import _combine_profile_data, log_benchmark_result

from rlperf._heartbeat import Progress, heartbeat
from rlperf._text import counted
from rlperf.builds import invocation, skipping
from rlperf.builds.environments import unfollowed_lock
from rlperf.builds.invocation import Invocation
from rlperf.builds.points import Points
from rlperf.builds.recording import Recording
from rlperf.builds.unaffected import Earlier
from rlperf.history.finished import Finished, as_unpaired, measure_unpaired
from rlperf.history.neighbours import Neighbour
from rlperf.history.pairing import Aim
from rlperf.history.precision import Settings
from rlperf.history.records import Failed, Result, conditions_of, confirming, is_measured, now
from rlperf.measuring import suites
from rlperf.measuring.cooling import Cooling
from rlperf.measuring.runners import opened_apart
from rlperf.measuring.scheduler import run_once
from rlperf.model.cases import Case, cases_of
from rlperf.model.errors import BenchmarkError
from rlperf.model.inputs import ALL_VARIABLE, measures_all
from rlperf.outputs.verdicts import DIFFERS, UNREPEATABLE
from rlperf.scripts import confinement

VARIABLE = "RLPERF_PAIRING"

_SAVE_SECONDS = 5  # between two writes of the result file, while cases finish


def setting() -> str:
    value = os.environ.get(VARIABLE, "").strip().lower() or "on"
    value = {"0": "off", "false": "off", "no": "off", "1": "on", "true": "on", "yes": "on"}.get(value, value)
    if value not in ("on", "off", "new-baseline"):
        raise util.UserError(f"{VARIABLE} must be on, off or new-baseline, not {value!r}")
    return value


def _is_selected(benchmarks: Any, name: str, index: int) -> bool:
    return index in (benchmarks.benchmark_selection.get(name) or [0])


def run_benchmarks(original: Any, benchmarks: Any, env: Any, results: Any = None, **options: Any) -> Any:
    if not (run := invocation.current):
        return original(benchmarks, env, results=results, **options)
    benchmarks = skipping.left_to_do(run, benchmarks, results.commit_hash, env.name)
    commit = _Commit(run, benchmarks, env, Recording(run, env, results), options)
    commit.measure()
    if run.command == "Find":
        results._results = {name: commit.costs(name) for name in benchmarks}
    return results


def skip_benchmarks(original: Any, benchmarks: Any, env: Any, results: Any = None) -> Any:
    """asv calls this for a commit that it could not install."""
    if not (run := invocation.current):
        return original(benchmarks, env, results=results)
    log.warning(f"Skipping {env.name}: the commit could not be installed")
    benchmarks, recording = (
        skipping.left_to_do(run, benchmarks, results.commit_hash, env.name),
        Recording(run, env, results),
    )
    for name, benchmark in benchmarks.items():
        for index, params in enumerate(itertools.product(*benchmark["params"])):
            if _is_selected(benchmarks, name, index):
                recording.add(
                    benchmark, params, Failed("the commit could not be installed", now(), False), None
                )
        recording.show(benchmark)
    recording.save()
    return results


class _Commit:
    """One commit in one environment."""

    def __init__(
        self, run: Invocation, benchmarks: Any, env: Any, recording: Recording, options: dict[str, Any]
    ) -> None:
        self._run, self._benchmarks, self._env = run, benchmarks, env
        self._recording, self._options = recording, options
        self._head = run.side(env)
        self._cases = [
            case.with_attributes(options.get("extra_params") or {})
            for name in sorted(benchmarks)
            for index, case in enumerate(cases_of(benchmarks[name], run.workspace.todays_files))
            if _is_selected(benchmarks, name, index)
        ]
        self._left = Counter(case.benchmark for case in self._cases)
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self._too_wide: dict[Case, str | None] = {}
        self._results: dict[Case, Result] = {}  # that were measured in this run
        self._drawbacks: Counter[str] = Counter()  # the number of cases that were measured under each
        self._settings = {
            name: Settings.of_run().with_attributes(benchmarks[name], log.warning) for name in self._left
        }
        self._why_unpaired = (
            "an existing environment cannot be built again"
            if not env.can_install_project()
            else f"{VARIABLE} is off"
            if setting() == "off"
            else None
        )
        # `asv continuous` and `asv find` are asked to compare just these commits.
        is_history = run.command == "Run" and env.can_install_project() and not options.get("quick")
        self._earlier = Earlier(run, env) if is_history else None

    def measure(self) -> None:
        if any(case.quantity for case in self._cases):
            confinement.require()
        log.info(f"Benchmarking {counted(len(self._cases), 'case')} in {self._env.name}")
        if self._env.can_install_project() and self._run.workspace.has_edits:
            log.warning("The benchmarks have uncommitted edits, which count as HEAD's.")
        packages = self._run.installed(self._head).versions
        if warning := unfollowed_lock(self._env, self._run.installed(self._head)):
            log.warning(f"At this commit, {warning}.")

        with log.indent(), heartbeat(log.info) as progress:
            saved_at = -math.inf
            try:
                for _ in self._steps(progress):
                    if time.monotonic() > saved_at + _SAVE_SECONDS:
                        self._recording.save(packages)
                        saved_at = time.monotonic()
            finally:
                self._recording.save(packages)
            for text, count in self._drawbacks.items():
                log.warning(f"The machine was {text} during {counted(count, 'case')}; the results say so.")
            if lines := sorted(f"{case.name}: {text}" for case, text in self._too_wide.items() if text):
                log.warning("\n".join(["These points are too wide to use:", *lines]))

    def _steps(self, progress: Progress) -> Iterator[None]:
        """All of the work. What is known may be saved after each step."""
        sources = self._unaffected()
        for case, source in sources.items():
            self._recording.add_copy(self._benchmarks[case.benchmark], case, source)
            self._count(case)
        moved = []
        for finished in self._measured([case for case in self._cases if case not in sources], progress):
            if self._may_have_changed(finished):
                moved.append(finished.case)
                self._left[finished.case.benchmark] += 1
            self._add(finished)
            yield
        if moved:
            log.info(f"Measuring {counted(len(moved), 'case')} a second time, to confirm a change")
            for finished in self._measured(moved, progress):
                self._add(finished._replace(result=confirming(self._results[finished.case], finished.result)))
                yield
        yield from self._add_inputs(progress)
        if sources:
            log.info(
                f"{len(sources)} of {counted(len(self._cases), 'case')} unaffected: no input has changed, "
                f"so the earlier result is copied. {ALL_VARIABLE}=1 measures all."
            )

    def _is_paired(self, case: Case) -> bool:
        return case.timed and not self._why_unpaired

    def _unaffected(self) -> dict[Case, Neighbour]:
        """A commit that is run again is measured again."""
        is_asked_for = measures_all() or setting() == "new-baseline" or self._options.get("profile")
        if not self._earlier or is_asked_for or self._run.flag("append_samples"):
            return {}
        left = (case for case in self._cases if not self._recording.was_measured(case))
        found = {case: self._earlier.with_same_inputs(case, self._is_paired(case)) for case in left}
        return {case: source for case, source in found.items() if source}

    def _may_have_changed(self, finished: Finished) -> bool:
        """No later run may come to measure it, so this one has to confirm that."""
        result = finished.result
        if not (self._earlier and is_measured(result)) or self._run.flag("append_samples"):
            return False
        return getattr(result, "pairs", None) != 0 and bool(self._earlier.moved_from(finished.case, result))

    def _add_inputs(self, progress: Progress) -> Iterator[None]:
        """A case that has moved twice though they are the same has some that rlperf cannot see."""
        if not self._earlier:
            return
        measured = {case: result for case, result in self._results.items() if is_measured(result)}
        for case, inputs in self._earlier.inputs(list(measured), progress):
            moved = self._earlier.moved_from(case, measured[case]) if measured[case].first else []
            if same := [one for one in moved if one.inputs == inputs]:
                commit = same[0].file.header.commit_hash[:8]
                log.warning(f"{case.name} has moved, though all that it is seen to use is as at {commit}.")
            else:
                self._recording.add_inputs(case, inputs)
            yield

    def costs(self, name: str) -> list[float | None]:
        """For `asv find`, which takes larger as worse and steps around None. A hang costs its timeout."""
        costs: list[float | None] = []
        for case in cases_of(self._benchmarks[name], self._run.workspace.todays_files):
            result = self._recording.fresh[name].get(case.params)
            if is_measured(result):
                costs.append(-result.value if case.higher_is_better else result.value)
            else:
                has_hung = case.timed and isinstance(result, Failed) and result.cause.startswith("hung")
                costs.append(
                    suites.timeout(self._head, case.with_attributes(self._options.get("extra_params") or {}))
                    if has_hung
                    else None
                )
        return costs

    def _measured(self, cases: Sequence[Case], progress: Progress) -> Iterator[Finished]:
        """Either all of `cases` have a result from this run, or none."""
        cooling, promotes = Cooling(), setting() == "new-baseline"
        if self._options.get("quick"):
            yield from (as_unpaired(run_once(self._head, case), "a quick run") for case in cases)
            return
        unpaired = [case for case in cases if not self._is_paired(case)]
        yield from measure_unpaired(self._head, unpaired, self._why_unpaired or "", progress, cooling)
        if len(unpaired) < len(cases):
            aims = {
                case: Aim(self._settings[case.benchmark], self._recording.earlier(case), promotes)
                for case in cases
                if case.timed
            }
            points = Points(self._run, self._env, progress, cooling)
            yield from (
                points.again(aims, self._results)
                if aims.keys() <= self._results.keys()
                else points.measure(aims)
            )

    def _add(self, finished: Finished) -> None:
        case, result, name = finished.case, finished.result, finished.case.benchmark
        if isinstance(result, Failed):
            details = finished.traceback if self._options.get("show_stderr") else ""
            self._remarks[name].append(f"{case.name} failed: {result.cause}\n{details}".strip())
        elif is_measured(result):
            remarks = [result.remark]
            self._drawbacks.update(filter(None, [conditions_of(result).drawbacks]))
            if not suites.has_other_version(self._head, case) and (
                helper := suites.replaced_helper(self._head, case)
            ):
                remarks.append(
                    f"it ran today's benchmarks, so a change to the commit's own {helper} is not measured"
                )
                result = result._replace(remark="; ".join(filter(None, remarks)))
            if case.timed and not self._why_unpaired and not self._options.get("quick"):
                remarks.append(getattr(result, "reason", None))
            for change in getattr(result, "output_changes", None) or ():
                if change.verdict in (DIFFERS, UNREPEATABLE):
                    remarks.append(f"its output is not that of {change.commit[:8]}: {change.note}")
            self._remarks[name] += [f"{case.name}: {remark}" for remark in remarks if remark]
        self._too_wide[case] = self._settings[name].complaint(result, self._benchmarks[name])
        self._recording.add(self._benchmarks[name], case.params, result, finished.seconds)
        self._results[case] = self._recording.fresh[name][case.params]
        self._count(case)

    def _count(self, case: Case) -> None:
        self._left[case.benchmark] -= 1
        if not self._left[case.benchmark]:
            self._finish(self._benchmarks[case.benchmark])

    def _finish(self, benchmark: dict[str, Any]) -> None:
        name = benchmark["name"]
        if self._options.get("profile") and (profile := self._profile(name)):
            self._recording.add_profile(name, profile)
        for _ in range(max(each.get("rounds", 1) for each in self._benchmarks.values())):
            log.step()  # asv's percentage counts rounds
        log.info(name, reserve_space=True)
        log_benchmark_result(self._recording.show(benchmark), benchmark)
        for remark in dict.fromkeys(self._remarks[name]):
            log.info(remark)

    def _profile(self, name: str) -> bytes | None:
        """cProfile's data for `asv run --profile`, over a benchmark's cases."""
        profiles = []
        for case in self._cases:
            if case.benchmark == name and not case.quantity:
                path = Path(tempfile.mkdtemp(dir=self._head.temp), "profile")
                with contextlib.suppress(BenchmarkError), opened_apart([self._head], case) as (runner,):
                    runner.call("write_cprofile", str(path))
                    profiles.append(path.read_bytes())
        return _combine_profile_data(profiles)
