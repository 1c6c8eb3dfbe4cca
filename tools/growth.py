"""Do time and memory keep in step with the data? Prints two Markdown tables.

The first sets the grid's largest sizes beside ten times those; the second follows a long training run.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import psutil
from tabulate import tabulate

import rlperf
from benchmarks.codec import step_fields
from benchmarks.inputs import gae_arguments, transitions
from rlperf._machine import hardware, memory_of
from rlperf._text import bytes_text, seconds_text
from rlperf.timing.sampling import sample_in_turns
from rlperf.timing.workloads import Call

USUAL_STEPS = 500_000

Work = Callable[[], Any]


def env_step(form: str, count: int) -> Work:
    from rlperf.kernels import make_vec

    envs = make_vec("CartPole-v1", count, form=form)
    envs.reset(seed=0)
    return partial(envs.step, np.random.default_rng(0).integers(2, size=count, dtype=np.int32))


def advantages(form: str, count: int) -> Work:
    from rlperf.kernels import gae

    return partial(gae, *gae_arguments(128, count // 128), form=form)


def replay_fill(count: int) -> Work:
    from rlperf.kernels import ReplayBuffer

    rows = transitions(count)
    return lambda: ReplayBuffer(count).add(rows)


def iteration(count: int) -> Work:
    from rlperf.kernels import PPO, make_vec

    return PPO(make_vec("CartPole-v1", count // 128), minibatch_size=count // 8, learning_rate=0).iterate


def round_trip(size: int) -> Work:
    from rlperf.serialization import Step, Trajectory

    trajectory = Trajectory(Step(**step_fields(10_000, seed)) for seed in range(size // 120_000))
    return lambda: len(Trajectory.from_bytes(trajectory.to_bytes()))


WORKS: list[tuple[str, str, Callable[[int], Work], int]] = [
    ("CartPole step, fused", "env", partial(env_step, "fused"), 65_536),
    ("CartPole step, portable", "env", partial(env_step, "portable"), 65_536),
    ("GAE, fused", "transition", partial(advantages, "fused"), 128 * 4096),
    ("GAE, portable", "transition", partial(advantages, "portable"), 128 * 4096),
    ("replay fill", "transition", replay_fill, 100_000),
    ("PPO iteration, fused", "step", iteration, 128 * 4096),
    # This one ends at the grid's largest: ten times that would not fit in memory.
    ("trajectory round trip", "byte", round_trip, 120_000_000),
]


def peak_bytes(work: Work) -> int:
    usage = rlperf.measure_memory(work)
    return usage.python_peak + usage.mlx_peak


def sizes_row(name: str, unit: str, build: Callable[[int], Work], size: int) -> list[str]:
    works = {count: build(count) for count in (size, 10 * size)}
    timers = sample_in_turns([Call(work, unit, count) for count, work in works.items()], 1.0)
    return [
        name,
        f"{size:,} {unit}s",
        " → ".join(seconds_text(timer.measurement().seconds) for timer in timers),
        " → ".join(f"{peak_bytes(work) / count:.1f}" for count, work in works.items()),
    ]


def long_run_row(form: str) -> list[str]:
    from rlperf.kernels import PPO, make_vec
    from rlperf.monitor import VectorTrainMonitor

    monitor = VectorTrainMonitor(make_vec("CartPole-v1", 16, form=form), [lambda record: None])
    ppo, resident = PPO(monitor, form=form), []
    for _ in range(10):
        ppo.learn(USUAL_STEPS, monitor.record_metrics)
        resident.append(memory_of(psutil.Process()))
    return [form, *map(bytes_text, (resident[0], resident[4], resident[9]))]


def main() -> None:
    blas = rlperf.use_openblas()
    import mlx.core as mx  # after the BLAS is chosen

    mx.set_default_device(mx.cpu)
    # First, while the process is small.
    long_runs = [long_run_row(form) for form in ("fused", "portable")]
    sizes = [sizes_row(*work) for work in WORKS]
    print(
        tabulate(
            sizes, ["Work", "Size", "Time per unit, 1x → 10x", "Peak bytes per unit, 1x → 10x"], "github"
        ),
        tabulate(long_runs, ["PPO on CartPole", "Resident at 500k steps", "at 2.5M", "at 5M"], "github"),
        f"{hardware().name}; MLX on the CPU; BLAS: {blas}",
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
