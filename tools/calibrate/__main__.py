"""Prints Markdown rows. Runs are quiet or beside a busy process, in turn."""

import argparse
import tempfile
from pathlib import Path

from rlperf._machine import hardware
from tools.calibrate import history, learning, levels, peers, scripts, verdicts
from tools.calibrate.project import Repository

PARTS = {
    part.__name__: part
    for part in (
        *(verdicts.identical, verdicts.slowdowns, verdicts.lost_threads, verdicts.one_among_many),
        *(
            verdicts.devices,
            verdicts.forty_cases,
            verdicts.bisections,
            history.steadiness,
            history.steps,
            history.creep,
        ),
        *(levels.known_ratios, levels.two_first_runs),
        *(scripts.identical_script, scripts.slower_script, scripts.script_bisections),
        *(learning.fewer_epochs, learning.other_random_numbers),
        peers.beside_peers,
    )
}

parser = argparse.ArgumentParser(prog="python -m tools.calibrate", description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--runs", type=int, default=10, help="for each row; identical code gets twice as many")
args = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    repository = Repository(Path(scratch))
    print(f"{hardware().name}\n\n| Input | Result |\n|---|---|", flush=True)
    for name in args.only:
        for row in PARTS[name](repository, max(args.runs, 2)):
            print(f"| {' | '.join(row)} |", flush=True)
