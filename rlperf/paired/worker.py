"""Runs one case at a time, inside a side's environment.

That may hold no rlperf, an older one, or an older Python, so this imports only asv's runner.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import gc
import importlib
import importlib.util
import io
import itertools
import json
import math
import os
import pkgutil
import random
import re
import runpy
import statistics
import sys
import threading
import time
import traceback
from importlib.machinery import SourceFileLoader
from typing import Any

from asv_runner import discovery, setup_cache
from asv_runner import run as asv_run
from asv_runner._aux import set_cpu_affinity_from_params
from asv_runner.benchmarks import _base
from asv_runner.benchmarks.mark import SkipNotImplemented

_HOME = os.getcwd()
_SEED = "RLPERF_SEED"
_SUITE, _ALIASES = json.loads(os.environ["RLPERF_SIDE_SUITE"])
_reference_work = runpy.run_path(os.environ["RLPERF_SIDE_REFERENCE"])["reference_work"]
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"| at 0x[0-9a-fA-F]+|, |.""", re.DOTALL)


class _State:
    """The case that is open."""

    def __init__(self, case: Any = None) -> None:
        self.case = case
        self.work: Any = None  # takes a number of calls; gives seconds, units, and episodes that ended
        self.workload: Any = None  # if it is one of rlperf's classes
        self.episode_limit: int | None = None
        self.sampler: Any = None
        self.padding: list[bytes] = []


class _Listed(str):
    """The name of a variable that is only being copied with all the others."""


class _Variables(type(os.environ)):  # type: ignore[misc]
    """It notices that the seed is asked for."""

    seed_was_read = False

    def __iter__(self) -> Any:
        return map(_Listed, super().__iter__())

    def __getitem__(self, name: str) -> Any:
        if name == _SEED and type(name) is str:
            _Variables.seed_was_read = True
        return super().__getitem__(name)


_state = _State()
_seeded_modules: set[str] = set()  # those that read the seed as they were imported
os.environ.__class__ = _Variables


def _stable_repr(value: Any) -> str:
    """A parameter's repr, without what differs between processes: addresses, paths and the order of sets."""
    text = repr(value)
    for path, alias in _ALIASES.items():
        text = text.replace(path, alias)
    stack = [[""]]  # the items so far, for each bracket that is open
    for token in _TOKEN.findall(text):
        if token in "([{":
            stack[-1][-1] += token
            stack.append([""])
        elif token in ")]}" and len(stack) > 1:
            items = stack.pop()
            if token == "}" and not any(": " in item for item in items):
                items.sort(key=lambda item: (len(item), item))
            stack[-1][-1] += ", ".join(items) + token
        elif token == ", ":
            stack[-1].append("")
        elif not token.startswith(" at 0x"):
            stack[-1][-1] += token
    return "".join(map(", ".join, stack))


def _write_bytecode(
    loader: Any, path: str, *more: Any, write: Any = SourceFileLoader.set_data, **options: Any
) -> None:
    """A suite that is not part of the project runs from the user's own folder, which is to stay as it is."""
    if not path.startswith(_SUITE + os.sep):
        write(loader, path, *more, **options)


_base._repr_no_address = _stable_repr
SourceFileLoader.set_data = _write_bytecode  # type: ignore[method-assign, assignment]


def _import_errors(name: str) -> dict[str, str]:
    try:
        module = importlib.import_module(name)
    except BaseException as error:
        return {name: traceback.format_exception_only(type(error), error)[-1].strip()}
    children = pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")
    return {key: text for child in children for key, text in _import_errors(child.name).items()}


def _described(benchmark: Any) -> dict[str, Any]:
    plain = (str, int, float, list, dict, bool)
    found = {
        key: value for key, value in vars(benchmark).items() if isinstance(value, plain) and key[0] != "_"
    }
    declared = _base._get_first_attr(benchmark._attr_sources, "higher_is_better", None)
    if declared not in (None, True, False):
        raise ValueError(f"{benchmark.name}: higher_is_better must be True or False, not {declared!r}")
    found.update({} if declared is None else {"higher_is_better": bool(declared)})
    # Unlike asv's own attributes, these are not taken from the module, where such names are common.
    sources = [source for source in benchmark._attr_sources if not isinstance(source, type(sys))]
    for key in "precision", "budget", "threshold", "gives_up_at":
        if (value := _base._get_first_attr(sources, key, None)) is not None:
            found[key] = value.item() if getattr(value, "shape", None) == () else value
    return json.loads(json.dumps(found, skipkeys=True, default=repr))


