"""A chart of rates over env counts. It needs matplotlib."""

import contextlib
import importlib.util
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rlperf._files import write_atomically

_FORMATS = ("png", "svg", "pdf")


def check_path(path: Path) -> None:
    """Before the measuring, so that none of it is wasted."""
    if path.suffix[1:].lower() not in _FORMATS:
        raise ValueError(f"the plot's name must end in one of .{', .'.join(_FORMATS)}")
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib: pip install matplotlib")


def add_curve(axes: Any, label: str, counts: Sequence[int], seconds: Sequence[Sequence[float]]) -> None:
    """`seconds` has a step's at each count, with the ends of their interval."""
    rates, highs, lows = ([1 / value for value in column] for column in zip(*seconds, strict=True))
    errors = [[max(a - b, 0) for a, b in zip(*both, strict=True)] for both in ((rates, lows), (highs, rates))]
    axes.errorbar(counts, rates, errors, fmt="o-", capsize=4, label=label.replace("$", r"\$"))


@contextlib.contextmanager
def rates_by_count(path: Path, title: str) -> Iterator[Any]:
    """Gives the axes to draw on, and then saves them."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    yield (axes := figure.subplots())
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", xlabel="envs", ylabel="steps per second, with its interval")
    axes.set_title(title, parse_math=False)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=130)
    write_atomically(path, image.getvalue())
