"""The sampling profiler, against the time that each piece of work says it took."""

import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import numpy as np
import pytest

from rlperf.profiling import sampler as module
from rlperf.profiling.sampler import Sampler

MATRIX = np.ones((300, 300), np.int64)


def spin(seconds=0.003):
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def sleep(seconds=0.003):
    time.sleep(seconds)


def multiply():
    return MATRIX @ MATRIX  # no call follows, so a signal's handler alone would bill the caller


def test_time_goes_to_the_function_that_spent_it_over_many_entries():
    # Each piece lasts long enough for the sampler's thread to get a core, even on a busy machine.
    sampler, truth, found = Sampler(0.008), Counter(), Counter()
    begun = time.perf_counter()
    for _ in range(25):
        with sampler:
            for work, *arguments in ((spin, 0.024), (sleep, 0.024), (multiply,)):
                start = time.perf_counter()
                work(*arguments)
                truth[work.__name__] += time.perf_counter() - start
        time.sleep(0.001)
    for stack, seconds in sampler.stacks.items():
        found[stack[-1][1]] += seconds
    assert truth.total() <= found.total() <= time.perf_counter() - begun - 25 * 0.001
    for name, seconds in truth.items():
        assert found[name] / sum(map(found.get, truth)) == pytest.approx(seconds / truth.total(), abs=0.12)
    assert (__file__, "sleep", sleep.__code__.co_firstlineno + 1) in {stack[-1] for stack in sampler.stacks}


def test_a_block_too_short_for_a_sample_keeps_its_time():
    with Sampler(30) as sampler:
        sleep()
    [(stack, seconds)] = sampler.stacks.items()
    assert stack[-1][0] == __file__ and seconds >= 0.003


def test_it_leaves_the_alarm_and_the_threads_as_they_were():
    handler, threads = signal.getsignal(signal.SIGALRM), threading.active_count()
    running = signal.getitimer(signal.ITIMER_REAL)[0] > 0
    with pytest.raises(KeyError), Sampler():
        raise KeyError
    assert (signal.getsignal(signal.SIGALRM), threading.active_count()) == (handler, threads)
    assert (signal.getitimer(signal.ITIMER_REAL)[0] > 0) == running


def test_it_loads_by_its_path_with_no_packages():
    program = f"import runpy; runpy.run_path({module.__file__!r})['Sampler']().__enter__().__exit__()"
    assert subprocess.run([sys.executable, "-I", "-S", "-c", program]).returncode == 0


def test_a_sample_that_comes_while_the_thread_is_billing_waits_for_it():
    with Sampler(0.001) as sampler:
        sampler._billing.acquire()
        threading.Timer(0.05, sampler._billing.release).start()
        for _ in range(30):
            spin()
    assert sampler.samples > 50 and max(map(len, sampler.stacks)) < 200


def test_a_deep_stack_of_long_functions_is_sampled():
    scope = {"spin": spin}
    exec("def down(n):\n" + "    x = (n, 1.5)\n" * 500 + "    return down(n - 1) if n else spin()", scope)
    with Sampler(0.001) as sampler:
        for _ in range(10):
            scope["down"](400)
    assert any(stack[-1][1] == "spin" and stack[-2][1:] == ("down", 502) for stack in sampler.stacks)


def test_a_sample_without_a_frame_is_left_out():
    sampler, frame = Sampler(), ("train.py", "main", 1)
    sampler._counts, sampler.seconds = {(): 1, (frame,): 3}, 2.0
    assert sampler.stacks == {(frame,): 2.0}
