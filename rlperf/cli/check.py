"""Tell whether a change made the benchmarks slower, even on a noisy machine.

examples:
  rlperf check main                    the working tree against main
  rlperf check main --higher SPS --script train.py --steps 5000      any script, with no config
  rlperf check main...HEAD             a branch against the commit where it left main
  rlperf check HEAD~1 HEAD -b Step --profile
  rlperf check main --same-output      for a change that is meant to alter nothing but the speed
  rlperf check --dependency mlx 0.31.2 0.32.5 -b matrix
  rlperf check main HEAD --shard 1/2 --json > 1.json; rlperf check --merge 1.json 2.json

exit status: 0 no regression; 1 a regression; 2 head breaks a benchmark, or a case could not be measured
"""

import argparse
import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rlperf._files import write_atomically
from rlperf.cli import options, scripts

if TYPE_CHECKING:
    from rlperf.builds.project import Project
    from rlperf.check.gate import Options
    from rlperf.check.report import Report

_THRESHOLD = 0.05


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 1000:
        raise argparse.ArgumentTypeError(f"expected I/N, from 1/N to N/N with N at most 1000, not {text!r}")
    return int(match[1]), int(match[2])


def add_measuring(parser: argparse.ArgumentParser, threshold: float) -> None:
    """The flags that `bisect` shares."""
    add = parser.add_argument
    add(
        "-b",
        "--bench",
        action="append",
        default=[],
        metavar="REGEX",
        help="only these cases, as in asv; may repeat",
    )
    add(
        "--threshold",
        type=options.share,
        default=threshold,
        help=f"the largest change that is 'same' (default: {100 * threshold:g}%%)",
    )
    add(
        "--budget",
        type=options.seconds,
        help="time for measuring (default: 30 s for each case that needs it, or 50 s for a script; "
        "a case without seeds gets more if noise leaves a large loss in doubt)",
    )
    add(
        "--timeout",
        type=options.seconds,
        help="when a case counts as hung (default: its own timeout; 5 min for a script)",
    )
    add("--config", metavar="FILE", help="default: asv.conf.json")
    options.add_json(parser)
    scripts.add_measuring(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", nargs="?", metavar="BASE", help="the older commit")
    add("head", nargs="?", metavar="HEAD", help="the newer one (default: the working tree)")
    add_measuring(parser, _THRESHOLD)
    add(
        "--strict",
        action="store_true",
        help="also exit 2 if a case is inconclusive, fails, or is skipped only at head",
    )
    add("--same-output", action="store_true", help="also exit 1 if a case's output differs")
    add("--profile", action="store_true", help="show where a changed case's time went")
    add(
        "--dependency",
        nargs=3,
        metavar=("PACKAGE", "OLD", "NEW"),
        help="compare two versions, on BASE (default: HEAD)",
    )
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="only the I-th of N parts of the suite")
    add(
        "--deadline",
        type=options.seconds,
        metavar="TIME",
        help="end after this long, builds included, and report what was measured",
    )
    add("--merge", nargs="+", metavar="JSON", help="measure nothing; join the shards' reports")
    add(
        "--markdown",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the report for a pull request (default: print it)",
    )


def commits(first: str, second: str | None) -> tuple[str, str | None]:
    """Given as two names, or as a range. As in git, A...B starts from the commit where the two parted."""
    span = None if second else re.fullmatch(r"(|.*?[^.])(\.\.\.?)([^.].*)?", first)
    if not span:
        return first, second
    return first if span[2] == "..." else span[1] or "HEAD", span[3] or "HEAD"


def _first_seed() -> int | None:
    from rlperf.scripts.script import SEED_VARIABLE

    text = os.environ.get(SEED_VARIABLE, "").strip()
    if text and not (text.isdecimal() and int(text) <= 10**9):
        raise ValueError(f"{SEED_VARIABLE} must be a whole number from 0 to 1,000,000,000, not {text!r}")
    return int(text) if text else None


@contextlib.contextmanager
def opened(args: argparse.Namespace) -> Iterator[tuple["Project", "Options"]]:
    """The repository and what to measure in it, from the flags that `bisect` shares."""
    from rlperf.builds.opening import open_project
    from rlperf.check.gate import Options
    from rlperf.check.scripts import cases
    from rlperf.check.selection import Filter

    script = scripts.script(args)
    own = cases(script, args.higher, args.lower) if script else []
    settings = Options(
        Filter(tuple(args.bench)),
        args.threshold,
        args.budget,
        args.timeout,
        cases=own,
        first_seed=_first_seed(),
    )
    settings.chosen.among(own)  # it raises before anything is built
    with open_project(args.config, script, scripts.extras(args)) as project:
        yield project, settings


def _measure(args: argparse.Namespace) -> "Report":
    from rlperf.check import gate
    from rlperf.check.deadline import ending_after

    base, head = commits(args.base or "HEAD", args.head)
    if args.dependency and head:
        raise ValueError("--dependency compares two versions on one commit, so give one commit or none")
    with ending_after(args.deadline) as deadline, opened(args) as (project, settings):
        settings = dataclasses.replace(settings, shard=args.shard, profile=args.profile, deadline=deadline)
        if args.markdown and all(project.knows(name) for name in commits(args.markdown, None) if name):
            raise ValueError(
                f"--markdown took the commit {args.markdown} for its file; "
                f"put --markdown last, or write ./{args.markdown} for a file of that name"
            )
        if not args.base and not args.dependency:
            raise ValueError(
                "say what to compare with, as in `rlperf check main` or `rlperf check HEAD~1 HEAD`"
            )
        sides = gate.build_sides(project, base, head, args.dependency or ())
        with options.showing_progress() as (say, progress):
            return gate.check(project, sides, settings, progress, say)


def _merge(args: argparse.Namespace) -> "Report":
    from rlperf.check import shards

    if args.base or args.dependency or args.script or args.module:
        raise ValueError("--merge takes only reports, and no commits")
    if args.markdown and os.path.realpath(args.markdown) in map(os.path.realpath, args.merge):
        raise ValueError(f"--markdown would overwrite the report {args.markdown}")
    report = shards.merge(args.merge)
    if args.bench or args.shard != (1, 1) or args.threshold not in (_THRESHOLD, report.threshold):
        unused = "--merge keeps the shards' cases and verdicts, so -b, --shard and --threshold have no effect"
        return dataclasses.replace(report, warnings=[*report.warnings, unused])
    return report


def run(args: argparse.Namespace) -> int:
    from rlperf.check import rendering

    if args.json and args.markdown == "-":
        raise ValueError("--json has standard output to itself; give --markdown a file")
    if args.markdown and os.path.isdir(args.markdown):
        raise ValueError(f"--markdown takes a file, and {args.markdown} is a folder")
    result = _merge(args) if args.merge else _measure(args)
    result = dataclasses.replace(
        result, strict=result.strict or args.strict, same_output=result.same_output or args.same_output
    )
    if args.markdown == "-":
        print(rendering.as_markdown(result))
    else:
        print(result.to_json() if args.json else rendering.as_text(result), flush=True)
        if args.markdown:
            write_atomically(args.markdown, rendering.as_markdown(result))
    return result.outcome().status
