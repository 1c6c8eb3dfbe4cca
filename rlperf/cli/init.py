"""Add benchmarks, an asv config and workflows to your repository. Nothing of yours is lost.

examples:
  rlperf init --env my_package:MyEnv-v0
  rlperf init --higher SPS --script train.py --steps 5000
  rlperf init --env my_package:Easy-v0 --env my_package:Hard-v0
  rlperf init --env my_env.py:make_env -k size=8
"""

import argparse

from rlperf._text import one_line
from rlperf.cli import options, scripts


def _next_steps(config: str | None) -> str:
    flag = f" --config {config}" if config else ""
    here = {
        f"asv run{flag}": "measure HEAD",
        f"rlperf check HEAD{flag}": "are my uncommitted edits slower?",
        f"asv publish{flag} && python -m rlperf.dashboard": "build the dashboard and serve it",
    }
    width = max(map(len, here)) + 4
    return "\n".join(
        [
            "\nasv measures commits, so commit your code first. Then:",
            *(f"  {command:{width}}{purpose}" for command, purpose in here.items()),
            "On GitHub, set Settings > Pages > Source to GitHub Actions, and push. Then:",
            f"  {f'rlperf results pull{flag}':{width}}fetch what the runners measured",
        ]
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env",
        default=[],
        nargs="+",
        action="extend",
        metavar="ID",
        help=f"{options.TARGET_HELP}; may repeat",
    )
    options.add_kwargs(parser)
    parser.add_argument(
        "--source", help="rlperf's git URL, wheel or folder (default: where this copy came from)"
    )
    scripts.add_measuring(parser)


def run(args: argparse.Namespace) -> int:
    from rlperf.scaffold.init import TrackedScript, scaffold

    if not (script := scripts.script(args)) and not args.env:
        raise ValueError("say what to track: --env ID, --script FILE or --module NAME")
    tracked = TrackedScript(script, args.higher, args.lower) if script else None
    result = scaffold(args.env, options.kwargs(args), args.source, tracked, scripts.extras(args))
    lines = [f"wrote {name}" for name in result.written] + [f"added to {name}" for name in result.updated]
    lines += [f"kept  {name}" for name in result.kept]
    print("\n".join([*lines, *map(one_line, result.notes), _next_steps(result.config)]))
    return 0
