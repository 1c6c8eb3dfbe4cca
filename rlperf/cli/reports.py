"""The flags that check, bisect and compare share, and giving their report."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf import _plots
from rlperf._files import write_atomically
from rlperf.cli import options

if TYPE_CHECKING:
    from rlperf.check.checking import Options
    from rlperf.check.report import Report
    from rlperf.check.selection import Subjects


def add_limits(parser: argparse.ArgumentParser, threshold: float) -> None:
    add = parser.add_argument
    help = f"the largest change that is 'same' (default: {100 * threshold:g}%%)"
    add("--threshold", type=options.share, default=threshold, help=help)
    help = "time for measuring (default: 10 s for each case that needs it, or 50 s for a script; "
    add("--budget", type=options.seconds, help=help + "six times that for one that may be a loss)")
    help = "when a case counts as hung (default: its own timeout; 5 min for a script)"
    add("--timeout", type=options.seconds, help=help)
    options.add_json(parser)


def add_long_run(parser: argparse.ArgumentParser) -> None:
    options.add_policy(parser, "in an env's long run")
    help = "the fewest episodes of an env's long run (default: 30, if they take under 15 s)"
    parser.add_argument("--episodes", type=options.whole(1, 10**7), metavar="N", help=help)
    help = "time an env at these counts, such as 1,64,4096; a single env is copied"
    parser.add_argument("--num-envs", type=options.counts, default=[], metavar="N,N", help=help)


def add_outputs(parser: argparse.ArgumentParser) -> None:
    help = "write the report for a pull request (default: print it)"
    parser.add_argument("--markdown", nargs="?", const="-", metavar="FILE", help=help)
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="save the rates by env count as .png, .svg or .pdf"
    )


def _first_seed() -> int | None:
    from rlperf.scripts.script import SEED_VARIABLE

    text = os.environ.get(SEED_VARIABLE, "").strip()
    if text and not (text.isdecimal() and int(text) <= 10**9):
        raise ValueError(f"{SEED_VARIABLE} must be a whole number from 0 to 1,000,000,000, not {text!r}")
    return int(text) if text else None


def check_options(args: argparse.Namespace, subjects: "Subjects") -> "Options":
    from rlperf.check.checking import Options
    from rlperf.outputs.plans import LONG_RUN, Policy

    policy = Policy.named(args.policy) if args.policy else None
    long_run = LONG_RUN.with_episodes(args.episodes)._replace(policy=policy)
    return Options(subjects, args.threshold, args.budget, first_seed=_first_seed(), long_run=long_run)


def check_outputs(args: argparse.Namespace) -> None:
    """Before the measuring, so that none of it is wasted."""
    if args.json and args.markdown == "-":
        raise ValueError("--json has standard output to itself; give --markdown a file")
    if args.markdown and os.path.isdir(args.markdown):
        raise ValueError(f"--markdown takes a file, and {args.markdown} is a folder")
    if args.plot:
        _plots.check_path(args.plot)


def give(report: "Report", args: argparse.Namespace, *, is_printed: bool) -> int:
    """In each form that is asked for. `is_printed`: the terminal has it already. Returns the exit status."""
    from rlperf.check import markdown, plot, rendering

    if args.markdown == "-":
        print(markdown.as_markdown(report))
    elif args.json or not is_printed:
        print(report.to_json() if args.json else rendering.as_text(report), flush=True)
    if args.markdown and args.markdown != "-":
        write_atomically(args.markdown, markdown.as_markdown(report))
    if args.plot:
        is_saved = plot.plot(report, args.plot)
        print(
            f"Saved {args.plot}" if is_saved else "There is no plot, since no env was timed.", file=sys.stderr
        )
    return report.outcome().status
