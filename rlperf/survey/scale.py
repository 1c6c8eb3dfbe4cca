"""How many copies should I run, and how?"""

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rlperf._files import write_atomically
from rlperf._machine import usable_cores
from rlperf._processes import WorkerError
from rlperf.survey.runner import Jobs, Settings, figures
from rlperf.timing.measurement import from_fields

KINDS = ("sync", "native", "mlx", "async")  # from the least to set up to the most
MAX_COUNTS = {"sync": 4096, "native": 2**20, "mlx": 2**20, "async": 256}
PLOT_FORMATS = ("png", "svg", "pdf")

_DRIFT = 0.05  # between two measurements, beyond what their own intervals show
_SETUP_SECONDS = 8

Row = dict[str, Any]


def _default_counts(kind: str) -> list[int]:
    if kind == "async":
        return sorted({*(2**n for n in range((2 * usable_cores()).bit_length())), usable_cores()})
    return [1, 2, 4, 8, 16, 64] if kind == "sync" else [4**n for n in range(9)]


def _worth_growing(rates: list[float], result: dict[str, Any], growth: float) -> bool:
    levelled = len(rates) > 2 and max(rates[-2:]) < 1.1 * max(rates[:-2])
    affordable = result["setup_seconds"] * growth < _SETUP_SECONDS and result["memory_share"] * growth < 0.5
    return not levelled and (affordable or len(rates) < 2)


def _sweep(jobs: Jobs, kind: str, counts: list[int] | None, on_job: Callable[[str], Any]) -> Iterator[Row]:
    """Without `counts`, it stops once more copies no longer pay, or cost too much time or memory."""
    planned = [n for n in counts if n <= MAX_COUNTS[kind]] if counts else _default_counts(kind)
    rates = []
    for count, following in zip(planned, [*planned[1:], 0], strict=False):
        on_job(f"{kind} x {count}")
        try:
            result = jobs.time("vector_step", kind, count)
        except WorkerError as error:
            yield {"kind": kind, "num_envs": count, "error": str(error)}
            return
        timed = from_fields(result["measurement"])
        yield {
            "kind": kind,
            "num_envs": count,
            **figures(timed),
            "other_observations": result["other_observations"],
        }
        rates.append(timed.rate)
        if not counts and not _worth_growing(rates, result, following / count):
            return


def recommend(rows: list[Row]) -> Row:
    """The smallest set-up that is within noise of the best."""
    candidates = [row for row in rows if "rate" in row and not row.get("other_observations")]
    best = max(candidates, key=lambda row: row["rate"])
    # A wide interval must not make a clearly slow set-up look as good as the best.
    limit = min(best["interval"][1], 1.1 * best["seconds"]) * (1 + _DRIFT)
    near = [row for row in candidates if max(row["interval"][0], row["seconds"] / 1.1) <= limit]
    return min(near, key=lambda row: (row["num_envs"], ("single", *KINDS).index(row["kind"])))


def scale(
    target: str,
    settings: Settings,
    kinds: list[str] | None,
    counts: list[int] | None,
    on_job: Callable[[str], Any],
) -> dict[str, Any]:
    with contextlib.closing(Jobs(target, settings)) as jobs:
        on_job("single")
        single = from_fields(jobs.time("step"))
        rows: list[Row] = [{"kind": "single", "num_envs": 1, **figures(single)}]
        available = jobs.call("vector_kinds")
        if missing := [kind for kind in kinds or () if kind not in available]:
            raise ValueError(f"{target} has no {missing[0]} form here; it has {', '.join(available)}")
        for kind in kinds or available:
            if counts and min(counts) > MAX_COUNTS[kind] and kinds:
                raise ValueError(f"{kind} is limited to {MAX_COUNTS[kind]:,} envs")
            rows += _sweep(jobs, kind, counts, on_job)
    for row in rows:
        if "rate" in row:
            row["speedup"] = row["rate"] / single.rate
            row["efficiency"] = row["speedup"] / row["num_envs"]
    return {"env": target, "rows": rows, "recommended": recommend(rows), "context": single.context}


def check_plot_path(path: Path) -> None:
    """Before the measuring, so that none of it is wasted."""
    import importlib.util

    if path.suffix[1:].lower() not in PLOT_FORMATS:
        raise ValueError(f"the plot's name must end in one of .{', .'.join(PLOT_FORMATS)}")
    if not importlib.util.find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib: pip install matplotlib")


def plot(report: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.axhline(report["rows"][0]["rate"], color="grey", linestyle=":", label="a single env")
    for kind in KINDS:
        if rows := [row for row in report["rows"] if row["kind"] == kind and "rate" in row]:
            counts = [row["num_envs"] for row in rows]
            label = kind + (" (other observations)" if rows[0]["other_observations"] else "")
            axes.plot(counts, [row["rate"] for row in rows], "o-", label=label)
            high, low = ([1 / row["interval"][end] for row in rows] for end in (0, 1))
            axes.fill_between(counts, low, high, alpha=0.2)
    best = report["recommended"]
    axes.plot(best["num_envs"], best["rate"], "ko", markersize=14, fillstyle="none", label="recommended")
    axes.set_xscale("log", base=2)
    axes.set(yscale="log", xlabel="envs", ylabel="steps per second (band: 95%)")
    axes.set_title(f"{report['env']} on {report['context']['machine']['name']}", parse_math=False)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.grid(alpha=0.3)
    axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format=path.suffix[1:].lower(), dpi=130)
    write_atomically(path, image.getvalue())
