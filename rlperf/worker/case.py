"""Opening one case at a time, running it and closing it."""

from __future__ import annotations

import contextlib
import functools
import gc
import io
import itertools
import math
import os
import random
import re
import statistics
import sys
import time
from typing import Any

from ..timing.reference import reference_now
from . import runner
from .lines import Watch
from .machine import move_to_core
from .seeds import naming_the_seed, seed_was_read, seeded_benchmark
from .suite import load_cache

_HOME = os.getcwd()


class _State:
    """The case that is open."""

    def __init__(self, case: Any = None, is_timed: bool = False, padding: Any = ()) -> None:
        self.case, self.is_timed, self.padding = case, is_timed, padding
        self.work: Any = None  # takes a number of calls; gives seconds, units, and episodes that ended
        self.workload: Any = None  # if it is one of rlperf's classes
        self.watch = Watch([])
        self.recorder: Any = None
        self.sampler: Any = None


state = _State()


def arguments_of(case: Any) -> Any:
    return case._build_params() if hasattr(case, "set_cache") else case._current_params


def _asv_work(case: Any) -> Any:
    timer = case._get_timer(*arguments_of(case))
    # asv repeats the set-up before each call, and suites rely on it. A raw call needs a process of its own.
    if case._setups or type(case).__name__ == "TimerawBenchmark":
        return lambda calls: (sum(timer.timeit(1) for _ in range(calls)), calls, 0)
    return lambda calls: (timer.timeit(calls), calls, 0)


def _heap_padding(seed: int) -> list[bytes]:
    """Blocks to keep while a case is open, so that its arrays lie at other offsets in each pair.

    Otherwise all of a side's processes would have the same offsets, and those affect the speed of a copy.
    """
    sizes = random.Random(seed)
    # From the smallest size that Python leaves to `malloc`, to the largest that glibc takes from its heap.
    blocks = [bytes(int(2 ** sizes.uniform(9, 17))) for _ in range(64)]
    return blocks[::2]  # the others leave gaps


@naming_the_seed
def load_case(
    name: str,
    params: list[str],
    timed: bool,
    cache: str | None,
    attributes: dict[str, Any],
    seed: int,
    changed: list[Any],
) -> None:
    """The statements of the `changed` files are watched until the case's output has been recorded."""
    global state
    watch = Watch(changed)
    os.chdir(cache or _HOME)
    runner._aux.set_cpu_affinity_from_params(attributes)
    padding = _heap_padding(seed) if timed else []  # for the arrays that its module makes
    case = seeded_benchmark(name, attributes, seed)
    grid = list(itertools.product(*case.params))
    if tuple(params) not in grid:
        raise ValueError(
            "its parameters differ from one process to the next; give them a fixed value and repr"
        )
    case.set_param_idx(grid.index(tuple(params)))
    if cache:
        load_cache(case)
    padding += _heap_padding(seed) if timed else []
    state = _State(case, timed, padding)
    state.watch = watch


@naming_the_seed
def set_up() -> dict[str, Any]:
    case, timed = state.case, state.is_timed
    with contextlib.redirect_stdout(io.StringIO()) as said:
        skipped = case.do_setup()
    if skipped:
        reason = re.search(r"""asv: skipped: \w+\((["'])(.*)\1\)""", said.getvalue())
        return {"skipped": reason[2] if reason else "skipped by its set-up"}
    workload = case.func.__self__.prepared if timed and hasattr(case.func, "work_unit") else None
    if timed:
        state.work = _asv_work(case) if workload is None else workload.run
    env = getattr(workload, "env", None) if getattr(workload, "unit", None) == "step" else None
    state.workload = workload
    if env is None:
        return {"steps_env": False, "episode_limit": None}
    from ..targets.kinds import time_limit

    facts = getattr(case.func.__self__, "rlperf_facts", None)
    return {"steps_env": True, "episode_limit": time_limit(env), "facts": facts}


def _may_skip(function: Any) -> Any:
    @functools.wraps(function)
    def skipping(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except runner.mark.SkipNotImplemented as error:
            return {"skipped": str(error) or "skipped by the benchmark"}

    return skipping


@naming_the_seed
@_may_skip
def run(sizes: list[int], with_reference: bool, core: int | None) -> list[Any]:
    """A batch of calls for each of `sizes`; their wall time and CPU time; the fixed workload's time."""
    if core is not None:
        move_to_core(core)
    before = reference_now() if with_reference else 0
    cpu, start = time.process_time(), time.perf_counter()
    with state.sampler or contextlib.nullcontext():
        batches = [state.work(size) for size in sizes]
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu
    reference = math.sqrt(before * reference_now()) if with_reference else 0
    return [[[float(batch[0]), int(batch[1]), int(batch[2])] for batch in batches], wall, cpu, reference]


@naming_the_seed
@_may_skip
def tracked_value() -> dict[str, Any]:
    value, samples = state.case.do_run(), []
    if type(state.case).__name__ == "PeakMemBenchmark" and sys.platform == "linux":
        # On Linux, the peak that asv reads starts from the size of the process that started this one.
        with open("/proc/self/status") as status:
            value = next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM:"))
    if isinstance(value, dict) and "samples" in value:
        samples = list(map(float, value["samples"]))
        value = statistics.median(samples)
    for number in [value, *samples]:
        if not hasattr(number, "__float__") or not math.isfinite(number):
            shown = "NaN" if number != number else repr(number)[:60]
            raise ValueError(f"it returned {shown}, which is no finite number")
    return {"value": value if type(value) is int else float(value), "samples": samples}


def close_case() -> bool:
    """Returns whether the case took the seed."""
    global state
    state.watch.stop()
    case, state = state.case, _State()
    if case:
        case.do_teardown()
    gc.collect(1)
    return seed_was_read()
