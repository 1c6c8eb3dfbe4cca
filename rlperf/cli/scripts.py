"""The flags by which check, bisect, init and profile name a script."""

import argparse
import functools
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from rlperf._git import top_of_tree
from rlperf._secrets import masked

if TYPE_CHECKING:
    from rlperf.dependencies.installing import Extras
    from rlperf.scripts.script import Script

_OWN_FLAGS = ("--higher", "--lower", "--writable")  # that no script is likely to have


def add_command(parser: argparse.ArgumentParser) -> None:
    for flag, what in ("--script", "FILE [ARGS]: this script"), ("--module", "NAME [ARGS]: `python -m NAME`"):
        parser.add_argument(flag, nargs=argparse.REMAINDER, help=f"{what}; rlperf's own flags go before it")


def _add(parser: argparse.ArgumentParser, flag: str, metavar: str, help: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{help}; may repeat")


def add_numbers_and_files(parser: argparse.ArgumentParser) -> None:
    add = functools.partial(_add, parser)
    add(
        "--higher",
        "NAME",
        "a number that the script prints, of which more is better; or a regex with a group",
    )
    add("--lower", "NAME", "the same, where less is better")
    add(
        "--data",
        "PATH",
        "large files that no commit holds, or files in your home folder, that the script reads",
    )
    add("--writable", "PATH", "a fixed place, such as /tmp/logs, whose files the script may change")


def add_measuring(parser: argparse.ArgumentParser) -> None:
    add_numbers_and_files(parser)
    _add(parser, "--extra", "NAME", "optional dependencies to install")
    _add(parser, "--group", "NAME", "a dependency group to install")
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


def _place(given: str) -> str:
    """Spelled so that it holds for any user, since `init` stores it."""
    from rlperf.scripts.home import name_in_home

    if not given.strip():
        raise ValueError("--writable needs a path")
    path = Path(os.path.abspath(os.path.expanduser(given)))
    return f"~/{name}" if (name := name_in_home(path)) else str(path)


def refuse_flags(args: argparse.Namespace, needed: str) -> None:
    if args.higher or args.lower or args.data or args.writable:
        raise ValueError(f"--higher, --lower, --data and --writable are for {needed}")


def script(args: argparse.Namespace) -> "Script | None":
    if not (words := command(args)):
        refuse_flags(args, "a --script or a --module")
        return None
    return described(words, args, top_of_tree())


def described(words: list[str], args: argparse.Namespace, top: Path, *, has_git: bool = True) -> "Script":
    """`words` are Python's arguments, and `top` is the folder of which the script gets a copy."""
    from rlperf.scripts.ignored import data_path
    from rlperf.scripts.script import Script

    if both := set(args.higher) & set(args.lower):
        raise ValueError(f"{both.pop()} is given both as --higher and as --lower")
    if not all(name.strip() for name in [*args.higher, *args.lower]):
        raise ValueError("--higher and --lower need the name of a number")
    if late := next((word for word in words if word.partition("=")[0] in _OWN_FLAGS), None):
        print(f"warning: {late} goes to the script; put rlperf's own flags before it", file=sys.stderr)
    if words[0] != "-m" and (file := Path(words[0]).parent.resolve() / Path(words[0]).name).is_relative_to(
        top
    ):
        words = [os.path.relpath(file), *words[1:]]
    folder = Path.cwd().resolve().relative_to(top)
    data = tuple(data_path(top, path, has_git=has_git) for path in args.data)
    return Script(tuple(masked(words, urls=False)), str(folder), data, tuple(map(_place, args.writable)))


def extras(args: argparse.Namespace) -> "Extras":
    from rlperf.dependencies.installing import Extras

    return Extras(tuple(args.extra), tuple(args.group))
