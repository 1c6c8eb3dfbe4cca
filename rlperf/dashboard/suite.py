"""The benchmarks, as the dashboard describes them."""

import ast
import contextlib
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlperf import _quantities
from rlperf.history.series import CaseKey
from rlperf.model.cases import declared_limit, declared_threshold, source_of
from rlperf.model.direction import higher_is_better, is_rate
from rlperf.model.suite_files import constants
from rlperf.scripts.script import PRINTED

_KINDS = {
    "time": "The time of one call.",
    "peakmemory": "The process's peak memory.",
    "memory": "A size in memory.",
}
_LONG_UNITS = ("run", "start")  # nobody counts these per second


@dataclass(frozen=True)
class Benchmark:
    name: str  # without `.track_time` or `.track_bytes`
    asv_name: str
    summary: str
    param_names: list[str]
    params: list[list[str]]  # without the quotes of their reprs
    asv_params: list[list[str]]
    unit: str  # of a time, the work that it is for
    higher_is_better: bool
    is_time: bool
    is_shown_as_rate: bool  # a time, which is shown as work per second
    is_speed: bool  # a time or a rate
    is_printed: bool  # by a script; its parameter names the number
    threshold: float | None
    gives_up_at: float | None
    env: str | None  # the one that its file sets for all of its cases
    chart: str | None
    axis: str | None
    label: str | None
    headline: dict[str, Any] | None

    def cases(self) -> Iterator[tuple[CaseKey, dict[str, str]]]:
        """Each with its parameters by name."""
        grids = itertools.product(*self.asv_params), itertools.product(*self.params)
        for spelled, plain in zip(*grids, strict=True):
            yield (self.asv_name, spelled), dict(zip(self.param_names, plain, strict=False))


Suite = Mapping[str, Benchmark]  # by asv's name


def _plain(spelled: str) -> str:
    try:
        value = ast.literal_eval(spelled)
    except (ValueError, SyntaxError):
        return spelled
    return value if isinstance(value, str) else spelled


def shortened(names: list[str], shorten: Callable[[str], str]) -> list[str]:
    """Those that would no longer differ stay as they are."""
    counts = Counter(map(shorten, names))
    return [shorten(name) if counts[shorten(name)] == 1 else name for name in names]


def _summary(benchmark: Mapping[str, Any]) -> str:
    """What it measures, in a line. For a plain asv benchmark, that is its docstring's first."""
    if line := benchmark.get("summary") or benchmark.get("pretty_name"):
        return str(line).replace("`", "")
    function = re.escape(benchmark["name"].rpartition(".")[2])
    docstring = re.search(rf'def {function}\(.*:\n\s*"""\s*(.+?)(?:"""|\n)', benchmark.get("code") or "")
    return (
        docstring[1]
        if docstring
        else _KINDS.get(benchmark.get("type", ""), "A value that it reports itself.")
    )


def _threshold(benchmark: Mapping[str, Any]) -> float | None:
    with contextlib.suppress(ValueError):  # it has none, or uses the name for something else
        return _quantities.share(declared_threshold(benchmark) or "")
    return None


def _env(benchmark: Mapping[str, Any], folder: Path) -> str | None:
    """The `ENV` of its file, if it uses that, with the `KWARGS`, as `rlperf init` writes them."""
    found = constants(folder / f"{benchmark['name'].partition('.')[0]}.py", ("ENV", "KWARGS"))
    env, kwargs = found.get("ENV"), found.get("KWARGS")
    if not isinstance(env, str) or not re.search(rf"\bENV\b|{re.escape(env)}", source_of(benchmark)):
        return None
    settings = ", ".join(f"{k}={v!r}" for k, v in kwargs.items()) if isinstance(kwargs, dict) else ""
    return f"{env} ({settings})" if settings else env


def _described(name: str, short_name: str, benchmark: Mapping[str, Any], folder: Path) -> Benchmark:
    unit, work_unit = str(benchmark.get("unit", "")), str(benchmark.get("work_unit", "call"))
    is_higher, limit, headline = (
        higher_is_better(benchmark),
        declared_limit(benchmark),
        benchmark.get("headline"),
    )
    is_time = unit == "seconds" and not is_higher
    return Benchmark(
        short_name,
        name,
        _summary(benchmark),
        benchmark["param_names"],
        [shortened(values, _plain) for values in benchmark["params"]],
        benchmark["params"],
        unit=work_unit if is_time else unit,
        higher_is_better=is_higher,
        is_time=is_time,
        is_shown_as_rate=is_time and work_unit not in _LONG_UNITS,
        is_speed=is_time or (is_rate(unit) and is_higher),
        is_printed=benchmark.get("rlperf_script", {}).get("kind") == PRINTED,
        threshold=_threshold(benchmark),
        gives_up_at=limit if limit is not None and math.isfinite(limit) else None,
        env=_env(benchmark, folder),
        chart=benchmark.get("chart"),
        axis=benchmark.get("axis"),
        label=benchmark.get("label"),
        headline=headline if isinstance(headline, dict) else None,
    )


def describe(benchmarks: Mapping[str, Mapping[str, Any]], folder: Path) -> Suite:
    """From benchmarks.json, and the benchmarks' folder."""
    names = list(benchmarks)
    short_names = shortened(names, lambda name: re.sub(r"\.track_(time|bytes)$", "", name))
    return {
        name: _described(name, short, benchmarks[name], folder)
        for name, short in zip(names, short_names, strict=True)
    }
