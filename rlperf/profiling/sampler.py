"""A wall-clock sampling profiler for the main thread.

`rlperf check` loads this file by its path where rlperf may be absent and Python older, so it imports
only the standard library.

A timer signal takes the samples, since a thread alone would see mostly the places that release the
interpreter's lock. But Python runs a handler only at calls and loops, so after `a @ b` it would run lines
later, even in another function. A thread therefore looks in whenever the handler is overdue.
"""

from __future__ import annotations

import opcode
import random
import sys
import threading
from signal import ITIMER_REAL, SIG_DFL, SIGALRM, setitimer, siginterrupt, signal
from time import monotonic, thread_time
from types import CodeType, FrameType
from typing import Any

Frame = tuple[str, str, int]  # file, qualified name, line
_Stack = tuple[Frame, ...]  # innermost first

_RESUME = opcode.opmap.get("RESUME")
_SOON = 5e-5  # a timer set to zero is off, and one that ends inside its handler nests another
_AGAIN = 0.5  # Python holds back every signal that comes just before a sleep, until another one comes
_LATE = 2e-4  # seconds of computing past a sample's time, which show a native operation
_REST = 20  # times the cost of a sample
_ALERT_SAMPLES = 30
_RELAXED_INTERVALS = 15


def _only_entered(frame: FrameType) -> bool:
    return frame.f_lasti < 0 or frame.f_code.co_code[frame.f_lasti] == _RESUME


