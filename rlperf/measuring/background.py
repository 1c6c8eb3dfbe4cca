"""Whether a side is idle while it waits for its turn. If it is not, it slows the other side."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from rlperf._machine import command_output
from rlperf.measuring.runners import Runner
from rlperf.model.errors import Unpairable

_IDLE_SHARE = 0.03  # of one core
_PATIENCE_SECONDS = 2


def _running_children(pid: int) -> set[str]:
    """Of the processes that a worker started, those that want a core right now."""
    if Path("/proc/self/stat").exists():
        table = []
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                table.append(
                    [path.name, *(path / "stat").read_bytes().rpartition(b")")[2].decode().split()[:3]]
                )
    else:
        listing = command_output("/bin/ps", "-A", "-o", "pid=,stat=,ppid=,pgid=")
        table = [line.split() for line in listing.splitlines()]
    return {child for child, state, *owners in table if state[0] == "R" and str(pid) in owners} - {str(pid)}


def _is_idle(runner: Runner) -> bool:
    runner.process.send("background_share")  # first, since threads could come to rest while `ps` starts
    children = _running_children(runner.process.pid)
    if runner.receive() > _IDLE_SHARE:
        return False
    return not (children and children & _running_children(runner.process.pid))


def wait_until_idle(runner: Runner) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not _is_idle(runner):
        if time.monotonic() > deadline:
            raise Unpairable(f"{runner.side.label} keeps a thread or a process busy between its calls")


def stays_busy(runner: Runner, take_turn: Callable[[], object]) -> bool:
    """Whether it stays busy for a while after each turn, as a pool of spinning threads does."""
    for _ in range(2):  # the first time may be the end of its start-up
        take_turn()
        if _is_idle(runner):
            return False
        wait_until_idle(runner)
    return True
