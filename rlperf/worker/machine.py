"""A worker's place on the machine: its core, and its work that goes on between turns."""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import Any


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


def move_to_core(number: int) -> None:
    """Go to the core on which the other side has its turns, since a virtual machine's cores differ in speed.

    It is not held there, which would hide the loss of a thread. macOS has no such call.
    """
    if sys.platform == "linux":
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[number % len(cores)]])
        os.sched_setaffinity(0, cores)
