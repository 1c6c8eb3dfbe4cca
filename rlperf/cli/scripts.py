"""The flags by which check, bisect, init and profile name a script."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf._git import top_of_tree

if TYPE_CHECKING:
    from rlperf.dependencies.installing import Extras
    from rlperf.scripts.script import Script


def add_command(parser: argparse.ArgumentParser) -> None:
    for flag, what in ("--script", "FILE [ARGS]: this script"), ("--module", "NAME [ARGS]: `python -m NAME`"):
        parser.add_argument(flag, nargs=argparse.REMAINDER, help=f"{what}; rlperf's own flags go before it")


def add_measuring(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, metavar: str, help: str) -> None:
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{help}; may repeat")

    add(
        "--higher",
        "NAME",
        "a number that the script prints, of which more is better; or a regex with a group",
    )
    add("--lower", "NAME", "the same, where less is better")
    add("--data", "PATH", "large ignored files that the script reads")
    add("--extra", "NAME", "optional dependencies to install")
    add("--group", "NAME", "a dependency group to install")
    add_command(parser)


def command(args: argparse.Namespace) -> list[str] | None:
    """Python's arguments."""
    if args.script == [] or args.module == []:
        raise ValueError("--script needs a file, and --module a name")
    if args.module and not re.fullmatch(r"\w+(\.\w+)*", args.module[0]):
        raise ValueError(f"--module takes a name such as package.train, and not {args.module[0]!r}")
    if args.script and not os.path.isfile(args.script[0]):
        raise ValueError(
            f"there is no file {args.script[0]}; give the script itself, as in --script train.py"
        )
    return args.script or (args.module and ["-m", *args.module])


def script(args: argparse.Namespace) -> "Script | None":
    from rlperf.scripts.ignored import data_path
    from rlperf.scripts.script import Script

    if not (words := command(args)):
        if args.higher or args.lower or args.data:
            raise ValueError("--higher, --lower and --data are for a --script or a --module")
        return None
    if both := set(args.higher) & set(args.lower):
        raise ValueError(f"{both.pop()} is given both as --higher and as --lower")
    if not all(name.strip() for name in [*args.higher, *args.lower]):
        raise ValueError("--higher and --lower need the name of a number")
    if late := next((word for word in words if word.partition("=")[0] in ("--higher", "--lower")), None):
        print(f"warning: {late} goes to the script; put rlperf's own flags before it", file=sys.stderr)
    top = top_of_tree()
    if args.script and (file := Path(words[0]).parent.resolve() / Path(words[0]).name).is_relative_to(top):
        words = [os.path.relpath(file), *words[1:]]
    folder = Path.cwd().resolve().relative_to(top)
    return Script(tuple(words), str(folder), tuple(data_path(top, path) for path in args.data))


def extras(args: argparse.Namespace) -> "Extras":
    from rlperf.dependencies.installing import Extras

    return Extras(tuple(args.extra), tuple(args.group))
