"""Waiting for a hot machine to cool down, since a time that is taken alone would hold its throttling."""

import time

from rlperf import _conditions
from rlperf._heartbeat import Progress

PATIENCE_SECONDS = 600
_POLL_SECONDS = 5


class Cooling:
    """Once a wait has been in vain, it waits no more until the machine has been seen cool."""

    def __init__(self) -> None:
        self._has_given_up = False

    def wait(self, progress: Progress) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (now := _conditions.current()).is_hot:
            if self._has_given_up or time.monotonic() > deadline:
                self._has_given_up = True
                return
            progress(f"waiting for the machine to cool down; its thermal pressure is {now.thermal}")
            time.sleep(_POLL_SECONDS)
        self._has_given_up = False