def discover() -> list[Any]:
    """The benchmarks, as benchmarks.json describes them, and the modules that do not import."""
    discovery.update_sys_path(_SUITE)
    errors = _import_errors(os.path.basename(_SUITE))
    return [list(map(_described, discovery.disc_benchmarks(_SUITE, ignore_import_errors=True))), errors]


def make_cache(name: str, folder: str) -> None:
    os.chdir(folder)
    setup_cache._setup_cache((_SUITE, name, "{}"))


def _load_cache(case: Any) -> None:
    """The cache is asv's own file, so asv's runner reads it, for a stand-in that then skips itself."""
    stand_in = copy.copy(case)
    stand_in.set_cache = getattr(case, "set_cache", None)
    stand_in.insert_param = case.insert_param
    stand_in.do_setup, stand_in.do_teardown = lambda: True, lambda: None
    asv_run.get_benchmark_from_name = lambda *_, **__: stand_in
    asv_run._run(("", "", "{}", "None", os.devnull))


def _arguments(case: Any) -> Any:
    return case._build_params() if hasattr(case, "set_cache") else case._current_params


def _asv_work(case: Any) -> Any:
    timer = case._get_timer(*_arguments(case))
    # asv repeats the set-up before each call, and suites rely on it. A raw call needs a process of its own.
    if case._setups or type(case).__name__ == "TimerawBenchmark":
        return lambda calls: (sum(timer.timeit(1) for _ in range(calls)), calls, 0)
    return lambda calls: (timer.timeit(calls), calls, 0)


class _FailedWithSeed(Exception):
    explains_itself = True


