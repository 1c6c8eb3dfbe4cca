"""The `rlperf` command. Exit 0: fine. 1: a regression. 2: it could not do the job."""

import argparse
import io
import os
import select
import sys

from rlperf import _version
from rlperf._blas import use_openblas
from rlperf._git import leave_hook
from rlperf._processes import interrupt_on_termination, unwrapped_interrupts
from rlperf._secrets import masked
from rlperf._text import error_text, indented, one_line
from rlperf.cli import bisect, check, compare, doctor, env, init, profile, results, scale, train

__all__ = ["main"]


class _PrintVersion(argparse.Action):
    """Unlike argparse's own, it looks the version up only when asked, since that can run git."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        print(f"rlperf {_version.running()}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="rlperf", description="How fast is my RL code?", epilog="example: rlperf env CartPole-v1"
    )
    parser.add_argument(
        "--version", action=_PrintVersion, nargs=0, help="show the version, which names the commit"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (env, scale, compare, profile, train, doctor, check, bisect, init, results):
        summary, _, examples = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=summary,
            description=summary,
            epilog=examples,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _reader_has_left() -> bool:
    """As with `| head`. Any other broken pipe is a worker's, and is reported."""
    poller = select.poll()
    poller.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poller.poll(0))


def main(argv: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # or an ASCII locale would lose the table to a µ
    args = _parser().parse_args(argv)
    interrupt_on_termination()
    try:
        leave_hook()
        use_openblas()
        with unwrapped_interrupts():
            status = args.run(args)
        print(end="", flush=True)
        return status
    except KeyboardInterrupt:
        print("rlperf: interrupted", file=sys.stderr)
    except Exception as error:
        if isinstance(error, BrokenPipeError) and _reader_has_left():
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python flushes once more as it ends
            return 2
        if os.environ.get("RLPERF_TRACEBACK"):
            raise
        expected = isinstance(error, (ValueError, RuntimeError, OSError, ImportError))
        text = masked(str(error) if expected else f"{error_text(error)} (RLPERF_TRACEBACK=1 shows where)")
        print(
            f"rlperf: {indented(text) if getattr(error, 'has_lines', False) else one_line(text)}",
            file=sys.stderr,
        )
    return 2
