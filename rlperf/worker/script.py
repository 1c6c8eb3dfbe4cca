"""Runs in a script's main process, before the script: it takes turns, times the imports, and reports.

It imports only modules that are built into Python, so that the script's own imports take their usual time.
"""

from __future__ import annotations

import _frozen_importlib
import _frozen_importlib_external
import _signal
import _thread
import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Of CPU time, so that no sleep is cut short. Python runs the handler only between native calls.
_TURN_SECONDS = 0.003
_IDLE_SECONDS = 0.012  # long enough for the system to account for a running thread
_LONGEST_SPIN = 0.5
_TURN_PER_WAIT = 3  # for a side that waits for its threads to stop spinning, so that it mostly runs
_SMALLEST_HEAP = 8 * 2**20  # in which PyTorch keeps tensors on a Mac's GPU; Metal holds less without any
_SPINS = bool(os.environ.pop("RLPERF_SIDE_SPINS", ""))
_REPORT, _SAMPLER, *_PIPES = os.environ.pop("RLPERF_SIDE_SCRIPT").split("\n")
_PID, _MAIN_THREAD = os.getpid(), _thread.get_ident()
_LIBRARY = os.path.dirname(os.__file__)
_now, _cpu, _thread_cpu = time.perf_counter, time.process_time, time.thread_time
_bootstrap: Any = _frozen_importlib


class _State:
    waiting: tuple[float, float | None] = 0.0, None  # the seconds so far, and when the present wait began
    is_importing = False
    switched_at = 0.0
    seconds = {False: 0.0, True: _cpu()}  # by whether it was importing; Python's own start counts as that
    background = cpu_while_waiting = 0.0
    queues_work = False
    imported: set[str] = set()
    sampler: Any = None


class _Clock:
    """One that stands still while the other side has its turn."""

    __module__ = "time"

    def __init__(self, name: str) -> None:
        self.__name__ = self.__qualname__ = name
        self.__wrapped__, self._in_nanoseconds = getattr(time, name), name.endswith("_ns")

    def __call__(self) -> Any:
        while True:
            waiting = _State.waiting
            value, (waited, since) = self.__wrapped__(), waiting
            if since is not None:
                waited += _now() - since
            if waiting is _State.waiting:  # or a turn has ended in between
                return value - (round(waited * 1e9) if self._in_nanoseconds else waited)

    def __reduce__(self) -> str:
        return self.__name__


_own_time = _Clock("perf_counter")


def _other_threads_cpu() -> float:
    return _cpu() - _thread_cpu()


def _let_threads_rest() -> float:
    """Returns how long that took."""
    start = _now()
    while _now() < start + _LONGEST_SPIN:
        before, since = _other_threads_cpu(), _now()
        while _now() < since + _IDLE_SECONDS:
            time.sleep(0)  # a longer sleep can end 150 ms late on a virtual Mac
        if _other_threads_cpu() - before < (_now() - since) / 20:
            break
    return _now() - start


def _wait_for_turn(*_: Any) -> None:
    own, waited, turn = _own_time(), _State.waiting[0], _TURN_SECONDS
    _State.waiting = waited, (since := _now())
    cpu, others = _cpu(), _other_threads_cpu()
    try:
        if _SPINS and not _State.is_importing:
            turn, others = _TURN_PER_WAIT * _let_threads_rest(), _other_threads_cpu()
        importing = _State.seconds[True] - _BEFORE + (own - _State.switched_at) * _State.is_importing
        os.write(int(_PIPES[0]), b"%f %f" % (importing, own - _START - importing))
        core = os.read(int(_PIPES[1]), 1)
        if sys.platform == "linux" and core:  # as `move_to_core` in machine.py
            cores = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, [cores[core[0] % len(cores)]])
            os.sched_setaffinity(0, cores)
    finally:
        _State.cpu_while_waiting += _cpu() - cpu
        _State.background += 0 if _State.is_importing else max(_other_threads_cpu() - others, 0)
        _State.waiting = waited + _now() - since, None
        _signal.setitimer(_signal.ITIMER_PROF, turn)


def _switch(is_importing: bool) -> bool:
    """Returns whether it was importing before."""
    now, before = _own_time(), _State.is_importing
    _State.seconds[before] += now - _State.switched_at
    _State.is_importing, _State.switched_at = is_importing, now
    return before


def _during(is_importing: bool, function: Any, *arguments: Any) -> Any:
    if _thread.get_ident() != _MAIN_THREAD:
        return function(*arguments)
    before = _switch(is_importing)
    try:
        return function(*arguments)
    finally:
        _switch(before)


