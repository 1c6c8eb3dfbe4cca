"""Each transport with the codec and bare, in turns: python -m tools.peers.transport"""

import argparse
import contextlib
from importlib import metadata

from tabulate import tabulate

from rlperf._machine import hardware
from rlperf._text import bytes_text, rate_text, seconds_text
from rlperf.timing.comparison import judge
from rlperf.timing.sampling import sample_in_turns
from rlperf.transport.trips import TRANSPORTS, Trips

# Elements, steps (None for a single step) and actors.
CASES = [(10, None, 1), (10_000, None, 1), (100, 1000, 1), (10_000, 10, 1), (1000, 1000, 1)]
CASES += [(100, 1000, 2), (100, 1000, 4)]
HEADERS = ["Message", "Actors", "Transport", "With the codec", "Bare", "Time over bare (95%)"]


def rows(elements: int, steps: int | None, actors: int, duration: float) -> list[list[str]]:
    with contextlib.ExitStack() as stack:
        workloads = [
            stack.enter_context(Trips(transport, codec, elements, steps, actors, trips_per_call=4))
            for transport in TRANSPORTS
            for codec in ("safetensors", "bare")
        ]
        results = [timer.measurement() for timer in sample_in_turns(workloads, duration)]
    size = workloads[0].payload
    message = f"{f'{steps:,} steps' if steps else 'a step'} of {elements:,} elements, {bytes_text(size)}"

    def figure(seconds: float) -> str:
        if not steps:
            return seconds_text(seconds)
        return f"{seconds_text(seconds * size * actors)}, {rate_text(1 / seconds, 'byte')}"

    table = []
    for transport, whole, bare in zip(TRANSPORTS, results[::2], results[1::2], strict=True):
        cost = judge(bare, whole, 0, paired=True)
        ratio = f"{cost.ratio:.2f}x ({cost.interval[0]:.2f} to {cost.interval[1]:.2f})"
        table.append([message, str(actors), transport, figure(whole.seconds), figure(bare.seconds), ratio])
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=float, default=1.0, help="seconds for each figure")
    duration = parser.parse_args().duration
    table = [row for case in CASES for row in rows(*case, duration)]
    print(tabulate(table, HEADERS, "github", disable_numparse=True))
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("pyzmq", "grpcio", "numpy"))
    print(f"\n{hardware().name}; {versions}")


if __name__ == "__main__":
    main()
