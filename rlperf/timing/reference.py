"""A fixed piece of work, timed beside each benchmark to tell a slow machine from slow code."""


def reference_work() -> float:
    # Never change this: stored results are compared through it.
    slots = dict.fromkeys(range(64), 0.0)
    for index in range(500):
        slots[index % 64] += abs(index * 0.5 - 100.0)
    return sum(sorted(slots.values()))
