"""Does an env slow down, or leak, as it runs?"""

import contextlib
import gc
import time
from dataclasses import dataclass
from itertools import pairwise
from statistics import linear_regression, median

import psutil

from rlperf import _machine
from rlperf._text import bytes_text, seconds_text
from rlperf.timing.measurement import Measurement
from rlperf.timing.reference import reference_work
from rlperf.timing.sampling import BatchTimer
from rlperf.timing.statistics import block_means
from rlperf.timing.workloads import Batch, Call, Workload

_WINDOWS = 12
_SLOWER = 1.2  # the last third over the first
_LEAK_BYTES = 2**18  # in each half of the run; allocators grow in steps of about this size
_NOTABLE_BYTES = 2**22


@dataclass(frozen=True)
class Soak:
    seconds: float
    steps: int
    first_seconds: float  # per step, in the first and the last twelfth
    last_seconds: float
    slows_down: bool
    growth_bytes: int  # with child processes; resident, or on a Mac the whole footprint
    bytes_per_step: float
    leaks: bool
    warnings: list[str]


def memory() -> int:
    own, total = psutil.Process(), 0
    for process in (own, *own.children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            total += _machine.memory_of(process)
    return total


def _rises(values: list[float], factor: float) -> bool:
    third = len(values) // 3
    first, last = values[:third], values[-third:]
    return median(last) > factor * median(first) and sorted(last)[1] > sorted(first)[-2]


def signs_of_wear(timed: Measurement, growth: int) -> list[str]:
    """A hint from an ordinary measurement, which is too short to be sure."""
    blocks, signs = block_means(timed.samples, timed.counts, 6), []
    if len(timed.samples) >= 24 and blocks[-1] > 1.5 * blocks[0] and all(a < b for a, b in pairwise(blocks)):
        first, last = seconds_text(blocks[0]), seconds_text(blocks[-1])
        signs.append(f"a step drifted from {first} to {last}, so the mean depends on --duration")
    if growth > _NOTABLE_BYTES:
        signs.append(f"memory grew by {bytes_text(growth)} while it stepped")
    return [f"{sign}; --soak 30s tells whether it slows down or leaks" for sign in signs]


def soak(steps: Workload, seconds: float) -> Soak:
    """A fixed piece of work takes turns with the env, so that a machine which slows is not blamed on it."""
    window = seconds / _WINDOWS
    timer = BatchTimer(steps, min(window / 10, 0.02), min(window / 2, 0.5))
    reference, start = Call(reference_work), time.perf_counter()
    times: list[float] = []
    relative, counts, sizes, warnings = [], [0], [memory()], []
    short_of_memory = False
    while len(times) < _WINDOWS and not short_of_memory:
        total, usual, end = Batch(0.0, 0), [], time.perf_counter() + window
        while not total.units or (time.perf_counter() < end and not short_of_memory):
            batch = steps.run(timer.calls)
            total = total.plus(batch)
            usual.append(reference.run(1).seconds)
            if batch.seconds > 0.04:
                timer.calls = max(timer.calls // 2, 1)
            machine = psutil.virtual_memory()
            short_of_memory = machine.available < machine.total / 20
        gc.collect()
        times.append(total.seconds / total.units)
        relative.append(times[-1] / (sum(usual) / len(usual) or 1))
        counts.append(counts[-1] + total.units)
        sizes.append(memory())
    if short_of_memory:
        warnings.append("the soak ended early, since the machine had almost no memory left")
    slows = len(times) >= 6 and _rises(times, _SLOWER) and _rises(relative, _SLOWER)
    middle = len(sizes) // 2
    leaks = min(sizes[middle] - sizes[0], sizes[-1] - sizes[middle]) >= _LEAK_BYTES
    per_step, growth = linear_regression(counts, sizes).slope, sizes[-1] - sizes[0]
    if slows:
        warnings.append(
            f"it slows down: a step drifts from {seconds_text(times[0])} to {seconds_text(times[-1])}"
        )
    if leaks:
        warnings.append(f"it leaks about {bytes_text(per_step)} a step: memory grew by {bytes_text(growth)}")
    elapsed = time.perf_counter() - start
    return Soak(elapsed, counts[-1], times[0], times[-1], slows, growth, per_step, leaks, warnings)
