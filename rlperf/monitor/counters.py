"""Checking, saving and loading a monitor's counters."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from rlperf._checks import whole_number
from rlperf._files import PathLike, document_text, read_document, write_atomically

_VERSION = 1


def _count(value: Any) -> int:
    return whole_number("it", value, 0, 2**63 - 1)


def _window(value: Any) -> tuple[int, float, int]:
    episodes, returns, lengths = value
    return _count(episodes), float(returns), _count(lengths)


def checked(counters: Mapping[str, Any], num_envs: int | None) -> dict[str, Any]:
    """`counters`, which may be partial, in their proper types. `num_envs` is None for a single env."""

    def per_env(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def each(values: Any) -> list[Any]:
            if not hasattr(values, "__len__") or len(values) != num_envs:
                raise ValueError(f"it needs one value for each of the {num_envs} envs")
            return [convert(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]

        def one(value: Any) -> Any:
            if isinstance(value, list):
                raise ValueError("it is a vector monitor's")
            return convert(value)

        return one if num_envs is None else each

    def means(entries: Any) -> dict[str, tuple[float, int]]:
        return {str(name): (float(total), whole_number("a count", n)) for name, (total, n) in entries.items()}

    converters = {
        "T": _count,
        "ep": _count,
        "t": per_env(_count),
        "G": per_env(float),
        "avg_G": float,
        "avg_G_count": _count,
        "window": _window,
        "metrics": means,
        "periods": lambda entries: {str(name): _count(count) for name, count in entries.items()},
        "ended": per_env(lambda flag: bool(int(flag))),
    }
    if not isinstance(counters, Mapping):
        raise TypeError(f"expected a dict of counters, got {type(counters).__name__}")
    result = {}
    for name, value in counters.items():
        if name not in converters:
            raise ValueError(f"unknown counter {name!r}; this monitor has {', '.join(converters)}")
        try:
            result[name] = converters[name](value)
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise ValueError(f"bad value for the counter {name!r}: {error}") from None
    return result


def _spelled_out(value: Any) -> Any:
    """JSON has no NaN or infinity; `float` reads these strings back."""
    if isinstance(value, dict):
        return {key: _spelled_out(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_spelled_out(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def save(path: PathLike, counters: dict[str, Any]) -> None:
    write_atomically(path, document_text("counters", _VERSION, {"counters": _spelled_out(counters)}) + "\n")


def load(path: PathLike) -> Any:
    return read_document(path, "counters", _VERSION).get("counters")
