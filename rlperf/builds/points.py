"""One commit's timed cases for the history, with the earlier builds that those are compared with."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from asv.console import log

from rlperf._heartbeat import Progress
from rlperf.builds import rebuilding
from rlperf.builds.environments import describe
from rlperf.builds.invocation import Invocation
from rlperf.history import outputs, pairing
from rlperf.history.finished import Finished
from rlperf.history.ledger import Key
from rlperf.history.pairing import Aim, Unserved
from rlperf.history.records import Paired, Result
from rlperf.measuring.cooling import Cooling
from rlperf.measuring.outputs import compare, has_long_run
from rlperf.measuring.runners import record_apart
from rlperf.model.cases import Case
from rlperf.model.errors import BenchmarkError
from rlperf.model.sides import Side
from rlperf.outputs.plans import LONG_RUN, Plan
from rlperf.outputs.verdicts import UNREPEATABLE
from rlperf.sides import libraries


class Points:
    def __init__(self, run: Invocation, env: Any, progress: Progress, cooling: Cooling) -> None:
        self._run, self._head, self._progress, self._cooling = run, run.side(env), progress, cooling
        self._build = describe(env, self._head.commit, run.installed(self._head))
        self._key = functools.partial(Key.of, run.lineages[env.name])
        self._line = run.line_through(self._head.commit)
        self._nearest = functools.cache(lambda case: run.ledger.nearest(self._key(case), *self._line))
        self._neighbours: dict[str, Side | None] = {}  # by build
        run.ledger.builds[self._build.id] = self._build

    def measure(self, aims: Mapping[Case, Aim]) -> Iterator[Finished]:
        """Long runs wait until all are timed, as do changed outputs, which need another commit's build.

        After Ctrl-C, it still gives the cases that were timed.
        """
        waiting: list[Finished] = []
        try:
            for finished in self._timed(aims):
                case, result = finished.case, finished.result
                if isinstance(result, Paired) and case.may_have_output:
                    short = finished.recording
                    is_whole = short and not has_long_run(case, short)
                    result = outputs.with_fingerprint(result, short) if is_whole else result
                    finished = finished._replace(result=result)
                    if not (is_whole and self._is_settled(case, result)):
                        waiting.append(finished)
                        continue
                yield self._noted(finished)
            while waiting:
                result = self._with_output(waiting[0])
                yield self._noted(waiting.pop(0)._replace(result=result))
        except KeyboardInterrupt:
            yield from waiting
            raise

    def again(self, aims: Mapping[Case, Aim], firsts: Mapping[Case, Result]) -> Iterator[Finished]:
        """Their outputs are known already."""
        for finished in self._timed(aims, records=False):
            if isinstance(first := firsts[finished.case], Paired) and isinstance(finished.result, Paired):
                result = finished.result._replace(output=first.output, output_changes=first.output_changes)
                finished = finished._replace(result=result)
            yield self._noted(finished)

    def _noted(self, finished: Finished) -> Finished:
        self._run.ledger.add(self._key(finished.case), self._head.commit, finished.result)
        return finished

    def _plan(self, case: Case, plan: Plan | None = None) -> Plan:
        rows = outputs.rows_to_record(self._nearest(case))
        return (plan or Plan.among(self._run.case_count))._replace(least_rows=rows)

    def _timed(self, aims: Mapping[Case, Aim], *, records: bool = True) -> Iterator[Finished]:
        """Each case tries its baseline, then what could replace that, and in the end begins a series."""
        ledger, own = self._run.ledger, self._build.id
        left = {case: ledger.candidates(self._key(case)) for case in aims}
        while left:
            groups: dict[str, dict[Case, Aim]] = defaultdict(dict, {own: {}})  # by the baseline's build
            for case, candidates in left.items():
                baseline, ended = candidates.pop(0) if candidates else None, ledger.series(self._key(case))
                groups[baseline.build if baseline else own][case] = aims[case]._replace(
                    build=own,
                    baseline=baseline,
                    ended=sorted(ended),
                    recording=self._plan(case) if records else None,
                )
            for name in {
                case.benchmark for case, aim in groups[own].items() if aim.ended and not aim.baseline
            }:
                log.warning(f"No measured commit can be the baseline of {name}: a new series starts here.")
            for build, group in groups.items():
                for found in self._against(build, group):
                    if isinstance(found, Unserved):
                        cause = f"the baseline {ledger.builds[build].commit[:8]} cannot run {found.case.name}"
                        log.warning(f"{cause} ({found.error}). {rebuilding.BASELINE.without_it}")
                    else:
                        del left[found.case]
                        yield found

    def _against(self, build: str, group: Mapping[Case, Aim]) -> Iterator[Finished | Unserved]:
        if build == self._build.id:
            yield from pairing.measure_alone(self._head, group, self._progress, self._cooling)
        elif base := self._rebuilt(build, rebuilding.BASELINE, self._run.baselines):
            libraries.share(*(Path(self._run.installed(one).site_packages) for one in (base, self._head)))
            yield from pairing.measure_paired(base, self._head, group, self._progress, self._cooling)

    def _rebuilt(self, key: str, role: rebuilding.Role, built: dict[str, Side | None]) -> Side | None:
        run = self._run
        if key not in built and (build := run.ledger.builds.get(key)):
            env = rebuilding.rebuilt(run.conf, run.repo, build, run.own_config(build.commit), role)
            built[key] = env and run.side(env, f"the {role.name} {build.commit[:8]}")
        return built.get(key)

    def _was_unrepeatable(self, case: Case) -> bool:
        return any(one and one.output == UNREPEATABLE for one in self._nearest(case))

    def _is_settled(self, case: Case, result: Paired) -> bool:
        is_new = any(outputs.needs_comparing(result, one) for one in self._nearest(case))
        return not result.output or not (is_new or self._was_unrepeatable(case))

    def _with_output(self, finished: Finished) -> Paired:
        """Compared with those of the nearest measured commits, before it and after it."""
        case, result, head = finished.case, finished.result, self._head
        assert isinstance(result, Paired)
        self._progress(f"comparing the output of {case.name}")
        try:
            plan = self._plan(case)
            first = finished.recording or record_apart([head], case, plan)[0]
            if has_long_run(case, first):
                (first,) = record_apart([head], case, plan := self._plan(case, LONG_RUN))
            result = outputs.with_fingerprint(result, first)
            if self._was_unrepeatable(case):  # a second run spares a build
                is_repeated = record_apart([head], case, plan)[0].fingerprint.matches(first.fingerprint)
                result = result if is_repeated else result._replace(output=UNREPEATABLE)
        except BenchmarkError:
            return result
        earlier, later = (
            one if outputs.needs_comparing(result, one) else None for one in self._nearest(case)
        )
        if side := earlier and self._neighbour(earlier.build):
            result = outputs.with_comparison(result, side.commit, compare(side, head, case, plan), "head")
        if side := later and self._neighbour(later.build):
            result = outputs.with_comparison(result, side.commit, compare(head, side, case, plan), "base")
        return result

    def _neighbour(self, build: str) -> Side | None:
        return self._run.baselines.get(build) or self._rebuilt(build, rebuilding.NEIGHBOUR, self._neighbours)
