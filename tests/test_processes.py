"""A child process can be waited for, wherever Ctrl-C lands."""

import itertools
import subprocess
import sys

import pytest

from rlperf._processes import start_process


def interrupt(look, child, calls):
    """The interrupt comes where Python handles a signal: as a built-in function returns."""
    count = itertools.count(1)

    def profile(frame, event, function):
        if event == "c_return" and next(count) == calls:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        look(child)
    finally:
        sys.setprofile(None)


@pytest.mark.timeout(30)
@pytest.mark.parametrize("look", [subprocess.Popen.poll, lambda one: one.wait(0.1)], ids=["poll", "wait"])
@pytest.mark.parametrize("calls", [1, 2, 3])
def test_an_interrupted_look_at_a_child_does_not_block_the_last_wait(look, calls):
    with start_process(["cat"], stdin=subprocess.PIPE) as child, pytest.raises(KeyboardInterrupt):
        interrupt(look, child, calls)
    assert child.returncode == 0