def _before(owner: Any, name: str, action: Any) -> None:
    original = getattr(owner, name)

    def replacement(*arguments: Any, **options: Any) -> Any:
        action()
        return original(*arguments, **options)

    replacement.__module__, replacement.__qualname__ = owner.__name__, name
    setattr(owner, name, replacement)


def _import(name: str, *more: Any, original: Any = _bootstrap._find_and_load) -> Any:
    is_new = name not in sys.modules
    if not _State.is_importing:
        _State.imported.add(name.partition(".")[0])
    module = _during(True, original, name, *more)
    if is_new and name == "mlx.core" and hasattr(module, "async_eval"):
        _before(module, "async_eval", lambda: setattr(_State, "queues_work", True))
    return module


def _run_module(
    loader: Any, module: Any, original: Any = _frozen_importlib_external.SourceFileLoader.exec_module
) -> None:
    """The body of one of the project's own modules is no start-up, since it may do all of the training."""
    if "-packages" in loader.path or loader.path.startswith(_LIBRARY):
        original(loader, module)
    else:
        _during(False, exec, loader.get_code(module.__name__), vars(module))


def _torch_used_gpu() -> bool:
    try:
        torch = sys.modules["torch"]
        on_metal = torch.mps.is_available() and torch.mps.driver_allocated_memory() >= _SMALLEST_HEAP
        return bool(on_metal or torch.cuda.is_initialized())
    except (KeyError, AttributeError):
        return False


def _linux_figures() -> tuple[int, float]:
    """The peak memory, which `getrusage` would count from the parent's size, and the waiting for a core."""
    with open("/proc/self/status", "rb") as status:
        peak = next(1024 * int(line.split()[1]) for line in status if line.startswith(b"VmHWM:"))
    queued = 0.0
    for thread in os.listdir("/proc/self/task"):
        try:
            with open(f"/proc/self/task/{thread}/schedstat", "rb") as figures:
                queued += int(figures.read().split()[1]) / 1e9
        except OSError:  # the thread has just ended, or this kernel does not count it
            pass
    return peak, queued


def _mac_peak() -> int:
    """The largest footprint. Unlike the resident size, it counts GPU and compressed memory."""
    import ctypes

    usage = (ctypes.c_uint64 * 37)()  # rusage_info_v4, whose ri_lifetime_max_phys_footprint is the 31st
    if ctypes.CDLL(None).proc_pid_rusage(_PID, 4, usage):
        raise OSError("macOS does not report this process's peak memory")
    return int(usage[30])


def _report() -> None:
    if os.getpid() != _PID:
        return
    _signal.setitimer(_signal.ITIMER_PROF, 0)
    if _thread.get_ident() == _MAIN_THREAD:
        _signal.signal(_signal.SIGPROF, _signal.SIG_IGN)
    _switch(False)
    running, start_up, imported = _State.seconds[False], _State.seconds[True], sorted(_State.imported)
    cpu, times = _cpu() - _State.cpu_while_waiting, os.times()
    if _State.sampler:
        _State.sampler.stop()
    peak, queued = _linux_figures() if sys.platform == "linux" else (_mac_peak(), 0)
    found = {
        "running": running,
        "start_up": start_up,
        "peak_memory": peak,
        "asleep": max(running + start_up - cpu - queued, 0),
        "background": _State.background,
        "children": times.children_user + times.children_system,
        "queues_work": _State.queues_work or _torch_used_gpu(),
        "imported": imported,
        "stacks": list(_State.sampler.stacks.items()) if _State.sampler else [],
    }
    with open(_REPORT, "w") as file:
        file.write(ascii(found))


if _SAMPLER:
    import runpy

    _State.sampler = runpy.run_path(_SAMPLER)["Sampler"]()
    _State.sampler.start()
atexit.register(_report)  # it runs last, after the script's threads have ended
_before(os, "_exit", _report)
_bootstrap._find_and_load = _import
_frozen_importlib_external.SourceFileLoader.exec_module = _run_module  # type: ignore[method-assign, assignment]
_BEFORE = _State.seconds[True]
_START = _State.switched_at = _own_time()
if _PIPES:
    for _name in "time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns":
        setattr(time, _name, _Clock(_name))
    for _pipe in _PIPES:
        os.set_inheritable(int(_pipe), False)
    _signal.signal(_signal.SIGPROF, _wait_for_turn)
    _signal.siginterrupt(_signal.SIGPROF, False)
    _wait_for_turn()
