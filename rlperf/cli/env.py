"""Time the step, reset, init and render of one env or several.

examples:
  rlperf env CartPole-v1 Pendulum-v1
  rlperf env FrozenLake-v1 -k is_slippery=False --duration 2
  rlperf env my_env.py:make_env --json
"""

import argparse
import sys
from typing import Any

from rlperf._text import one_line, rate_text, seconds_text, table
from rlperf.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("envs", nargs="+", metavar="ID", help=options.TARGET_HELP)
    options.add_survey(parser, 0.5)


def _tables(reports: list[dict[str, Any]], operations: tuple[str, ...]) -> str:
    times, steps = [], []
    for r in reports:
        figures = [
            f"{seconds_text(r[o]['seconds'])} {options.margin(r[o])}" if r[o] else "-" for o in operations
        ]
        times.append([r["env"], rate_text(r["step"]["rate"], "step"), *figures])
        length, wrappers, cost = (
            r["episode_length"],
            r["wrappers"],
            "-" if "wrappers" in r["notes"] else "none",
        )
        if wrappers and wrappers["interval"][0] <= 0 <= wrappers["interval"][1]:
            cost = f"within noise (under {seconds_text(wrappers['interval'][1])})"
        elif wrappers:
            cost = (
                f"{seconds_text(wrappers['seconds'])} ({wrappers['seconds'] / wrappers['bare_seconds']:+.0%})"
            )
        episodes = [f"{length:,.1f}", f"{r['reset_share']:.1%}"] if length else ["none ended", "-"]
        steps.append([r["env"], *episodes, cost])
    return "\n\n".join(
        [
            table(["env", "rate", *operations], times),
            table(["env", "episode length", "resets' share of step", "wrappers add per step"], steps),
            "Random actions, drawn off the clock; ± is the 95% interval.",
        ]
    )


def run(args: argparse.Namespace) -> int:
    from rlperf.survey import envs

    reports, interrupted = [], False
    with options.progress(total=len(args.envs) * len(envs.JOBS), unit="job") as bar:
        try:
            for target in args.envs:
                bar.set_description(one_line(target))
                reports.append(envs.survey(target, options.survey_settings(args), lambda _: bar.update()))
        except KeyboardInterrupt:
            interrupted = True
    reports = envs.ranked(reports)
    if args.json:
        options.print_json("env", {"envs": reports})
    elif timed := [report for report in reports if report["step"]]:
        print(_tables(timed, envs.OPERATIONS), flush=True)
    for report in reports:
        for job, note in report["notes"].items():
            print(one_line(f"{report['env']}: no {job} figure: {note}"), file=sys.stderr)
        for error in report["errors"].values():
            print(one_line(f"rlperf: {report['env']}: {error}"), file=sys.stderr)
    if interrupted:
        raise KeyboardInterrupt
    return 2 if any(report["errors"] for report in reports) else 0
