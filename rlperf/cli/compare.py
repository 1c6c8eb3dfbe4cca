"""Compare any two envs, ports, settings or scripts: their speed, and an env's behaviour.

examples:
  rlperf compare MountainCar-v0 port.py:VecMountainCar --num-envs 1,64,4096 --same-output
  rlperf compare HalfCheetah-v5 'HalfCheetah-v5 frame_skip=2'
  rlperf compare CartPole-v1 'rlperf.kernels:make_vec env_id=CartPole-v1' --num-envs 256 --markdown
  rlperf compare --scripts --higher SPS 'ppo.py --num-envs 4' 'ppo.py --num-envs 16'
  rlperf compare --scripts 'train.py' 'OMP_NUM_THREADS=1 train.py'

exit status: 0 whichever is faster; 1 --same-output, and B behaves otherwise; 2 it could not tell
"""

import argparse
import dataclasses
import itertools
import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf._secrets import masked
from rlperf.cli import options, reports, scripts

if TYPE_CHECKING:
    from rlperf.check.report import Report
    from rlperf.compare.sides import ScriptArgument
    from rlperf.model.compared import EnvArgument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "a", metavar="A", help=f"the reference: 'ID' or 'ID KEY=VALUE ...', where ID is {options.TARGET_HELP}"
    )
    add("b", metavar="B", help="what is compared with it")
    add("unquoted", nargs="*", help=argparse.SUPPRESS)
    add("--scripts", action="store_true", help="each is '[VARIABLE=VALUE ...] FILE [ARGS]'")
    add("--same-output", action="store_true", help="exit 1 unless B's output is identical, close or alike")
    reports.add_limits(parser, threshold=0.05)
    reports.add_long_run(parser)
    reports.add_outputs(parser)
    options.add_kwargs(parser)
    options.add_play(parser)
    scripts.add_numbers_and_files(parser)


def _env(text: str, args: argparse.Namespace) -> "EnvArgument":
    from rlperf.model.compared import EnvArgument

    # A space within brackets or quotes belongs to its value.
    words = [word.strip() for word in options.split(text.strip(), r"\s+(?=\w+\s*=|\{)")]
    try:
        own = {name: value for word in words[1:] for name, value in options.keywords(word).items()}
    except argparse.ArgumentTypeError as error:
        raise ValueError(f"{text}: {error}") from None
    name = words[0].strip("'\"")
    file, _, rest = name.rpartition(":")
    if not name or (re.search(r"\s", rest if os.path.isfile(file) else name) and not os.path.isfile(name)):
        raise ValueError(f"expected 'ID' or 'ID KEY=VALUE ...', and not {text!r}; for scripts, add --scripts")
    kwargs = options.kwargs(args) | own
    return EnvArgument(
        masked(text.strip()), name, kwargs, os.getcwd(), args.masks, args.autoreset, args.device
    )


def _script(text: str, args: argparse.Namespace) -> "ScriptArgument":
    from rlperf.compare.sides import ScriptArgument

    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ValueError(f"{text}: {error}") from None
    given = list(itertools.takewhile(re.compile(r"[A-Za-z_]\w*=").match, words))
    words = words[len(given) :]
    words = words[1:] if words and re.fullmatch(r"python[\d.]*", words[0]) else words
    if not (
        os.path.isfile(file := os.path.expanduser(words[0])) if words and words[0] != "-m" else words[1:]
    ):
        raise ValueError(f"{text}: expected '[VARIABLE=VALUE ...] FILE [ARGS]', and there is no such file")
    script = scripts.described(
        [file, *words[1:]] if words[0] != "-m" else words, args, Path.cwd().resolve(), has_git=False
    )
    return ScriptArgument(masked(text.strip()), script, dict(word.split("=", 1) for word in given))


def _measure(args: argparse.Namespace) -> "Report":
    from rlperf.check.selection import Subjects
    from rlperf.compare import running

    settings = reports.check_options(args, Subjects(timeout=args.timeout))
    for_envs = args.num_envs or args.plot or args.same_output or args.policy or args.episodes or args.kwarg
    if args.scripts and (for_envs or args.device or args.autoreset):
        raise ValueError(
            "--scripts compares no env, so it takes no --num-envs, --plot, --same-output or the like"
        )
    if not args.scripts:
        scripts.refuse_flags(args, "--scripts")
    with options.showing_progress() as bar:
        if args.scripts:
            both = [_script(text, args) for text in (args.a, args.b)]
            return running.scripts(both, args.higher, args.lower, settings, bar.status)
        return running.envs(
            [_env(text, args) for text in (args.a, args.b)], args.num_envs, settings, bar.status
        )


def run(args: argparse.Namespace) -> int:
    if args.unquoted:
        raise ValueError(
            f"quote each of A and B as one word, as in {shlex.quote(' '.join([args.b, *args.unquoted]))}"
        )
    reports.check_outputs(args)
    report = dataclasses.replace(_measure(args), same_output=args.same_output)
    return reports.give(report, args, is_printed=False)
