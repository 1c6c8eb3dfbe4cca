"""Show where an env's step goes, or a training script's time.

examples:
  rlperf profile CartPole-v1
  rlperf profile my_env.py -k size=64 --output my_env.speedscope.json
  rlperf profile --script train.py --total-steps 50000
  rlperf profile --module my_package.train
"""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf._files import write_atomically
from rlperf._text import one_line, rate_text, seconds_text, table
from rlperf.cli import options, scripts

if TYPE_CHECKING:
    from rlperf.profiling.report import Profile

_DURATION = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("env", nargs="?", metavar="ID", help=options.TARGET_HELP)
    help = "write the stacks as FILE.json, which speedscope shows as a flame graph"
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=help)
    options.add_policy(parser)
    options.add_survey(parser, _DURATION)
    scripts.add_command(parser)


def _hot_spots(profile: "Profile") -> list[str]:
    if not profile.lines:
        return []
    functions = [[spot.function, spot.file, f"{spot.share:.1%}"] for spot in profile.functions[:5]]
    lines = [
        [f"{Path(spot.file).name}:{spot.line}", _cut(spot.source or ""), f"{spot.share:.1%}"]
        for spot in profile.lines
        if spot.line
    ]
    tables = {("function", "file", "share"): functions, ("line", "", "share"): lines}
    return [table(headers, rows, 2) for headers, rows in tables.items() if rows]


def _cut(source: str) -> str:
    return source if len(source) <= 70 else source[:67] + "..."


def _env_text(profile: "Profile") -> str:
    facts, rows = profile.facts, []
    for part in profile.parts:
        resets = part.reset_share or 0
        shares = (part.share - resets, resets, part.share)
        rows.append([part.name, *(f"{share:.1%}" for share in shares), seconds_text(part.seconds)])
    rate = rate_text(facts["steps_per_second"], "step")
    heading = f"{facts['env']}: {seconds_text(facts['step_seconds'])} a step ({rate}), "
    heading += f"of which resets are {facts['reset_share']:.1%}."
    parts = table(["part", "in step", "in reset", "share", "per step"], rows)
    return "\n\n".join(
        ["\n".join(map(one_line, [heading, *options.how_played(facts)])), parts, *_hot_spots(profile)]
    )


def _script_text(profile: "Profile") -> str:
    facts = profile.facts
    lines = [f"{one_line(facts['script'])}: {seconds_text(facts['seconds'])}"]
    lines[0] += f", and {seconds_text(facts['import_seconds'])} of imports that no share counts."
    if facts["steps_per_second"]:
        lines.append(f"{facts['steps']:,} env steps, {rate_text(facts['steps_per_second'], 'step')}.")
    if facts["max_speedup"]:
        lines[-1] += f" An env that took no time would make it at most {facts['max_speedup']:,.2f}x as fast."
    rows = [[part.name, seconds_text(part.seconds), f"{part.share:.1%}"] for part in profile.parts]
    if not facts["steps"] and not profile.parts[0].share:
        rows[0][1:] = ["not seen", "-"]
    return "\n\n".join(
        ["\n" + "\n".join(lines), table(["part", "time", "share"], rows), *_hot_spots(profile)]
    )


def _show(args: argparse.Namespace, profile: "Profile", text: str) -> None:
    from rlperf.profiling.stacks import speedscope

    if args.json:
        options.print_json("profile", profile.fields())
    else:
        print(text, flush=True)
    for warning in profile.warnings:
        print(one_line(f"warning: {warning}"), file=sys.stderr)
    if args.output:
        write_atomically(args.output, speedscope(profile.stacks, args.env or profile.facts["script"]))
        print(f"Saved {args.output}; open it in speedscope (https://www.speedscope.app)", file=sys.stderr)


def _run_script(args: argparse.Namespace, command: list[str]) -> int:
    from rlperf.profiling.script import run_script, script_profile

    plain = argparse.ArgumentParser()
    add_arguments(plain)
    for name, default in vars(plain.parse_args([])).items():
        if name not in ("script", "module", "json", "output") and getattr(args, name) != default:
            flag = "no-masks" if name == "masks" else name
            raise ValueError(f"--{flag} is for an env; a script's own arguments go after its name")
    status, found = run_script(command, args.json)
    if found is None:
        print(f"rlperf: the script was killed (status {status}), so there is no profile", file=sys.stderr)
        return status or 2
    profile = script_profile(command, status, found)
    _show(args, profile, _script_text(profile))
    if found["interrupted"]:
        raise KeyboardInterrupt
    return status


def run(args: argparse.Namespace) -> int:
    from rlperf.profiling.report import env_profile
    from rlperf.survey.runner import Jobs

    if bool(args.env) == bool(command := scripts.command(args)):
        raise ValueError("give either an env, or --script FILE or --module NAME after rlperf's own flags")
    if args.output and (args.output.suffix.lower() != ".json" or args.output.is_dir()):
        raise ValueError("--output writes speedscope's format, so it must be a file that ends in .json")
    if command:
        return _run_script(args, command)
    with contextlib.closing(Jobs(args.env, options.survey_settings(args))) as jobs:
        profile = env_profile(args.env, jobs.call("profile"))
    _show(args, profile, _env_text(profile))
    return 0
