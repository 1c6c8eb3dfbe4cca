"""Saying what a long job is doing, where there is no terminal to draw a progress bar on."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

SECONDS = 15

Progress = Callable[[str], object]  # it is told what is being done


@contextlib.contextmanager
def heartbeat(say: Callable[[str], object]) -> Iterator[Progress]:
    """Repeats the latest status at intervals. A thread does that, since one call may take minutes."""
    latest, done = [""], threading.Event()

    def beat() -> None:
        while not done.wait(SECONDS):
            if latest[0]:
                say(latest[0])

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield lambda status: latest.__setitem__(0, status)
    finally:
        done.set()
        thread.join()


def silent(_: str) -> None:
    """For a caller that shows no progress."""


@contextlib.contextmanager
def saying_later(seconds: float, text: str) -> Iterator[None]:
    """On standard error, if the work takes that long."""
    timer = threading.Timer(seconds, print, [f"{text}."], {"file": sys.stderr})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
