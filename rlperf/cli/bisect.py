"""Name the commit that made a benchmark slower or faster, or that changed its output.

examples:
  rlperf bisect v1.0 main              follows the case that changed most
  rlperf bisect v1.0 --env my_env.py   any env, with no config
  rlperf bisect HEAD~30 HEAD -b "Step.*CartPole"
  rlperf bisect --output v1.0 main     the first commit whose output differs
  rlperf bisect HEAD~16 --higher SPS --script train.py
  rlperf bisect --dependency mlx 0.29.4 0.32.5 --script train.py      the release, in place of the commit

exit status: 0 a gain, or no change; 1 a slowdown, or a changed output; 2 no single answer could be given
"""

import argparse
import json

from rlperf._secrets import masked
from rlperf.cli import check, options

_THRESHOLD = 0.02


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", nargs="?", metavar="OLD", help="a commit from before the change")
    add("new", nargs="?", metavar="NEW", help="one from after it (default: HEAD)")
    help = "name the release of a package instead, on one commit (default: HEAD)"
    add("--dependency", nargs=3, metavar=("PACKAGE", "OLD", "NEW"), help=help)
    add("--output", action="store_true", help="name the first commit whose output differs, and time nothing")
    check.add_measuring(parser, threshold=_THRESHOLD)


def _flags(args: argparse.Namespace) -> list[str]:
    """Those that say what to measure and how, for the commands that a bisection suggests."""
    repeated = ["bench", "env", "higher", "lower", "data", "writable", "extra", "group"]
    words = [f"--{flag}={value}" for flag in repeated for value in getattr(args, flag)]
    words += [
        f"--{flag}={value}"
        for flag in ("config", "python", "budget", "timeout", "policy", "episodes")
        if (value := getattr(args, flag))
    ]
    words += [f"--kwarg={json.dumps(group)}" for group in args.kwarg]
    words += [f"--num-envs={','.join(map(str, args.num_envs))},"] * bool(args.num_envs)
    words += ["--output"] * args.output + ["--all"] * args.all
    if args.threshold != _THRESHOLD:
        words.append(f"--threshold={100 * args.threshold:g}%")
    words += ["--script", *args.script] if args.script else ["--module", *args.module] if args.module else []
    return masked(words)


def run(args: argparse.Namespace) -> int:
    from rlperf.check import bisection, bisection_text

    if not args.old and not args.dependency:
        raise ValueError("name a commit from before the change, as in `rlperf bisect v1.0`")
    old, new = check.commits(args.old or "HEAD", args.new)
    if args.dependency and new:
        raise ValueError("--dependency tries releases on one commit, so give one commit or none")
    if args.output and (args.script or args.module) and not args.env:
        raise ValueError("--output compares the benchmarks' envs and calls, and a script has neither")
    with check.opened(args) as (project, settings), options.showing_progress() as bar:
        say, progress = bar.say, bar.status
        if args.dependency:
            result = bisection.bisect_releases(
                project, old, args.dependency, settings, say, progress, output=args.output
            )
        else:
            result = bisection.bisect(
                project, old, new or "HEAD", settings, say, progress, _flags(args), output=args.output
            )
    print(result.to_json() if args.json else bisection_text.as_text(result))
    return result.exit_status
