"""Print rlperf beside its peers as a Markdown table."""

import argparse
import importlib
import inspect
import re
import sys
from importlib import metadata

from tabulate import tabulate

import rlperf
from rlperf._machine import hardware, instruction_sets

GROUPS = ["envs", "own_envs", "advantages", "replay", "ppo", "pendulum", "train", "codecs"]
PACKAGES = ["mlx", "numpy", "gymnasium", "jax", "gymnax", "envpool", "rlax", "rejax", "rlox", "cpprb"]
PACKAGES += ["rltools", "stable-baselines3", "torch", "safetensors"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument("--duration", type=float, default=1.5, help="seconds for each contender")
    help = "rlperf's device; its peers run on the CPU (default: cpu)"
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu", help=help)
    args = parser.parse_args()
    blas = rlperf.use_openblas()
    import mlx.core as mx  # after the BLAS is chosen

    mx.set_default_device(getattr(mx, args.device))
    rows = []

    def wanted(work: str) -> bool:
        return re.search(args.rows, work, re.IGNORECASE) is not None

    for group in args.only:
        try:
            contests = importlib.import_module(f"tools.peers.{group}").contests
            # A group whose rows are slow to set up asks first.
            for contest in contests(wanted) if inspect.signature(contests).parameters else contests():
                if wanted(contest.work):
                    rows.append(contest.run(args.duration))
                    print(*rows[-1], sep=" | ", file=sys.stderr)  # the whole table takes many minutes
        except ImportError as error:
            rows.append([group, "", f"not run: {error}", "", ""])
    headers = ["Work", "rlperf", "Peers", "Speed over the best peer (95%)", "Target"]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    installed = {d.name.lower().replace("_", "-"): d.version for d in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    features = instruction_sets().split()
    vectors = "AVX-512" if "avx512f" in features else "AVX2" if "avx2" in features else hardware().arch
    print(f"\n{hardware().name} ({vectors}); rlperf on the {args.device.upper()}; BLAS: {blas}; {versions}")


main()
