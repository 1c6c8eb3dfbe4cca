"""What do the timers and the monitors cost? Prints the suite's cases for that, timed in turns.

The costs are small differences, which asv's separate processes would drown in noise.
"""

import contextlib
from typing import Any

from gymnasium.utils import performance
from tabulate import tabulate

from benchmarks import monitor, stopwatch
from rlperf._machine import hardware
from rlperf._text import seconds_text
from rlperf.timing.sampling import sample_in_turns

SECONDS = 3


def in_turns(benchmark: Any, *cases: tuple[Any, ...]) -> list[float]:
    with contextlib.ExitStack() as stack:
        workloads = []
        for values in cases:
            case = benchmark()
            case.setup(*values)
            stack.callback(case.teardown)
            workloads.append(case.prepared)
        return [sampler.measurement().seconds for sampler in sample_in_turns(workloads, SECONDS)]


def row(name: str, bare: float, ours: float, theirs: float | None = None) -> list[str]:
    added = ["" if seconds is None else seconds_text(seconds - bare) for seconds in (ours, theirs)]
    return [name, seconds_text(bare), *added]


def main() -> None:
    gymnasiums = 1 / performance.benchmark_step(stopwatch.IdleEnv(), SECONDS)
    # In this order: MLX cannot be unloaded.
    bare, timed = in_turns(stopwatch.Idle, ("bare",), ("timer",))
    rows = [
        row("step timer, idle env", bare, timed, gymnasiums),
        row("the same, with MLX loaded", *in_turns(stopwatch.Idle, ("bare",), ("timer_with_mlx",))),
        row("step timer, env that spins", 100e-6, *in_turns(stopwatch.Spin, ())),
        row("monitor, one env", *in_turns(monitor.Single, *((name,) for name in monitor.WRAPPERS))),
    ]
    for count in monitor.Vector.grid["num_envs"]:
        cases = [(name, count) for name in monitor.WRAPPERS]
        rows.append(row(f"monitor, {count:,} envs", *in_turns(monitor.Vector, *cases)))
    print(tabulate(rows, ["Per step", "Bare", "rlperf adds", "Gymnasium adds"], "github"))
    print(f"\n{hardware().name}")


if __name__ == "__main__":
    main()
