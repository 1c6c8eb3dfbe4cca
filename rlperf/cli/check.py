"""Tell whether a change made the benchmarks slower, even on a noisy machine.

examples:
  rlperf check main                    the working tree against main
  rlperf check main --env my_env.py    any env, with no config
  rlperf check main --higher SPS --script train.py --steps 5000      any script, with no config
  rlperf check main...HEAD             a branch against the commit where it left main
  rlperf check HEAD~1 HEAD -b Step --profile
  rlperf check main --same-output      for a change that is meant to alter nothing but the speed
  rlperf check main --env my_env.py --policy agent.py:act --episodes 200
  rlperf check main --python same --script train.py      on the packages that you have
  rlperf check --dependency mlx 0.31.2 0.32.5 -b matrix
  rlperf check main HEAD --shard 1/2 --json > 1.json; rlperf check --merge 1.json 2.json

exit status: 0 no regression; 1 a regression; 2 head breaks a benchmark, or a case is unmeasured or in doubt
"""

import argparse
import contextlib
import dataclasses
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf._git import top_of_tree
from rlperf.cli import options, reports, scripts

if TYPE_CHECKING:
    from rlperf.check.checking import Options, Update
    from rlperf.check.report import Report
    from rlperf.sides.project import Project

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
    reports.add_limits(parser, threshold)
    add("--all", action="store_true", help="also measure what the change cannot touch")
    add("--config", metavar="FILE", help="default: asv.conf.json")
    help = "give both sides the packages of your active environment, and install nothing"
    add("--python", choices=["same"], help=help)
    add("--env", action="append", default=[], metavar="ID", help=f"{options.TARGET_HELP}; may repeat")
    options.add_kwargs(parser)
    reports.add_long_run(parser)
    scripts.add_measuring(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("base", nargs="?", metavar="BASE", help="the older commit")
    add("head", nargs="?", metavar="HEAD", help="the newer one (default: the working tree)")
    add_measuring(parser, _THRESHOLD)
    add(
        "--strict",
        action="store_true",
        help="also exit 2 if any case is inconclusive",
    )
    add(
        "--same-output",
        action="store_true",
        help="also exit 1 if a case's output differs, and 2 if a changed line never ran",
    )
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
    reports.add_outputs(parser)


def commits(first: str, second: str | None) -> tuple[str, str | None]:
    """Given as two names, or as a range. As in git, A...B starts from the commit where the two parted."""
    span = None if second else re.fullmatch(r"(|.*?[^.])(\.\.\.?)([^.].*)?", first)
    if not span:
        return first, second
    return first if span[2] == "..." else span[1] or "HEAD", span[3] or "HEAD"


@contextlib.contextmanager
def opened(args: argparse.Namespace) -> Iterator[tuple["Project", "Options"]]:
    """The repository and what to measure in it, from the flags that `bisect` shares."""
    from rlperf.check.envs import FOR_TIMERS, Env
    from rlperf.check.opening import open_project
    from rlperf.check.selection import Filter, Subjects
    from rlperf.model.cases import script_cases
    from rlperf.model.inputs import measures_all
    from rlperf.scripts import confinement
    from rlperf.sides.project import Start

    script = scripts.script(args)
    if (args.kwarg or args.num_envs) and not args.env:
        raise ValueError("-k and --num-envs are for an --env")
    if script:
        confinement.require()
    envs = [
        Env.named(top_of_tree(), text, options.kwargs(args))._replace(counts=args.num_envs)
        for text in args.env
    ]
    own = script_cases(script, args.higher, args.lower) if script else []
    subjects = Subjects(Filter(tuple(args.bench)), envs, own, args.timeout)
    start = (
        Start(script.home, script.path)
        if script
        else Start(Path.cwd().resolve().relative_to(top_of_tree()))
        if envs
        else None
    )
    if args.python and (args.extra or args.group or args.dependency):
        raise ValueError("--python same installs nothing, so it takes no --extra, --group or --dependency")
    extras = scripts.extras(args)._replace(for_timers=FOR_TIMERS if envs else ())
    with open_project(args.config, start, extras, is_same=bool(args.python)) as project:
        settings = reports.check_options(args, subjects)
        yield project, dataclasses.replace(settings, measures_all=args.all or measures_all())


def _shown(updates: Iterator["Update"], bar: options.Bar, args: argparse.Namespace) -> "Report":
    """Print each row as it becomes known, and then the rest of the report."""
    from rlperf.check.rendering import Table

    report, waiting, _ = first = next(updates)
    titles = [case.title for case in waiting] + [row.name for row in report.cases]
    stream = sys.stderr if args.json or args.markdown == "-" else sys.stdout
    room = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else None
    table, known = Table(titles, any(case.may_have_output for case in waiting), room), 0
    bar.write(table.title(report), stream)
    headers = table.headers()
    for report, waiting, provisional in itertools.chain([first], updates):
        if (lines := table.rows(report.cases[known:])) or provisional:
            for line in *headers, *lines:
                bar.write(line, stream)
            headers = []
        if provisional:
            bar.for_now(table.provisional(provisional))
        known = len(report.cases)
        bar.count(known, known + len(waiting))
    if stream is sys.stdout:
        bar.write(table.bottom(_as_asked(report, args)), stream)
    return report


def _as_asked(report: "Report", args: argparse.Namespace) -> "Report":
    return dataclasses.replace(
        report, strict=report.strict or args.strict, same_output=report.same_output or args.same_output
    )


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
        with options.showing_progress() as bar:
            return _shown(gate.check(project, sides, settings, bar.status), bar, args)


def _merge(args: argparse.Namespace) -> "Report":
    from rlperf.check import shards

    if args.base or args.dependency or args.env or args.script or args.module:
        raise ValueError("--merge takes only reports, and no commits")
    if args.markdown and os.path.realpath(args.markdown) in map(os.path.realpath, args.merge):
        raise ValueError(f"--markdown would overwrite the report {args.markdown}")
    report = shards.merge(args.merge)
    if args.bench or args.shard != (1, 1) or args.threshold not in (_THRESHOLD, report.threshold):
        unused = "--merge keeps the shards' cases and verdicts, so -b, --shard and --threshold have no effect"
        return dataclasses.replace(report, warnings=[*report.warnings, unused])
    return report


def run(args: argparse.Namespace) -> int:
    reports.check_outputs(args)
    report = _as_asked(_merge(args) if args.merge else _measure(args), args)
    return reports.give(report, args, is_printed=not args.merge)
