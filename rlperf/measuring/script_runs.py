"""Running a script on a side: alone, or in turns with the other side."""

import contextlib
import math
import random
from collections.abc import Iterator, Mapping, Sequence

from rlperf import _harness
from rlperf.measuring.contents import contents_of
from rlperf.measuring.launcher import check_isolation
from rlperf.measuring.suites import once_a_side, timeout
from rlperf.measuring.watching import Watch
from rlperf.model import errors
from rlperf.model.cases import Case
from rlperf.model.sides import Side
from rlperf.scripts.process import ScriptProcess, take_turns
from rlperf.scripts.sandbox import Sandbox
from rlperf.scripts.script import Quantity, Run, Script, ScriptError, ScriptHung

_COLD_FACTOR, _COLD_SECONDS = 3, 0.2  # cold caches and noise rarely slow a first run by more than both


def quantity_of(case: Case) -> Quantity:
    assert case.quantity
    return case.quantity


@contextlib.contextmanager
def blaming(side: Side) -> Iterator[None]:
    try:
        yield
    except ScriptHung as error:
        cause, _, output = str(error).partition("; ")
        advice = "give it arguments that end it sooner, or raise --timeout"
        raise errors.BenchmarkHung(side, f"{cause}; {advice}; {output}") from None
    except ScriptError as error:
        raise errors.BenchmarkFailed(side, str(error)) from None


@once_a_side
def sandbox(side: Side, script: Script) -> Sandbox:
    if not side.place:
        raise errors.BenchmarkFailed(side, "a script cannot be measured in an existing environment")
    return Sandbox(side.place, script)


def _result(side: Side, process: ScriptProcess) -> Run:
    run = process.result()
    check_isolation(side, process.read)
    return run


@once_a_side
def _first_run(side: Side, script: Script, *, case: Case) -> tuple[Run, set[str] | None]:
    """With the names of its inputs, if they can be known."""
    with blaming(side):
        own = sandbox(side, script)
        watch = Watch(contents_of(side, None)) if side.setting else None
        variables = _harness.watching(bool(watch))
        with ScriptProcess(own, timeout(side, case), watches_children=True, variables=variables) as process:
            process.take_turn()
            run = _result(side, process)
            own.remember(process.read, process.folders)
            return run, watch.used([*process.named, *own.taken_from_tree], own.takes_seed) if watch else None


def used_by(side: Side, case: Case) -> set[str] | None:
    first_run(side, case)
    return _first_run(side, quantity_of(case).script, case=case)[1]


def first_run(side: Side, case: Case) -> Run:
    """It fills the caches, so it is not timed. Raises if the side cannot give the case a value."""
    run, _ = _first_run(side, quantity_of(case).script, case=case)
    with blaming(side):
        quantity_of(case).of(run)
    return run


def run_whole(
    side: Side,
    case: Case,
    deadline: float = math.inf,
    *,
    sampler: str = "",
    seed: int = 0,
) -> Run:
    """Alone, with real clocks."""
    script, first = quantity_of(case).script, first_run(side, case)
    own = sandbox(side, script)
    with (
        blaming(side),
        ScriptProcess(
            own, timeout(side, case), seed, watches_children=first.has_children, sampler=sampler
        ) as process,
    ):
        process.take_turn(deadline)
        run = _result(side, process)
        used: Sequence[object] = own.kept_state(process.read)
    if run.running < (first.running - _COLD_SECONDS) / _COLD_FACTOR:
        used = used or script.writable  # it may only look whether its output exists
    if used:
        raise errors.NotIsolated(
            side,
            f"{side.label} goes on from {used[0]}, which an earlier run wrote; let the script keep "
            "that under a relative path, or in $TMPDIR",
        )
    return run


def run_in_turns(
    lengths: Mapping[Side, float],
    case: Case,
    seconds: float,
    seed: int,
    variables: Mapping[str, str],
    deadline: float,
) -> list[Run]:
    """Raises Unpairable if a side fails or takes over `seconds`, since each has run alone before."""
    script, watch = quantity_of(case).script, any(first_run(side, case).has_children for side in lengths)
    try:
        with contextlib.ExitStack() as stack:
            processes = {
                side: stack.enter_context(
                    ScriptProcess(
                        sandbox(side, script),
                        seconds,
                        seed,
                        in_turns=True,
                        watches_children=watch,
                        variables=variables,
                    )
                )
                for side in random.sample(list(lengths), len(lengths))
            }
            take_turns({process: lengths[side] for side, process in processes.items()}, deadline)
            return [_result(side, processes[side]) for side in lengths]
    except ScriptError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise errors.Unpairable(f"it failed beside the other side ({cause})") from None
