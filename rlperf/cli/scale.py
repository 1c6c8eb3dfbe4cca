"""Find how many copies of an env to run, and in which vector form, and on which device.

examples:
  rlperf scale CartPole-v1 --plot cartpole.png
  rlperf scale my_env.py:make_envs        (a factory with a num_envs argument)
  rlperf scale LunarLander-v3 --kinds sync async --counts 1 2 4 8
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf import _plots
from rlperf._text import one_line, rate_text, table
from rlperf.cli import options

if TYPE_CHECKING:
    from rlperf.survey.scale import Failure, Report, Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", metavar="ID", help=options.TARGET_HELP)
    parser.add_argument(
        "--kinds", nargs="+", choices=["sync", "async", "native", "mlx"], help="default: all that exist"
    )
    help = "env counts (default: growing while it pays); sync skips those over 4096, async those over 256"
    parser.add_argument("--counts", nargs="+", type=options.counts, metavar="N", help=help)
    parser.add_argument("--plot", type=Path, metavar="FILE", help="save the curve as .png, .svg or .pdf")
    options.add_survey(
        parser, 0.3, "only this one of MLX's devices (default: both, for the rows that use MLX)"
    )


def _set_up(row: "Row | Failure") -> str:
    name = "a single env" if row.kind == "single" else f"{row.kind} with {row.num_envs:,} envs"
    return name + (f" on the {row.device.upper()}" if row.device else "")


def _choice(row: "Row") -> str:
    return f"{_set_up(row)} ({rate_text(row.step.rate, 'step')})"


def _text(report: "Report") -> str:
    best, rows = report.recommended, []
    for row in report.timed:
        kind = row.kind + (" *" if row.other_observations else "")
        kind += "" if row.whole_episodes else " +"
        rate = f"{rate_text(row.step.rate, 'step')} {options.margin(vars(row.step))}"
        rows.append(
            [
                kind,
                row.device or "-",
                f"{row.num_envs:,}",
                rate,
                f"{report.speedup(row):,.2f}x",
                f"{report.efficiency(row):.1%}",
            ]
        )
    lines = [table(["kind", "device", "envs", "rate", "speed-up", "efficiency"], rows, text_columns=2), ""]
    lines.append(
        "Speed-up is over the first row, and efficiency is speed-up per copy; ± is the 95% interval."
    )
    lines += options.how_played(vars(report))
    if not all(row.whole_episodes for row in report.timed):
        lines.append(
            "+ Its episodes did not end in time, so it lacks resets and is not recommended; raise --timeout."
        )
    if any(row.other_observations for row in report.timed):
        lines.append("* Its observations differ, so it does other work per step, and it is not recommended.")
    if not all(row.device for row in report.timed):
        lines.append("- The env loads PyTorch or JAX, so it chooses its own device.")
    lines.append(f"Recommended: {_choice(best)}, the smallest set-up within noise of the best.")
    if other := report.on_other_device:
        lines.append(f"On the other device, it would be {_choice(other)}.")
    return "\n".join(lines)


def run(args: argparse.Namespace) -> int:
    from rlperf.survey import scale

    if args.plot:
        _plots.check_path(args.plot)
    counts = args.counts and sorted({count for group in args.counts for count in group})
    with options.progress(bar_format="{desc} [{elapsed}]") as bar:
        report = scale.scale(
            args.env, options.survey_settings(args), args.kinds, counts, bar.set_description_str
        )
    if args.json:
        options.print_json("scale", report.fields())
    else:
        print(_text(report), flush=True)
    for warning in report.warnings:
        print(one_line(f"warning: {warning}"), file=sys.stderr)
    failures = [row for row in report.rows if isinstance(row, scale.Failure)]
    for row in failures:
        print(one_line(f"rlperf: {_set_up(row)}: {row.error}"), file=sys.stderr)
    if args.plot:
        scale.plot(report, args.plot)
        print(f"Saved {args.plot}", file=sys.stderr)
    return 2 if failures else 0
