"""The process in which a script is profiled. It runs it as `python FILE` or `python -m NAME` would."""

import atexit
import contextlib
import functools
import json
import os
import runpy
import signal
import sys
import types
from collections.abc import Callable
from typing import Any

from rlperf import _blas
from rlperf.profiling import hooks
from rlperf.profiling.sampler import Sampler
from rlperf.profiling.stacks import as_rows


def _before(owner: Any, name: str, action: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        action(*args)
        return original(*args, **kwargs)

    setattr(owner, name, replacement)


def _child_seconds() -> float:
    """The CPU time of the processes that it started, whether they have ended or not."""
    import psutil

    seconds = sum(os.times()[2:4])
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            seconds += sum(child.cpu_times()[:4])
    return seconds


def main() -> None:
    output, sys.argv = sys.argv[1], sys.argv[2:]
    name = sys.argv.pop(1) if sys.argv[0] == "-m" else None
    path, pid, sampler = os.path.abspath(sys.argv[0]), os.getpid(), Sampler()
    facts = {"interrupted": False, "own_alarm": False}

    def save(*_: Any) -> None:
        if os.getpid() == pid and sampler.stop():
            found = {
                key: getattr(hooks.count, key) for key in ("steps", "in_other_threads", "finished_lazy_env")
            }
            found["child_seconds"] = _child_seconds()
            found["blas"] = _blas.in_use() if "mlx.core" in sys.modules else None
            with open(output, "w", encoding="utf-8") as file:
                json.dump({**facts, **found, "stacks": as_rows(sampler.stacks)}, file)

    def terminate(*_: Any) -> None:
        facts["interrupted"] = True
        save()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    def forget_handler() -> None:
        if signal.getsignal(signal.SIGTERM) is terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGTERM, terminate)
    os.register_at_fork(after_in_child=forget_handler)

    def yield_alarm(wanted: bool) -> None:
        if wanted and os.getpid() == pid and sampler.release_alarm():
            facts["own_alarm"] = True

    _before(signal, "signal", lambda number=None, *_: yield_alarm(number == signal.SIGALRM))
    _before(signal, "setitimer", lambda which, *_: yield_alarm(which == signal.ITIMER_REAL))
    _before(signal, "alarm", lambda *_: yield_alarm(True))
    for ending in ("_exit", "execv", "execve"):
        _before(os, ending, save)
    atexit.register(save)  # which is after the script's threads have ended
    hooks.install()

    module = types.ModuleType("__main__")
    module.__file__ = path
    sys.modules["__rlperf_main__"], sys.modules["__main__"] = sys.modules["__main__"], module
    sys.path[: 0 if sys.flags.safe_path else 1] = [
        os.getcwd() if name else os.path.dirname(os.path.realpath(path))
    ]
    sampler.start()
    try:
        if name:
            runpy._run_module_as_main(name)  # type: ignore[attr-defined]  # what -m calls
        else:
            with open(path, "rb") as file:
                code = compile(file.read(), path, "exec", dont_inherit=True)
            exec(code, vars(module))
    except KeyboardInterrupt:
        facts["interrupted"] = True
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        own = error.__traceback__.tb_next if error.__traceback__ else None
        sys.excepthook(type(error), error.with_traceback(own), own)
        sys.exit(1)
