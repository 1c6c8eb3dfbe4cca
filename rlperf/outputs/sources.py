"""Where the output of a case comes from, once it has been set up inside its side.

The side's workload may come from any release of rlperf, so this reads only what all of them have.
"""

import contextlib
import inspect
import struct
import time
from collections.abc import Iterator
from typing import Any

from . import fields
from .fields import Field, Row
from .plans import Plan
from .recording import Recorder

# By the workload's class, what its output is counted in.
_ENV_WORKLOADS = {"Step": "step", "VectorStep": "step", "Render": "step", "Reset": "reset", "Init": "reset"}
_AROUND_A_CALL = 0.001  # seconds that a call may spend outside its own stopwatch, however short it is
# From the outermost to the one that is read next to the call. Reading the first is a system call, at which a
# busy machine often pauses the process.
_CLOCKS = time.process_time, time.time, time.monotonic, time.perf_counter


def _call(call: Any, benchmark: Any, times: list[str]) -> Iterator[Row]:
    """`times` gains the names of the fields whose value looks like a time."""
    before = [clock() for clock in _CLOCKS]
    result = call()
    spans = [(before.pop(), clock()) for clock in reversed(_CLOCKS)]
    took, *others = (end - start for start, end in spans)
    spans.append((max(min(took / 2, took - _AROUND_A_CALL), 0), max(took, *others)))
    if inspect.iscoroutine(result):
        result.close()
    elif hasattr(benchmark, "compared_output"):
        result = benchmark.compared_output(result)

    def is_time(field: Field) -> bool:
        value = struct.unpack("d", field.data)[0] if field[:2] == ("float64", ()) else 0
        return value > 0 and any(low <= value <= high for low, high in spans)

    found = fields.flatten("result", result, opens_objects=False)
    if any(field.dtype != fields.OTHER for field in found.values()):
        times += [name for name, field in found.items() if is_time(field)]
        yield Row(0, 0, found)


def _env(
    benchmark: Any, workload: Any, plan: Plan, policy: Any, stack: contextlib.ExitStack
) -> Iterator[Row]:
    """Leaving `stack` puts the env back as the timers expect it."""
    from ..targets.naming import closing
    from . import playing

    if workload.unit == "init":
        yield from playing.resets(stack.enter_context(closing(workload.make_env())))
    elif workload.unit == "step":
        stack.callback(playing.rewind, workload.env, getattr(workload, "adapter", None))
        masks, is_disabled = getattr(benchmark, "masks", None), getattr(workload, "mode", None) == "DISABLED"
        yield from playing.episodes(
            workload.env,
            policy or workload.policy,
            masks,
            "DISABLED" if is_disabled else None,
            has_output=plan.has_output,
        )
    else:
        owner = getattr(workload, "frames", workload).fn.__self__
        env = owner.env if hasattr(owner, "seeded_reset") else owner  # an adapter resets a turn-based env
        stack.callback(playing.rewind, env)
        yield from playing.resets(env) if workload.unit == "reset" else playing.episodes(env, frames=True)


def _source(benchmark: Any, workload: Any, call: Any) -> str:
    """The class of an env's workload, or what else gives the output; nothing if this is empty."""
    if getattr(benchmark, "compared_output", True) is None:
        return ""
    if (kind := type(workload).__name__) not in _ENV_WORKLOADS:
        return "" if not call else "compared_output" if hasattr(benchmark, "compared_output") else "call"
    metadata = getattr(getattr(workload, "env", None), "metadata", None) or {}
    # The copies that an earlier release makes of some kinds of env drop their rewards.
    return "" if metadata.get("draws_actions") and not metadata.get("keeps_rewards") else kind


def recorder(benchmark: Any, workload: Any, call: Any, plan: Plan, policy: Any = None) -> Recorder:
    """Of an env's `workload`, or else of `call`."""
    stack, times, source = contextlib.ExitStack(), list[str](), _source(benchmark, workload, call)
    rows: Iterator[Row] = iter(())
    if source in _ENV_WORKLOADS:
        rows = _env(benchmark, workload, plan, policy, stack)
    elif source:
        rows = _call(call, benchmark, times)
    return Recorder(rows, plan, _ENV_WORKLOADS.get(source, "call"), source, times, stack)
