"""What happens around each asv command."""

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any

from asv import util
from asv.console import log

from rlperf._processes import interrupt_on_termination
from rlperf._scratch import scratch_folder
from rlperf._secrets import masked
from rlperf.builds import invocation, machines, running, skipping
from rlperf.builds.environments import check_numbers, name_blas
from rlperf.builds.rebuilding import BaselineNotFetched
from rlperf.history.precision import Settings
from rlperf.model.errors import BuildFailed
from rlperf.model.inputs import measures_all
from rlperf.scripts import confinement
from rlperf.sides.locks import alone_in

_MEASURING = ("Run", "Continuous", "Find")
_WRITING = (*_MEASURING, "Profile", "Setup", "Check", "Rm")  # they change the environments or the results


def run_command(original: Any, command: Any, conf: Any, args: Any, **options: Any) -> Any:
    try:
        with contextlib.ExitStack() as stack:
            _prepare(command.__name__, conf, args, stack)
            status = original(command, conf, args, **options)
    except KeyboardInterrupt:
        raise util.UserError("Interrupted.") from None
    except BuildFailed as error:
        raise util.UserError(str(error)) from None
    except (BaselineNotFetched, confinement.CannotConfine) as error:
        log.error(str(error))
        return 2
    except OSError as error:
        if not error.strerror or isinstance(error, BrokenPipeError):
            raise
        place = Path(os.fsdecode(error.filename)).parent if error.filename else conf.results_dir
        raise util.UserError(f"{error.strerror}, in {place}. What was stored before is unchanged.") from None
    if command.__name__ == "Machine":
        machines.hint_at_entries()
    return status


def log_masked(original: Any, logger: Any, routine: Any, message: Any, *more: Any, **options: Any) -> Any:
    """asv shows the output of a build that fails."""
    return original(logger, routine, masked(message), *more, **options)


def _prepare(name: str, conf: Any, args: Any, stack: contextlib.ExitStack) -> None:
    check_numbers(conf)
    name_blas(conf)
    if getattr(args, "quick", False):
        log.info("--quick only shows that the benchmarks run: its results are not stored")
        conf.results_dir = stack.enter_context(tempfile.TemporaryDirectory())
    try:
        Settings.of_run()
        confinement.is_on()
        measures_all()
    except ValueError as error:
        raise util.UserError(str(error)) from None
    if name in _WRITING:
        for folder in dict.fromkeys(Path(path).resolve() for path in (conf.env_dir, conf.results_dir)):
            stack.enter_context(alone_in(folder, "another asv command in this clone"))
    machines.repair_machine_files(Path(conf.results_dir))
    scratch = stack.enter_context(scratch_folder()) if name in _WRITING else Path(os.devnull)
    run = invocation.current = invocation.Invocation(name, conf, args, scratch)
    if name == "Compare" and args.machine is None and run.machine_dir.is_dir():
        args.machine = run.machine_dir.name
    if name in _MEASURING:
        run.starts_clean = running.setting() != "off" and not run.flag("quick")
        args.interleave_rounds = False  # pairs take the place of rounds, so it would only build twice
        interrupt_on_termination()
        if not run.flag("machine"):
            machines.hint_at_entries()
    if name == "Run":
        skipping.take_over(run)
