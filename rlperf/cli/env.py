"""Time the step, reset, init and render of one env or several.

examples:
  rlperf env CartPole-v1 Pendulum-v1
  rlperf env FrozenLake-v1 -k is_slippery=False --duration 2
  rlperf env my_env.py:make_env --json
  rlperf env FrozenLake-v1 --vary map_name=4x4,8x8
  rlperf env my_env.py --policy agent.py:act --soak 30s
"""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from rlperf._text import bytes_text, one_line, rate_text, ratio_text, seconds_text, table
from rlperf.cli import options

if TYPE_CHECKING:
    from rlperf.survey.envs import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("envs", nargs="+", metavar="ID", help=options.TARGET_HELP)
    help = "time each of these values of a keyword argument; may repeat, for every combination"
    parser.add_argument(
        "--vary", action="append", type=options.variation, default=[], metavar="KEY=A,B", help=help
    )
    help = "also step for this long, such as 30s, to see whether it slows down or leaks"
    parser.add_argument("--soak", type=options.seconds, metavar="TIME", help=help)
    options.add_policy(parser)
    options.add_survey(parser, 0.5)


def _times(report: "Report") -> list[str] | None:
    if not report.step:
        return None
    figures = [report.step, report.reset, report.init, report.render]
    cells = [f"{seconds_text(f.seconds)} {options.margin(vars(f))}" if f else "-" for f in figures]
    return [rate_text(report.step.rate, "step"), *cells]


def _episodes(report: "Report") -> list[str] | None:
    if not report.play:
        return None
    length, share, wrappers = report.play.episode_length, report.play.reset_share, report.wrappers
    cost = "-" if "wrappers" in report.notes else "none"
    if wrappers and wrappers.interval[0] <= 0 <= wrappers.interval[1]:
        cost = f"within noise (under {seconds_text(wrappers.interval[1])})"
    elif wrappers:
        cost = f"{seconds_text(wrappers.seconds)} ({wrappers.seconds / wrappers.bare_seconds:+.0%})"
    if not length:
        return ["none ended", "-", cost]
    return [f"{length:,.1f}", "inside step" if share is None else f"{share:.1%}", cost]


def _versus(report: "Report") -> list[str] | None:
    if not (found := report.versus):
        return None
    low, high = map(ratio_text, found.interval)
    return [f"{ratio_text(found.ratio)}x", f"{low} to {high}", found.verdict]


def _with_policy(report: "Report") -> list[str] | None:
    if not (report.step and report.play) or (policy := report.play.policy_seconds) is None:
        return None
    both = policy + report.step.seconds
    return [seconds_text(policy), rate_text(1 / both, "step"), f"{1 - policy / both:.1%}"]


def _soaked(report: "Report") -> list[str] | None:
    if not (soak := report.soak):
        return None
    found = {True: ["slows down"], None: ["drift undecided"], False: []}[soak.slows_down] + [
        "leaks"
    ] * soak.leaks
    times = map(seconds_text, (soak.first_seconds, soak.last_seconds))
    return [f"{soak.steps:,}", *times, bytes_text(soak.growth_bytes), ", ".join(found) or "neither seen"]


_TABLES = {
    _times: ["rate", "step", "reset", "init", "render"],
    _episodes: ["episode length", "resets' share of step", "wrappers add per step"],
    _versus: ["step, over the first setting's", "interval", "verdict"],
    _with_policy: ["policy per step", "rate with the policy", "env's share"],
    _soaked: ["steps of the soak", "a step at first", "at last", "memory grew", "drift or leak"],
}


def _text(reports: list["Report"], policy: str | None) -> str:
    blocks = []
    for cells, headers in _TABLES.items():
        if rows := [[report.label, *row] for report in reports if (row := cells(report))]:
            blocks.append(table(["env", *headers], rows))
    notes = [f"{r.label}: {' '.join(how)}" for r in reports if (how := options.how_played(vars(r.play)))]
    if any(map(_versus, reports)):
        notes.append("Compare settings by their ratio, for which they took turns. The times are one by one.")
    actions = (
        f"Actions come from {policy}, off the clock" if policy else "Random actions, drawn off the clock"
    )
    return "\n\n".join([*blocks, "\n".join(map(one_line, [f"{actions}; ± is the 95% interval.", *notes]))])


def run(args: argparse.Namespace) -> int:
    from rlperf.survey import envs

    varied: dict[str, list[Any]] = {}
    for name, values in args.vary:
        varied.setdefault(name, []).extend(values)
    settings, reports, interrupted = envs.settings_of(varied), [], False
    jobs = len(settings) * (len(envs.JOBS) + 1 + bool(args.soak)) - 1
    with options.progress(total=len(args.envs) * jobs, unit="job") as bar:
        try:
            for target in args.envs:
                bar.set_description(one_line(target))
                shared = options.survey_settings(args)
                for report in envs.survey(target, shared, settings, args.soak, lambda _: bar.update()):
                    reports.append(report)
        except KeyboardInterrupt:
            interrupted = True
    reports = reports if varied else envs.ranked(reports)
    if args.json:
        options.print_json("env", {"envs": [report.fields() for report in reports]})
    elif timed := [report for report in reports if report.step]:
        print(_text(timed, args.policy), flush=True)
    for report in reports:
        name = report.label
        lines = [f"{name}: no {job} figure: {note}" for job, note in report.notes.items()]
        lines += [f"warning: {name}: {warning}" for warning in report.warnings]
        for line in [*lines, *(f"rlperf: {name}: {error}" for error in report.errors.values())]:
            print(one_line(line), file=sys.stderr)
    if interrupted:
        raise KeyboardInterrupt
    return 2 if any(report.errors for report in reports) else 0
