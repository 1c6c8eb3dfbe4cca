"""Recording and comparing outputs in this process."""

import itertools
import tempfile
from types import SimpleNamespace

from rlperf.outputs import comparing, recording
from rlperf.timing.env_workloads import stepping


def compare(old, new, workload=stepping, runs=1, rows=1000):
    """`old` and `new` make an env for `workload`; or, if that is None, they are the calls."""
    with tempfile.TemporaryDirectory() as folder:
        numbers, sides, times = itertools.count(), [], set()
        for make in old, new:
            sides.append([f"{folder}/{next(numbers)}" for _ in range(runs)])
            for path in sides[-1]:
                work = (workload(make()), None) if workload else (None, make)
                found = recording.record(SimpleNamespace(masks=True), *work, None, 0, rows, path)
                times.update(found["times"])
        return comparing.verdict(*sides, found["unit"], sorted(times))
