"""Name the commit that made a benchmark slower, or faster.

examples:
  rlperf bisect v1.0 main              follows the case that changed most
  rlperf bisect HEAD~30 HEAD -b "Step.*CartPole"

exit status: 0 a gain, or no change; 1 a slowdown; 2 no single answer could be given
"""

import argparse

from rlperf.cli import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a commit from before the change")
    parser.add_argument("new", nargs="?", metavar="NEW", help="one from after it (default: HEAD)")
    check.add_measuring(parser, threshold=0.02)


def run(args: argparse.Namespace) -> int:
    from rlperf.builds.project import open_project
    from rlperf.check import bisection, gate, rendering
    from rlperf.check.selection import Filter

    old, new = check.commits(args.old, args.new)
    settings = gate.Options(Filter(tuple(args.bench)), args.threshold, args.budget, args.timeout)
    with open_project(args.config) as project, check.showing_progress() as (say, progress):
        result = bisection.bisect(project, old, new or "HEAD", settings, say, progress)
    print(result.to_json() if args.json else rendering.bisection_as_text(result))
    return result.exit_status
