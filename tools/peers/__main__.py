"""Print rlperf beside its peers as a Markdown table."""

import argparse
import importlib
import sys
from importlib import metadata

from tabulate import tabulate

import rlperf
from rlperf._machine import hardware

GROUPS = ["envs", "advantages", "replay", "ppo", "codecs"]
PACKAGES = ["mlx", "numpy", "gymnasium", "jax", "gymnax", "envpool", "rlax", "rejax", "cpprb"]
PACKAGES += ["stable-baselines3", "torch", "safetensors"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--duration", type=float, default=1.5, help="seconds for each contender")
    args = parser.parse_args()
    blas = rlperf.use_openblas()
    rows = []
    for group in args.only:
        try:
            for contest in importlib.import_module(f"tools.peers.{group}").contests():
                print(contest.work, file=sys.stderr)
                rows.append(contest.run(args.duration))
        except ModuleNotFoundError as error:
            rows.append([group, "", f"not run: {error.name} is not installed", "", ""])
    headers = ["Work", "rlperf", "Peers", "Speed over the best peer (95%)", "Target"]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    print(f"\n{hardware().name}; BLAS: {blas}; {versions}")


main()
