"""Recording the output of a case that has just been set up, inside its side.

The side's workload may come from any release of rlperf, so this reads only what all of them have.
"""

import contextlib
import functools
import inspect
import os
import re
import struct
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from . import fields
from .fields import Field, Row
from .plans import Plan

_MOST_ROWS = 16_384
_MOST_BYTES = 64 * 2**20
# By the workload's class, what its output is counted in.
_ENV_WORKLOADS = {"Step": "step", "VectorStep": "step", "Render": "step", "Reset": "reset", "Init": "reset"}
_AROUND_A_CALL = 0.001  # seconds that a call may spend outside its own stopwatch, however short it is
_CLOCKS = time.time, time.monotonic, time.perf_counter, time.process_time
_NAME_OF_A_TIME = re.compile(
    "elapsed|duration|latency|throughput|timestamp|time(?![a-z])"
    "|(?<![a-z])(times|timings?|sec(ond)?s?|[mnu]s|[fs]ps|hz|per.s)(?![a-z])",
    re.IGNORECASE,
)


def _call(call: Any, benchmark: Any, times: list[str]) -> Iterator[Row]:
    """`times` gains the names of the fields that look like a time."""
    before = [clock() for clock in _CLOCKS]
    result = call()
    spans = [(start, clock()) for start, clock in zip(before, _CLOCKS, strict=True)]
    took = max(end - start for start, end in spans)
    spans.append((max(min(took / 2, took - _AROUND_A_CALL), 0), took))
    if inspect.iscoroutine(result):
        result.close()
    elif hasattr(benchmark, "compared_output"):
        result = benchmark.compared_output(result)

    def is_time(name: str, field: Field) -> bool:
        is_number = field[:2] == ("float64", ())
        is_read = is_number and any(low < struct.unpack("d", field.data)[0] <= high for low, high in spans)
        return is_read or bool(_NAME_OF_A_TIME.search(name))

    found = fields.flatten("result", result, opens_objects=False)
    if any(field.dtype != fields.OTHER for field in found.values()):
        times += [name for name, field in found.items() if is_time(name, field)]
        yield Row(0, 0, found)


def _env_rows(benchmark: Any, workload: Any, limit: int | None, stack: contextlib.ExitStack) -> Iterator[Row]:
    """Leaving `stack` puts the env back as the timers expect it."""
    from ..targets.naming import closing
    from . import playing

    if workload.unit == "init":
        yield from playing.resets(stack.enter_context(closing(workload.make_env())))
    elif workload.unit == "step":
        mode = getattr(workload, "mode", None)
        stack.callback(playing.rewind, workload.env, getattr(workload, "adapter", None))
        masks, autoreset = getattr(benchmark, "masks", None), mode if mode == "DISABLED" else None
        yield from playing.episodes(workload.env, limit, workload.policy, masks, autoreset)
    else:
        owner = getattr(workload, "frames", workload).fn.__self__
        env = owner.env if hasattr(owner, "seeded_reset") else owner  # an adapter resets a turn-based env
        stack.callback(playing.rewind, env)
        yield from (
            playing.resets(env) if workload.unit == "reset" else playing.episodes(env, None, frames=True)
        )


def _described(error: Exception) -> str:
    return traceback.format_exception_only(type(error), error)[-1].strip()


def _until_error(rows: Iterator[Row], errors: list[str]) -> Iterator[Row]:
    """An exception is an output too, unless nothing came before it."""
    row = None
    try:
        for row in rows:
            yield row
    except Exception as error:
        errors.append(_described(error))
        if row:
            episode, step = (row.episode + 1, 0) if row.is_last else (row.episode, row.step + 1)
            yield Row(episode, step, {fields.ERROR: fields.text(type(error).__name__)}, row.sub_envs)


def _consume(rows: Iterator[Row], plan: Plan, keep: Callable[[Row], Any]) -> dict[str, Any]:
    """It stops only at a checkpoint, whose place depends on the rows alone and not on the clock."""
    checkpoints: dict[int, int] = {}
    objects: dict[str, None] = {}
    checksum, size, steps, number, covered, start = 0, 0, 0, 0, False, 0.0
    for number, row in enumerate(rows, 1):
        keep(row)
        objects |= {name: None for name, field in row.fields.items() if field.dtype == fields.OTHER}
        layout = repr([(name, field.dtype, field.shape) for name, field in row.fields.items()]).encode()
        for data in layout, *(field.data for field in row.fields.values()):
            checksum, size = zlib.crc32(data, checksum), size + len(data)
        steps += row.sub_envs if row.step else 0
        if number <= 2:  # the first reset and step may compile
            start = time.monotonic()
        is_power_of_two, is_full = not number & (number - 1), size > _MOST_BYTES
        if is_power_of_two or row.covers_episode != covered or is_full:
            checkpoints[number], covered, spent = checksum, row.covers_episode, time.monotonic() - start
            is_enough = (
                covered and number >= plan.least_rows and (spent > plan.seconds or number >= _MOST_ROWS)
            )
            if is_enough or is_full or spent > plan.most_seconds:
                break
    return {
        "checkpoints": [*(checkpoints | {number: checksum}).items()],
        "count": steps or number,
        "objects": [*objects],
    }


def _source(benchmark: Any, workload: Any, call: Any) -> str:
    """Where the output comes from; nowhere if this is empty."""
    if getattr(benchmark, "compared_output", True) is None:
        return ""
    if type(workload).__name__ not in _ENV_WORKLOADS:
        return "" if not call else "compared_output" if hasattr(benchmark, "compared_output") else "call"
    metadata = getattr(getattr(workload, "env", None), "metadata", None) or {}
    # The copies that an earlier release makes of some kinds of env drop their rewards.
    return "" if metadata.get("draws_actions") and not metadata.get("keeps_rewards") else "env"


def record(
    benchmark: Any,
    workload: Any,
    call: Callable[[], Any] | None,
    limit: int | None,
    *settings: Any,
) -> dict[str, Any]:
    """Checksums of the output of an env's `workload`, or else of `call`. `settings` make a `Plan`."""
    plan = Plan(*settings)
    times: list[str] = []
    errors: list[str] = []
    stack, source = contextlib.ExitStack(), _source(benchmark, workload, call)
    rows: Iterator[Row] = iter(())
    if source:
        rows = (
            _env_rows(benchmark, workload, limit, stack) if source == "env" else _call(call, benchmark, times)
        )
    with open(plan.path or os.devnull, "wb") as file:
        keep = functools.partial(fields.write, file) if plan.path else id
        found = _consume(_until_error(rows, errors), plan, keep)
    try:
        stack.close()
    except Exception as error:
        errors.append(_described(error))
    unit = _ENV_WORKLOADS.get(type(workload).__name__, "call")
    return found | {"source": source, "unit": unit, "times": times, "error": errors[0] if errors else None}
