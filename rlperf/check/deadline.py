"""Ending a check at a set time with a report, before a CI job's own limit kills it without one."""

import contextlib
import math
import signal
import time
from collections.abc import Iterator

from rlperf._processes import unwrapped_interrupts

_MEASURING_SHARE = 0.9  # of the time that is left; the rest is for comparing outputs and for profiles


class DeadlinePassed(KeyboardInterrupt):
    """It ends the work as Ctrl-C does, even in a call that hangs."""

    signal_number = signal.SIGALRM


@contextlib.contextmanager
def ending_after(seconds: float | None) -> Iterator[float]:
    """Gives the deadline, on the monotonic clock."""
    if not seconds:
        yield math.inf
        return

    def end(*_: object) -> None:
        raise DeadlinePassed

    handler = signal.signal(signal.SIGALRM, end)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        with unwrapped_interrupts():
            yield time.monotonic() + seconds
    except DeadlinePassed:
        raise ValueError("--deadline passed before anything was measured; raise it") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def end_of_measuring(deadline: float) -> float:
    now = time.monotonic()
    return now + _MEASURING_SHARE * (deadline - now)
