"""What do the timers, the monitors and the profiler cost? Prints cases for that, timed in turns.

The costs are small differences, which asv's separate processes would drown in noise.
"""

import contextlib
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from gymnasium.utils import performance
from tabulate import tabulate

from benchmarks import monitor, stopwatch
from rlperf._machine import hardware
from rlperf._text import seconds_text
from rlperf.timing.sampling import sample_in_turns

SECONDS = 3
SCRIPT_PAIRS = 9
# Each prints the seconds of its own loop, so that imports and the report do not count.
SCRIPT = """
import sys, time
import gymnasium as gym
{prepare}
env = gym.make("CartPole-v1")
obs, _ = env.reset(seed=0)
start = time.perf_counter()
for _ in range({steps}):
    obs, _, terminated, truncated, _ = env.step({action})
    if terminated or truncated:
        obs, _ = env.reset()
print((time.perf_counter() - start) / {steps})
"""
LEARNER = """
import mlx.core as mx, mlx.nn as nn, mlx.optimizers as optim
mx.set_default_device(mx.cpu)
mx.random.seed(0)
model, optimizer, batch = nn.Linear(4, 2), optim.Adam(1e-3), mx.random.normal((32, 4))
def update():
    optimizer.update(model, nn.value_and_grad(model, lambda: model(batch).var())()[1])
    mx.eval(model.state, optimizer.state)
def act(obs):
    update()
    return model(mx.array(obs)).argmax().item()
"""
SCRIPTS = {
    "random actions": SCRIPT.format(prepare="", steps=40_000, action="env.action_space.sample()"),
    "an MLX policy": SCRIPT.format(
        prepare="import mlx.core as mx; mx.set_default_device(mx.cpu)\n"
        "weights = mx.random.normal((4, 2), key=mx.random.key(0))",
        steps=4_000,
        action="(mx.array(obs) @ weights).argmax().item()",
    ),
    "an MLX update each step": SCRIPT.format(prepare=LEARNER, steps=1_500, action="act(obs)"),
}


def in_turns(benchmark: Any, *cases: tuple[Any, ...]) -> list[float]:
    with contextlib.ExitStack() as stack:
        workloads = []
        for values in cases:
            case = benchmark()
            case.setup(*values)
            stack.callback(case.teardown)
            workloads.append(case.prepared)
        return [timer.measurement().seconds for timer in sample_in_turns(workloads, SECONDS)]


def row(name: str, bare: float, ours: float, theirs: float | None = None) -> list[str]:
    added = ["" if seconds is None else seconds_text(seconds - bare) for seconds in (ours, theirs)]
    return [name, seconds_text(bare), *added]


def profiled(script: str) -> tuple[float, float]:
    """Seconds per step, plain and under `rlperf profile --script`, from the median ratio of pairs."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.py")
        path.write_text(script, encoding="utf-8")

        def seconds(*prefix: str) -> float:
            done = subprocess.run([sys.executable, *prefix, path], capture_output=True, text=True, check=True)
            return float(done.stdout.partition("\n")[0])

        pairs = [(seconds(), seconds("-m", "rlperf", "profile", "--script")) for _ in range(SCRIPT_PAIRS)]
    plain = statistics.median(bare for bare, _ in pairs)
    return plain, plain * statistics.median(ours / bare for bare, ours in pairs)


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
    rows += [row(f"profiler, CartPole script, {name}", *profiled(text)) for name, text in SCRIPTS.items()]
    print(tabulate(rows, ["Per step", "Bare", "rlperf adds", "Gymnasium adds"], "github"))
    print(f"\n{hardware().name}; MLX on the CPU")


if __name__ == "__main__":
    main()
