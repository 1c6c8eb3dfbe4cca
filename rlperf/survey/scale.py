"""How many copies should I run, and how?"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rlperf import _plots
from rlperf._machine import usable_cores
from rlperf._processes import WorkerError, WorkerTimeout
from rlperf.survey.runner import Figures, Jobs, Settings, figures
from rlperf.targets.kinds import Kind
from rlperf.timing.measurement import from_fields

KINDS = ("sync", "native", "mlx", "async")  # from the least to set up to the most
MAX_COUNTS = {"sync": 4096, "native": 2**20, "mlx": 2**20, "async": 256}

_DRIFT = 0.05  # between two measurements, beyond what their own intervals show
_SETUP_SECONDS = 8
_CHEAP_RESETS = 0.02  # of the time; below it, a row need not wait for its episodes to end


@dataclass(frozen=True)
class Row:
    kind: str
    num_envs: int
    step: Figures
    other_observations: bool = False
    whole_episodes: bool = True
    warnings: tuple[str, ...] = ()
    device: str | None = "cpu"  # None if the env chooses its own, with PyTorch or JAX

    @property
    def label(self) -> str:
        return _label(self.kind, self.device)


@dataclass(frozen=True)
class Failure:
    kind: str
    num_envs: int
    error: str
    device: str | None = "cpu"

    @property
    def label(self) -> str:
        return _label(self.kind, self.device)


def _label(kind: str, device: str | None) -> str:
    return f"{kind} on the {device.upper()}" if device else kind


@dataclass(frozen=True)
class _Libraries:
    """What an env loads, which decides the devices that it can be tried on."""

    uses_mlx: bool
    has_other: bool  # PyTorch or JAX
    has_gpu: bool

    def devices(self, kind: str, asked: str | None) -> list[str | None]:
        """Those to give MLX for this kind of vector env. None leaves MLX unloaded."""
        if not (self.uses_mlx or kind == "mlx"):
            return [None]
        return [asked] if asked else ["cpu", "gpu"] if self.has_gpu else ["cpu"]

    @property
    def without_mlx(self) -> str | None:
        return None if self.has_other else "cpu"


@dataclass(frozen=True)
class Report:
    env: str
    rows: list[Row | Failure]  # the first is a Row, with which the others are compared
    context: dict[str, Any]
    step_means: str
    masks: str | None
    warnings: list[str]

    @property
    def timed(self) -> list[Row]:
        return [row for row in self.rows if isinstance(row, Row)]

    @property
    def recommended(self) -> Row:
        return recommend(self.rows)

    @property
    def on_other_device(self) -> Row | None:
        """The one to recommend on the device that lost, if both were tried."""
        rows = [row for row in _candidates(self.rows) if row.device not in (None, self.recommended.device)]
        return recommend(rows) if rows else None

    def speedup(self, row: Row) -> float:
        return row.step.rate / self.timed[0].step.rate

    def efficiency(self, row: Row) -> float:
        return self.speedup(row) * self.rows[0].num_envs / row.num_envs

    def fields(self) -> dict[str, Any]:
        """As `--json` has them."""
        rows = [self._row_fields(row) for row in self.rows]
        return vars(self) | {"rows": rows, "recommended": self._row_fields(self.recommended)}

    def _row_fields(self, row: Row | Failure) -> dict[str, Any]:
        if isinstance(row, Failure):
            return asdict(row)
        own = {name: value for name, value in vars(row).items() if name not in ("step", "warnings")}
        return own | asdict(row.step) | {"speedup": self.speedup(row), "efficiency": self.efficiency(row)}


def _default_counts(kind: str) -> list[int]:
    if kind == "async":
        return sorted({*(2**n for n in range((2 * usable_cores()).bit_length())), usable_cores()})
    return [1, 2, 4, 8, 16, 64] if kind == "sync" else [4**n for n in range(11)]


def _worth_growing(rates: list[float], result: dict[str, Any], growth: float) -> bool:
    levelled = len(rates) > 2 and max(rates[-2:]) < 1.1 * max(rates[:-2])
    affordable = result["setup_seconds"] * growth < _SETUP_SECONDS and result["memory_share"] * growth < 0.5
    return not levelled and (affordable or len(rates) < 2)


def _row(jobs: Jobs, kind: str, count: int, *arguments: Any) -> tuple[Row, dict[str, Any]]:
    result = jobs.call("vector_step", kind, count, *arguments)
    marks = result["other_observations"], result["whole_episodes"], tuple(result["warnings"])
    timed = from_fields(result["measurement"])
    return Row(kind, count, figures(timed), *marks, timed.context["device"]), result


def _sweep(
    jobs: Jobs,
    kind: str,
    counts: list[int] | None,
    on_job: Callable[[str], Any],
    has_sub_envs: bool,
    patience: float,
) -> Iterator[Row | Failure]:
    """Without `counts`, it stops once more copies no longer pay, cost too much, or fail twice running."""
    planned = [n for n in counts if n <= MAX_COUNTS[kind]] if counts else _default_counts(kind)
    if has_sub_envs and not counts:
        planned.remove(1)  # which is the first row
    rates, failures = [], 0
    for count, following in zip(planned, [*planned[1:], 0], strict=False):
        on_job(f"{_label(kind, jobs.settings.device)} x {count}")
        try:
            row, result = _row(jobs, kind, count, has_sub_envs, patience)
        except WorkerError as error:
            yield Failure(kind, count, str(error), jobs.settings.device)
            failures += 1
            if not counts and (failures > 1 or isinstance(error, WorkerTimeout)):
                return
            continue
        yield row
        rates.append(row.step.rate)
        failures = 0
        if not counts and not (row.whole_episodes and _worth_growing(rates, result, following / count)):
            return


def _smallest(jobs: Jobs, own: Row, patience: float) -> Row:
    """An env with sub-envs is compared with one of them, or with itself if it cannot be made so."""
    if own.num_envs > 1:
        with contextlib.suppress(WorkerError):
            return replace(_row(jobs, "native", 1, True, patience)[0], kind="single", whole_episodes=True)
    return own if own.num_envs == 1 else replace(own, kind="native")


def _candidates(rows: Sequence[Row | Failure]) -> list[Row]:
    return [row for row in rows if isinstance(row, Row) and not row.other_observations and row.whole_episodes]


def recommend(rows: Sequence[Row | Failure]) -> Row:
    """The smallest set-up that is within noise of the best."""
    candidates = _candidates(rows)
    best = max(candidates, key=lambda row: row.step.rate)
    # A wide interval must not make a clearly slow set-up look as good as the best.
    limit = min(best.step.interval[1], 1.1 * best.step.seconds) * (1 + _DRIFT)
    near = [row for row in candidates if max(row.step.interval[0], row.step.seconds / 1.1) <= limit]
    return min(near, key=lambda row: (row.num_envs, ("single", *KINDS).index(row.kind), row.device == "gpu"))


def scale(
    target: str,
    settings: Settings,
    kinds: list[str] | None,
    counts: list[int] | None,
    on_job: Callable[[str], Any],
) -> Report:
    with contextlib.closing(Jobs(target, replace(settings, device=None))) as jobs:
        on_job("single")
        libraries = _Libraries(**jobs.call("libraries"))
        jobs.close()  # that job loads MLX, which adds a little to the timers' own cost
        if settings.device == "gpu" and not libraries.has_gpu:
            raise ValueError("this machine has no GPU that MLX can use; use --device cpu")

        def labelled(row: Any) -> Any:
            return row if jobs.settings.device else replace(row, device=libraries.without_mlx)

        jobs.use_device(libraries.devices("single", settings.device)[0])
        facts = jobs.call("step", min(settings.patience, 10 * settings.duration))
        single, has_sub_envs = from_fields(facts["measurement"]), Kind(facts["kind"]).has_sub_envs
        cheap = single.reset_share is not None and single.reset_share < _CHEAP_RESETS
        patience = 0 if cheap or not single.episodes else settings.patience
        warnings = facts["warnings"]
        if not single.episodes:
            warnings.append("no episode ended, so no row counts resets; raise --duration to see them")
        available = jobs.call("vector_kinds", has_sub_envs)
        if not available:
            raise ValueError(
                f"{target} has {facts['num_envs']:,} sub-envs and no num_envs argument to vary; "
                "add one, or give -k num_envs=1 if it takes **kwargs"
            )
        own = Row("single", facts["num_envs"], figures(single), device=single.context["device"])
        rows: list[Row | Failure] = [labelled(_smallest(jobs, own, patience))]
        if missing := [kind for kind in kinds or () if kind not in available]:
            where = "with -k" if missing[0] == "mlx" and settings.kwargs else "here"
            raise ValueError(f"{target} has no {missing[0]} form {where}; it has {', '.join(available)}")
        for kind in kinds or available:
            if counts and min(counts) > MAX_COUNTS[kind] and kinds:
                raise ValueError(f"{kind} is limited to {MAX_COUNTS[kind]:,} envs")
            for device in libraries.devices(kind, settings.device):
                jobs.use_device(device)
                found = list(map(labelled, _sweep(jobs, kind, counts, on_job, has_sub_envs, patience)))
                if device and (others := {row.device for row in found} - {device}):
                    warnings.append(f"the env sets MLX's device to the {str(others.pop()).upper()} by itself")
                known = {(row.label, row.num_envs) for row in rows[1:]}
                rows += [row for row in found if (row.label, row.num_envs) not in known]
    warnings += [text for row in rows if isinstance(row, Row) for text in row.warnings]
    means = "one step of one sub-env" if has_sub_envs else facts["step_means"]
    context = single.context | {"device": rows[0].device or "cpu"}
    return Report(target, rows, context, means, facts["masks"], list(dict.fromkeys(warnings)))


def plot(report: Report, path: Path) -> None:
    with _plots.rates_by_count(path, f"{report.env} on {report.context['machine']['name']}") as axes:
        base, best = report.timed[0], report.recommended
        name = "a single env" if base.num_envs == 1 else f"{base.num_envs:,} envs"
        axes.axhline(base.step.rate, color="grey", linestyle=":", label=_label(name, base.device))
        for label in dict.fromkeys(row.label for row in report.timed[1:]):
            rows = [row for row in report.timed[1:] if row.label == label]
            label += " (other observations)" * rows[0].other_observations
            seconds = [(row.step.seconds, *row.step.interval) for row in rows]
            _plots.add_curve(axes, label, [row.num_envs for row in rows], seconds)
        axes.plot(best.num_envs, best.step.rate, "ko", markersize=14, fillstyle="none", label="recommended")
