"""How fast is this env?"""

import contextlib
from collections.abc import Callable
from typing import Any

from rlperf._processes import WorkerError
from rlperf.survey.runner import Jobs, Settings, figures
from rlperf.timing.measurement import from_fields

OPERATIONS = ("step", "reset", "init", "render")
JOBS = (*OPERATIONS, "wrappers")
_OPTIONAL = ("render", "wrappers")


def survey(target: str, settings: Settings, on_job: Callable[[str], Any]) -> dict[str, Any]:
    """`errors` are failures of the env; `notes` say why an optional figure is missing."""
    report: dict[str, Any] = {"env": target, **dict.fromkeys(JOBS), "errors": {}, "notes": {}}
    with contextlib.closing(Jobs(target, settings)) as jobs:
        for job in JOBS:
            on_job(job)
            try:
                result = jobs.time(job)
            except WorkerError as error:
                report["notes" if job in _OPTIONAL else "errors"][job] = str(error)
                if job == "step":
                    break
                continue
            if job == "wrappers":
                report[job] = result
                continue
            timed = from_fields(result)
            report[job] = figures(timed)
            if job == "step":
                length = result["episode_length"]
                report.update(episode_length=length, reset_share=timed.reset_share, context=timed.context)
    return report


def ranked(reports: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(reports, key=lambda report: -report["step"]["rate"] if report["step"] else 0)
