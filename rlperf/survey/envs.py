"""How fast is this env?"""

import contextlib
import dataclasses
import itertools
import json
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rlperf._processes import WorkerError
from rlperf.check.checking import Options
from rlperf.check.selection import Subjects
from rlperf.compare import running
from rlperf.model.compared import EnvArgument
from rlperf.survey.runner import Figures, Jobs, Settings, figures
from rlperf.survey.soak import Soak
from rlperf.timing.measurement import from_fields

OPERATIONS = ("step", "reset", "init", "render")
JOBS = (*OPERATIONS, "wrappers")
MAX_SETTINGS = 64
_PATIENCE = 10  # durations, after which two settings may stay undecided
_OPTIONAL = ("render", "wrappers")


@dataclass(frozen=True)
class Play:
    """What the run that timed the step showed besides."""

    kind: str
    step_means: str
    num_envs: int
    masks: str | None
    mlx_device: str | None  # None if nothing loaded MLX
    episode_length: float | None
    policy_seconds: float | None
    reset_share: float | None
    context: dict[str, Any]


@dataclass(frozen=True)
class WrapperCost:
    names: list[str]
    bare_seconds: float
    seconds: float  # that they add to a step
    interval: list[float]


@dataclass(frozen=True)
class Versus:
    """A setting's step over that of the first one."""

    ratio: float
    interval: list[float]
    verdict: str


@dataclass
class Report:
    env: str
    setting: dict[str, Any]
    step: Figures | None = None
    reset: Figures | None = None
    init: Figures | None = None
    render: Figures | None = None
    wrappers: WrapperCost | None = None
    versus: Versus | None = None
    soak: Soak | None = None
    play: Play | None = None
    errors: dict[str, str] = field(default_factory=dict)  # the env's failures, by job
    notes: dict[str, str] = field(default_factory=dict)  # why a figure is missing, by job
    warnings: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        values = {k: v if isinstance(v, str) else json.dumps(v) for k, v in self.setting.items()}
        return " ".join([self.env, *(f"{key}={value}" for key, value in values.items())])

    def fields(self) -> dict[str, Any]:
        """As `--json` has them."""
        found = dataclasses.asdict(self)
        if self.soak:
            del found["soak"]["warnings"]
        play = found.pop("play") or {}
        return found | play


def settings_of(varied: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Each combination of the values; with none varied, one that is empty."""
    if (count := math.prod(map(len, varied.values()))) > MAX_SETTINGS:
        raise ValueError(f"--vary makes {count:,} combinations, and the limit is {MAX_SETTINGS}")
    return [dict(zip(varied, values, strict=True)) for values in itertools.product(*varied.values())]


def _argument(report: Report, own: Settings) -> EnvArgument:
    play = own.masks, own.autoreset, own.device, own.policy, own.seed
    return EnvArgument(report.label, report.env, own.kwargs, os.getcwd(), *play)


def _versus(first: EnvArgument, own: EnvArgument, settings: Settings) -> Versus:
    options = Options(Subjects(timeout=settings.timeout), case_seconds=_PATIENCE * settings.duration)
    found = running.envs([first, own], [], options, compares_output=False)
    if found.interrupted:
        raise KeyboardInterrupt
    if not ((row := found.cases[0]).ratio and row.interval):
        raise running.ArgumentFailed(row.note)
    return Versus(row.ratio, list(row.interval), row.verdict)


def _run(jobs: Jobs, job: str, report: Report, soak: float | None, first: EnvArgument | None) -> None:
    if job == "step":
        patience = min(4 * jobs.settings.duration, jobs.settings.patience)
        result = jobs.call("step", patience)
        timed = from_fields(result.pop("measurement"))
        report.step, report.warnings = figures(timed), result.pop("warnings")
        report.play = Play(**result, reset_share=timed.reset_share, context=timed.context)
    elif job in OPERATIONS:
        setattr(report, job, figures(from_fields(jobs.call(job))))
    elif job == "soak":
        report.soak = Soak(**jobs.call(job, soak, extra_seconds=1.2 * (soak or 0)))
        report.warnings = [text for text in report.warnings if "--soak" not in text] + report.soak.warnings
    elif job == "versus" and first:
        report.versus = _versus(first, _argument(report, jobs.settings), jobs.settings)
    elif found := jobs.call(job):
        report.wrappers = WrapperCost(**found)


def survey(
    target: str,
    settings: Settings,
    varied: list[dict[str, Any]],
    soak: float | None,
    on_job: Callable[[str], Any],
) -> Iterator[Report]:
    """A report for each setting."""
    first = None  # the first setting that ran
    for setting in varied:
        report = Report(target, setting)
        own = dataclasses.replace(settings, kwargs=settings.kwargs | setting)
        with contextlib.closing(Jobs(target, own)) as jobs:
            for job in [*JOBS, *(["versus"] if first else []), *(["soak"] if soak else [])]:
                on_job(job)
                try:
                    _run(jobs, job, report, soak, first)
                except (WorkerError, running.ArgumentFailed) as error:
                    (report.notes if job in _OPTIONAL else report.errors)[job] = str(error)
                    if job == "step":
                        break
        first = first or (_argument(report, own) if report.step else None)
        yield report


def ranked(reports: list[Report]) -> list[Report]:
    return sorted(reports, key=lambda report: -report.step.rate if report.step else 0)
