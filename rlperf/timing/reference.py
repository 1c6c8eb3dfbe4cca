"""A fixed piece of work, timed beside each benchmark to tell a slow machine from slow code."""

import time


def reference_work() -> float:
    # Never change this: stored results are compared through it.
    slots = dict.fromkeys(range(64), 0.0)
    for index in range(500):
        slots[index % 64] += abs(index * 0.5 - 100.0)
    return sum(sorted(slots.values()))


def reference_seconds(calls: int) -> float:
    """The time of one call."""
    start = time.perf_counter()
    for _ in range(calls):
        reference_work()
    return (time.perf_counter() - start) / calls


def reference_now() -> float:
    return min(reference_seconds(1), reference_seconds(1))  # the first may find cold caches
