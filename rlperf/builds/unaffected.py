"""Which of a commit's cases `asv run` need not measure, which it measures twice, and each one's inputs."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from rlperf import _quantities
from rlperf._heartbeat import Progress
from rlperf.builds.invocation import Invocation
from rlperf.history.ledger import Key
from rlperf.history.neighbours import Neighbour, Neighbours, has_moved
from rlperf.history.records import Measured, Paired
from rlperf.measuring.inputs import Finder, Found, are_on
from rlperf.model.cases import Case
from rlperf.model.inputs import Inputs
from rlperf.outputs.plans import LONG_RUN


class Earlier:
    """What the measured commits around one say of its cases."""

    def __init__(self, run: Invocation, env: Any) -> None:
        self._run, self._head, self._lineage = run, run.side(env), run.lineages[env.name]
        self._neighbours = Neighbours(run.machine_dir, self._lineage, run.line_through(self._head.commit))

    def with_same_inputs(self, case: Case, is_paired: bool) -> Neighbour | None:
        """One whose result could stand for the case here."""
        series = self._run.ledger.current_series(Key.of(self._lineage, case)) if is_paired else None
        for one in self._neighbours.of(case):
            is_alike = isinstance(one.result, Paired) == is_paired and not one.result.failure
            if is_alike and getattr(one.result, "series", None) == series and self._shares_inputs(case, one):
                return one
        return None

    def _shares_inputs(self, case: Case, one: Neighbour) -> bool:
        return bool(one.inputs and are_on(self._head, case, one.inputs))

    def moved_from(self, case: Case, result: Measured) -> list[Neighbour]:
        threshold = None
        with contextlib.suppress(ValueError):
            threshold = _quantities.share(case.threshold or "")
        return [one for one in self._neighbours.of(case) if has_moved(one.result, result, threshold)]

    def inputs(self, cases: Sequence[Case], progress: Progress) -> Iterator[tuple[Case, Inputs]]:
        """Those that can be known. They are found anew only if no neighbour has them, nor the cache."""
        with Finder(self._run.workspace.tree, LONG_RUN).saving() as finder:
            for number, case in enumerate(cases):
                shared = (one.inputs for one in self._neighbours.of(case) if self._shares_inputs(case, one))
                if inputs := next(shared, None):
                    finder.remember(case, Found(inputs))
                    yield case, inputs
                    continue
                progress(f"{number} of {len(cases)} cases have their inputs; finding those of {case.name}")
                found = finder.remembered(self._head, case)
                if found := found if found and not found.is_skipped else finder.find(self._head, case):
                    yield from [(case, found.inputs)] * (not found.is_skipped)
