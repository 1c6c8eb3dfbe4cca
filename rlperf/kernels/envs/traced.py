"""An env's three functions in C++, traced from MLX."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from rlperf.kernels.envs import portable
from rlperf.kernels.envs.dynamics import Dynamics
from rlperf.kernels.tracing.graphs import follow
from rlperf.kernels.tracing.scalars import ELSEWHERE, Number, Untraceable, as_cpp

Input = tuple[str, str | Sequence[str]]  # its dtype; and its C++ for one env, or that of each of its rows


def member(name: str) -> str:
    """A field's name in a traced State, where no keyword can be in the way."""
    return f"{name}_"


def _for_one_env(
    function: Callable[..., Sequence[mx.array]], inputs: Sequence[Input], count: int, env: int
) -> Any:
    arrays = []
    for dtype, code in inputs:
        rows = [code] if isinstance(code, str) else code
        (array := np.full((len(rows), count), ELSEWHERE))[:, env] = [Number(dtype, row) for row in rows]
        arrays.append(array[0] if isinstance(code, str) else array)
    results = follow(function, arrays, [dtype for dtype, _ in inputs])
    return [value for array in results for value in array.reshape(-1, count)[:, env].tolist()]


def _function(
    name: str, function: Callable[..., Sequence[mx.array]], inputs: Sequence[Input]
) -> tuple[str, str, list[str]]:
    """Its tables, its statements and its results, which are floats. The first env and the last must agree."""
    texts = []
    try:
        for count, env in (3, 0), (5, 4):
            values = _for_one_env(
                lambda *arrays: [one.astype(mx.float32) for one in function(*arrays)], inputs, count, env
            )
            texts.append(
                None if ELSEWHERE in values else as_cpp([(value, "float32") for value in values], name)
            )
        if not texts[0] or texts[0] != texts[1]:
            raise Untraceable("mixes several envs' values, depends on their number or order, or is random")
    except Untraceable as error:
        raise Untraceable(f"its {name} {error}") from None
    tables, statements, results = texts[0]
    return "".join(f"{line}\n" for line in tables), "".join(f"  {line}\n" for line in statements), results


def _source(dynamics: Dynamics) -> str:
    rows = [
        member(name) + f"[{at}]" * (size > 1) for name, _, size in dynamics.fields() for at in range(size)
    ]
    state, random = ("float32", [f"s.{row}" for row in rows]), ("uint32", "random")
    continuous = "float32", [f"action.at[{at}]" for at in range(dynamics.action_size)]
    action: Input = ("int32", "action") if dynamics.choices else continuous

    def as_state(results: Sequence[str]) -> str:
        return "  State next;\n" + "".join(
            f"  next.{row} = {one};\n" for row, one in zip(rows, results, strict=True)
        )

    def observed(state: mx.array) -> list[mx.array]:
        return [portable.observed(dynamics, state).T]

    tables, body, results = _function("start", lambda bits: [portable.started(dynamics, bits)], [random])
    text = f"{tables}RL_INLINE State start(Random random) {{\n{body}{as_state(results)}  return next;\n}}\n"
    tables, body, results = _function("observe", observed, [state])
    text += f"{tables}RL_INLINE Observation observe(State s) {{\n{body}"
    text += "  return {{" + ", ".join(results) + "}};\n}\n"
    tables, body, results = _function(
        "advance", functools.partial(portable.advanced, dynamics), [state, action, random]
    )
    *moved, reward, terminated = results
    text += (
        f"{tables}RL_INLINE Outcome advance(State s, Action action{', Random random' * dynamics.draws}) {{\n"
    )
    return f"{text}{body}{as_state(moved)}  return {{next, {reward}, {terminated} != 0.0f}};\n}}\n"


@functools.cache
def source_of(dynamics: Dynamics) -> str | Untraceable:
    """The C++ that it was registered with; or else that of its trace, or why there is none."""
    try:
        with portable.explaining(dynamics):
            return dynamics.source or _source(dynamics)
    except Untraceable as error:
        return Untraceable(f"{dynamics.id} cannot be traced, since {error}")