def _naming_the_seed(function: Any) -> Any:
    """So that a failure which only some seeds meet can be repeated."""

    @functools.wraps(function)
    def naming(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            if not _Variables.seed_was_read:
                raise
            cause = traceback.format_exception_only(type(error), error)[-1].strip()
            raise _FailedWithSeed(f"{cause} (with the seed {os.environ[_SEED]})") from error

    return naming


def _benchmark(name: str, attributes: dict[str, Any], seed: int) -> Any:
    os.environ[_SEED], _Variables.seed_was_read = str(seed), False
    case = discovery.get_benchmark_from_name(_SUITE, name, extra_params=attributes)
    module = getattr(case.func, "__self__", case.func).__module__
    if _Variables.seed_was_read:
        _seeded_modules.add(module)
    _Variables.seed_was_read = module in _seeded_modules
    base = getattr(sys.modules.get("rlperf.tracking.benchmark"), "_Tracked", None)
    if base and not hasattr(base, "seed"):  # the side holds an earlier release
        base.seed = functools.cached_property(lambda _: int(os.environ[_SEED]))
        base.seed.__set_name__(base, "seed")
    return case


def _heap_padding(seed: int) -> list[bytes]:
    """Blocks to keep while a case is open, so that its arrays lie at other offsets in each pair.

    Otherwise all of a side's processes would have the same offsets, and those affect the speed of a copy.
    """
    sizes = random.Random(seed)
    # From the smallest size that Python leaves to `malloc`, to the largest that glibc takes from its heap.
    blocks = [bytes(int(2 ** sizes.uniform(9, 17))) for _ in range(64)]
    return blocks[::2]  # the others leave gaps


@_naming_the_seed
def open_case(
    name: str, params: list[str], timed: bool, cache: str | None, attributes: dict[str, Any], seed: int
) -> dict[str, Any]:
    global _state
    os.chdir(cache or _HOME)
    set_cpu_affinity_from_params(attributes)
    padding = _heap_padding(seed) if timed else []  # for the arrays that its module makes
    case = _benchmark(name, attributes, seed)
    grid = list(itertools.product(*case.params))
    if tuple(params) not in grid:
        raise ValueError(
            "its parameters differ from one process to the next; give them a fixed value and repr"
        )
    case.set_param_idx(grid.index(tuple(params)))
    if cache:
        _load_cache(case)
    padding += _heap_padding(seed) if timed else []
    with contextlib.redirect_stdout(io.StringIO()) as said:
        skipped = case.do_setup()
    _state = _State(case)
    _state.padding = padding
    if skipped:
        reason = re.search(r"""asv: skipped: \w+\((["'])(.*)\1\)""", said.getvalue())
        return {"skipped": reason[2] if reason else "skipped by its set-up"}
    workload = case.func.__self__.prepared if timed and hasattr(case, "work_unit") else None
    if timed:
        _state.work = _asv_work(case) if workload is None else workload.run
    env = getattr(workload, "env", None) if getattr(workload, "unit", None) == "step" else None
    spec = getattr(env, "spec", None) or getattr(next(iter(getattr(env, "envs", ())), None), "spec", None)
    limit = getattr(spec, "max_episode_steps", None) or getattr(env, "max_episode_steps", None)
    _state.workload, _state.episode_limit = workload, limit if isinstance(limit, int) else None
    return {"steps_env": env is not None, "episode_limit": _state.episode_limit}


def record_output(recorder: str, *plan: Any) -> Any:
    """`recorder` is the folder of the parent's own code for this."""
    if (package := os.path.basename(recorder)) not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(package, os.path.join(recorder, "__init__.py"))
        sys.modules[package] = importlib.util.module_from_spec(spec)
    case, workload = _state.case, _state.workload

    def call_as_asv_does() -> Any:
        case.redo_setup()
        return case.func(*_arguments(case))

    call = call_as_asv_does if type(case).__name__ == "TimeBenchmark" else getattr(workload, "fn", None)
    record = importlib.import_module(f"{package}.outputs.recording").record
    return record(getattr(case.func, "__self__", None), workload, call, _state.episode_limit, *plan)


def _may_skip(function: Any) -> Any:
    @functools.wraps(function)
    def skipping(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except SkipNotImplemented as error:
            return {"skipped": str(error) or "skipped by the benchmark"}

    return skipping


def reference_seconds(calls: int) -> float:
    """The time of one call of the fixed workload."""
    start = time.perf_counter()
    for _ in range(calls):
        _reference_work()
    return (time.perf_counter() - start) / calls


def _reference_now() -> float:
    return min(reference_seconds(1), reference_seconds(1))  # the first may find cold caches


@_naming_the_seed
@_may_skip
def run(sizes: list[int], with_reference: bool) -> list[Any]:
    """A batch of calls for each of `sizes`; their wall time and CPU time; the fixed workload's time."""
    before = _reference_now() if with_reference else 0
    cpu, start = time.process_time(), time.perf_counter()
    with _state.sampler or contextlib.nullcontext():
        batches = [_state.work(size) for size in sizes]
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu
    reference = math.sqrt(before * _reference_now()) if with_reference else 0
    return [[[float(batch[0]), int(batch[1]), int(batch[2])] for batch in batches], wall, cpu, reference]


@_naming_the_seed
@_may_skip
def tracked_value() -> dict[str, Any]:
    value, samples = _state.case.do_run(), []
    if type(_state.case).__name__ == "PeakMemBenchmark" and sys.platform == "linux":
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


def _pause(seconds: float, now: Any = time.monotonic) -> float:
    """Returns how long it took. One longer sleep could end 150 ms late on a virtual Mac."""
    start = now()
    while now() < start + seconds:
        time.sleep(0)
    return now() - start


def background_share() -> float:
    """The share of a core that this process's other threads use while this one pauses."""
    _pause(0.0005)
    before = time.process_time() - time.thread_time()
    # Long enough for the system to account for a running thread; a Python thread may work in bursts.
    seconds = _pause(0.1 if threading.active_count() > 1 else 0.012)
    return (time.process_time() - time.thread_time() - before) / seconds


def write_cprofile(path: str) -> None:
    _state.case.do_profile(path)


def start_sampling(sampler_path: str) -> None:
    _state.sampler = runpy.run_path(sampler_path)["Sampler"]()


def sampled_stacks() -> dict[str, Any]:
    """With the project's folders: the suite, the checkout, and what was installed from a path or URL."""
    from importlib import metadata

    folders = [
        _SUITE,
        *(os.path.join(env, "project") for env in (sys.prefix, os.environ.get("ASV_ENV_DIR")) if env),
    ]
    for package in metadata.distributions():
        if package.read_text("direct_url.json"):
            tops = {file.parts[0] for file in package.files or () if file.suffix == ".py"} - {".."}
            folders += [str(package.locate_file(top)) for top in tops]
    return {"stacks": list(_state.sampler.stacks.items()), "project": folders}


def close_case() -> bool:
    """Returns whether the case took the seed."""
    global _state
    case, _state = _state.case, _State()
    if case:
        case.do_teardown()
    gc.collect(1)
    return _Variables.seed_was_read
