"""Comparing the kernels, and pairing work whose true ratio is known, on each device."""

import ast
import contextlib
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rlperf._conditions import Conditions, worst
from rlperf._heartbeat import Progress
from rlperf._processes import Worker, WorkerError
from rlperf.measuring import scheduler, suites
from rlperf.model.outcomes import Outcome, Task
from rlperf.model.sides import Location, Side
from rlperf.model.suite_files import SuiteFiles
from rlperf.scripts import confinement
from rlperf.stats.estimates import MIN_PAIRS, Interval, estimate
from rlperf.stats.stopping import MAX_PAIRS
from rlperf.survey.calibration import confined

SECONDS = 80  # for all the pairs
_SUITE = Path(__file__).with_name("suite")
_KERNELS = "rlperf.survey.calibration.kernels"
_KERNEL_SECONDS = 300
_ERROR_RATE = 0.05  # for all cases together, as in a check
_TRUE_RATIOS = {"none": 1.0, "planted": 1.1}


@dataclass(frozen=True)
class KernelResult:
    device: str
    kernel: str
    error: str | None  # None if it agrees with its portable form


@dataclass(frozen=True)
class PairedResult:
    device: str
    work: str
    true_ratio: float
    pairs: int
    error: str | None = None  # why there is no interval
    ratio: float | None = None
    interval: Interval | None = None
    pair_sd: float | None = None  # the standard deviation of one pair's log ratio
    remark: str = ""


@dataclass(frozen=True)
class Calibration:
    devices: list[str]
    kernels: list[KernelResult]
    paired: list[PairedResult]
    conditions: Conditions  # the worst in which a pair was taken
    confinement: str | None  # what is wrong with that of scripts; None if it was proved

    @property
    def has_failed(self) -> bool:
        errors = [one.error for one in self.kernels] + [one.error for one in self.paired]
        return any(errors) or bool(self.confinement and confinement.is_on())

    def errors(self, device: str) -> tuple[float, float] | None:
        """As shares of the true ratios: the largest error, and the largest that an interval allows."""
        found = [one for one in self.paired if one.device == device]
        if not found or any(one.error for one in found):
            return None

        def error(ratio: float | None, one: PairedResult) -> float:
            return math.exp(abs(math.log((ratio or 1) / one.true_ratio))) - 1

        return (
            max(error(one.ratio, one) for one in found),
            max(error(end, one) for one in found for end in one.interval or ()),
        )

    def threshold(self, device: str) -> float | None:
        """The smallest, in whole percent, that has every interval within it of the truth."""
        errors = self.errors(device)
        return errors and max(math.ceil(100 * errors[1]), 1) / 100


def _compare_kernels(device: str, progress: Progress) -> Iterator[KernelResult]:
    variables = os.environ | {"MLX_ENABLE_TF32": "0"}  # from the M5 on, products would be less exact
    with contextlib.ExitStack() as workers:
        worker = workers.enter_context(Worker(_KERNELS, env=variables))
        for name in worker.call("names", _KERNEL_SECONDS, device):
            progress(f"comparing the two forms of {name} on the {device}")
            try:
                agrees = worker.call("agrees", _KERNEL_SECONDS, device, name)
                yield KernelResult(device, name, None if agrees else "it disagrees with its portable form")
            except WorkerError as error:
                yield KernelResult(device, name, str(error))
                worker.close()
                worker = workers.enter_context(Worker(_KERNELS, env=variables))


def _side(name: str, scratch: Path) -> Side:
    location = Location(_SUITE, os.environ | {"RLPERF_CALIBRATION_SIDE": name}, {})
    (scratch / name).mkdir()
    return Side(name, "", sys.executable, scratch / name, lambda _: location)


def _result(found: Outcome, work: str, cases: int) -> PairedResult:
    device, change = map(ast.literal_eval, found.case.params)
    known = device, work, _TRUE_RATIOS[change], len(found.pairs)
    if cause := found.error or found.unpairable:
        return PairedResult(*known, str(cause))
    if len(found.pairs) < MIN_PAIRS:
        return PairedResult(*known, f"the time ran out before it had {MIN_PAIRS} pairs")
    ratio = estimate(found.pairs, _ERROR_RATE / cases)
    pair_sd = statistics.stdev(math.log(new / old) for old, new in found.pairs)
    return PairedResult(*known, None, ratio.ratio, ratio.interval, pair_sd, found.traits.remark)


def _pair(devices: list[str], progress: Progress) -> tuple[list[PairedResult], Conditions]:
    with tempfile.TemporaryDirectory(prefix="rlperf-") as scratch:
        sides = [_side(name, Path(scratch)) for name in ("base", "head")]
        suite = suites.discover(sides[1], SuiteFiles(_SUITE))
        if cause := next(iter(suite.import_errors.values()), None):
            raise RuntimeError(f"the calibration's benchmarks do not import: {cause}")
        latest = {c: Outcome(c) for c in suite.cases.values() if ast.literal_eval(c.params[0]) in devices}
        tasks = [Task(case, lambda so_far: len(so_far.samples) >= MAX_PAIRS) for case in latest]
        with contextlib.closing(scheduler.run(sides, tasks, time.monotonic() + SECONDS)) as outcomes:
            for found in outcomes:
                latest[found.case] = found
                progress(
                    f"pairing for {SECONDS} s; {sum(len(one.pairs) for one in latest.values())} pairs so far"
                )
    summaries = {benchmark["name"]: benchmark["summary"] for benchmark in suite.benchmarks}
    results = [_result(found, summaries[case.benchmark], len(latest)) for case, found in latest.items()]
    return sorted(results, key=lambda result: result.device), worst(one.conditions for one in latest.values())


def calibrate(progress: Progress) -> Calibration:
    try:
        with Worker(_KERNELS) as worker:
            devices = worker.call("devices", _KERNEL_SECONDS)
    except WorkerError as error:
        raise RuntimeError(f"the calibration needs MLX, which does not load here: {error}") from None
    kernels = [result for device in devices for result in _compare_kernels(device, progress)]
    progress("trying to write from a confined script")
    problem = confined.problem()
    return Calibration(devices, kernels, *_pair(devices, progress), problem)
