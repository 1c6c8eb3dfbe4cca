"""What comparing outputs adds to a check of identical code, on a sample of the suite."""

import random
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

from rlperf.check import gate
from rlperf.check.selection import Filter
from rlperf.paired import outputs
from rlperf.paired.runner import Runner
from tools.calibrate.project import Repository
from tools.calibrate.verdicts import Rows

_ONE_IN = 16
_ANY_CHANGE = 10  # as a threshold: each case stops at its first look, so the run is as short as it can be


def output_cost(repo: Repository, runs: int) -> Rows:
    """The time is taken inside one run, since two runs differ by more than it."""
    spent: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start, earlier = time.monotonic(), len(spent)
            try:
                return function(*arguments)
            finally:
                spent[earlier:] = [time.monotonic() - start]  # it includes any calls within it

        return call

    with (
        repo.built([r"^(?!planted|known)"], repo.first, repo.commit()) as ((base, head), cases),
        mock.patch.object(Runner, "record", timed(Runner.record)),
        mock.patch.object(outputs, "compare", timed(outputs.compare)),
    ):
        sample = random.Random(0).sample(cases, len(cases) // _ONE_IN)
        chosen = Filter(tuple(f"^{re.escape(case.name)}$" for case in sample))
        report, _ = gate.run(base, head, sample[0].files, gate.Options(chosen, _ANY_CHANGE))
    counts = Counter(row.output or "none" for row in report.cases if row.verdict != "skipped")
    share = sum(spent) / (report.seconds - sum(spent))
    yield (
        f"outputs, in a check of {counts.total()} cases",
        f"they add {share:.1%} to {report.seconds - sum(spent):.0f} s; {dict(counts)}",
    )