class Sampler:
    """`with sampler:` adds the block's wall time to `sampler.stacks`. It may be entered many times."""

    def __init__(self, interval: float = 0.002) -> None:
        if not 1e-4 <= interval <= 60:
            raise ValueError(f"the interval must be between 0.0001 and 60 seconds, not {interval!r}")
        self.interval = interval
        self.seconds = 0.0  # inside the blocks that have ended
        self.samples = 0
        self._counts: dict[_Stack, int] = {}
        self._places: dict[tuple[int, int], tuple[Frame, CodeType]] = {}  # the code keeps its id taken
        self._entry: _Stack = ()
        self._native: _Stack = ()  # where the thread saw the main thread since the handler last ran
        self._random = random.Random(0).random
        self._due = interval * self._random()  # on a clock that runs only inside the blocks
        self._billing = threading.Lock()
        self._watcher: threading.Thread | None = None
        self._has_alarm = False
        self._alert_until = _ALERT_SAMPLES
        self._late_at = 0.0  # on the main thread's CPU clock
        self._rings_at = 0.0

    @property
    def stacks(self) -> dict[tuple[Frame, ...], float]:
        """Wall seconds by stack, outermost frame first."""
        # A sample has no frame if only the sampler's own code was running, as when it stops at exit.
        counts = {stack: count for stack, count in dict(self._counts).items() if stack}
        counts = counts or ({self._entry: 1} if self._entry else {})
        total = sum(counts.values())
        return {stack[::-1]: self.seconds * count / total for stack, count in counts.items()}

    def __enter__(self) -> Sampler:
        self.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.stop()

    def start(self) -> None:
        if threading.current_thread() is not threading.main_thread():
            raise RuntimeError("the sampler works only in the main thread")
        if self._watcher:
            raise RuntimeError("this sampler is already running")
        self._entry, self._native = self._stack(sys._getframe(1)), ()
        self._stop = threading.Lock()
        self._stop.acquire()
        self._zero = float("inf")  # nothing is due until the block begins
        self._watcher = threading.Thread(target=self._watch, name="rlperf sampler", daemon=True)
        self._watcher.start()
        self._their_timer = setitimer(ITIMER_REAL, 0)
        self._their_handler = signal(SIGALRM, self._on_alarm)
        siginterrupt(SIGALRM, False)
        self._has_alarm = True
        self._entered = monotonic()
        self._zero = self._entered - self.seconds
        self._set_alarm()

    def stop(self) -> bool:
        """Whether it was running."""
        watcher, self._watcher = self._watcher, None
        if not watcher:
            return False
        self.seconds = monotonic() - self._zero
        self._zero = float("inf")
        self.release_alarm()
        self._stop.release()
        watcher.join()
        return True

    def release_alarm(self) -> bool:
        """Hand SIGALRM back, and say whether it was held. The thread then samples alone, and less evenly."""
        if not self._has_alarm:
            return False
        self._has_alarm = False
        setitimer(ITIMER_REAL, 0)
        if threading.current_thread() is not threading.main_thread():
            return True  # only that one may set a handler
        signal(SIGALRM, self._their_handler or SIG_DFL)
        delay, period = self._their_timer
        if delay:
            setitimer(ITIMER_REAL, max(delay - (monotonic() - self._entered), _SOON), period)
        return True

    def _stack(self, frame: FrameType | None) -> _Stack:
        # Hashing a code object, or finding its line, takes time that grows with its length.
        found: list[Frame] = []
        places, own = self._places, globals()
        while frame is not None:
            if frame.f_globals is own:
                found.clear()  # the sampler's own work goes to the line that it interrupted
            else:
                code = frame.f_code
                key = id(code), frame.f_lasti
                if key not in places:
                    name = getattr(code, "co_qualname", code.co_name)
                    places[key] = (code.co_filename, name, frame.f_lineno or code.co_firstlineno), code
                found.append(places[key][0])
            frame = frame.f_back
        return tuple(found)

    def _wait(self) -> float:
        return min(max(self._zero + self._due - monotonic(), _SOON), 2 * self.interval)

    def _set_alarm(self, at_least: float = 0.0) -> None:
        if self._has_alarm:
            wait = max(self._wait(), at_least)
            self._rings_at = monotonic() + wait
            self._late_at = thread_time() + wait + _LATE
            setitimer(ITIMER_REAL, wait, max(wait, _AGAIN))

    def _bill(self, stack: _Stack) -> None:
        """Give `stack` every sample that has come due."""
        if not self._billing.acquire(timeout=1):  # waiting lets the thread that holds it go on
            return
        try:
            now, before = monotonic() - self._zero, self.samples
            while self._due <= now:
                self.samples += 1
                # One at a random moment of each interval, so that no loop can keep step with them.
                self._due = (self.samples + self._random()) * self.interval
            if self.samples > before:
                self._counts[stack] = self._counts.get(stack, 0) + self.samples - before
        finally:
            self._billing.release()

    def _on_alarm(self, _: int, frame: FrameType | None) -> None:
        native, self._native = self._native, ()
        start = thread_time()
        late = start > self._late_at
        try:
            if frame is not None and frame.f_back is not None and _only_entered(frame):
                frame = frame.f_back
            self._bill(native or self._stack(frame))
            if late or (native and native != self._stack(frame)):
                self._alert_until = self.samples + _ALERT_SAMPLES
        except RecursionError:  # the program is at its limit, and the sample can wait
            pass
        finally:
            # Under a very deep stack, samples grow rarer and weigh more.
            cost = thread_time() - start
            self._set_alarm(_REST * cost if cost > self.interval / _REST else 0.0)

    def _nap(self) -> float:
        # Each look costs the main thread a switch, so they are rare while no native operation is seen.
        alert = self.samples < self._alert_until or not self._has_alarm
        return self._wait() + (0 if alert else _RELAXED_INTERVALS * self.interval)

    def _watch(self) -> None:
        main = threading.main_thread().ident or 0
        while not self._stop.acquire(timeout=self._nap()):
            due = self._due
            now = monotonic()
            if now - self._zero >= due and (now >= self._rings_at or not self._has_alarm):
                stack = self._stack(sys._current_frames().get(main))
                if due == self._due and not self._billing.locked():
                    self._native = stack
                    self._bill(stack)
