"""The calibration as Markdown, for a bug report. rlperf puts no path or host name in it."""

import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any

from rlperf import _machine, _markdown, _version
from rlperf._text import counted, one_line, ratio_text, table
from rlperf.survey.calibration.measuring import Calibration, PairedResult
from rlperf.survey.doctor import Finding, findings_text

_DEFAULT_THRESHOLD = 0.05  # that of `rlperf check`


def _versions() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in ("mlx", "numpy", "gymnasium")}
    own = {"rlperf": _version.running(), "python": platform.python_version()}
    return own | packages | {"system": _machine.system_version()}


def fields(calibration: Calibration) -> dict[str, Any]:
    """As `--json` has them."""
    devices = {
        device: {"error": errors and errors[0], "threshold": calibration.threshold(device)}
        for device in calibration.devices
        for errors in [calibration.errors(device)]
    }
    extra = {"devices": devices, "conditions": calibration.conditions._asdict(), "versions": _versions()}
    return asdict(calibration) | extra


def _row(result: PairedResult) -> list[object]:
    known = [result.device, result.work, f"{result.true_ratio:.3f}"]
    if not (result.ratio and result.interval):
        return [*known, "failed", "", "", result.pairs]
    interval = " to ".join(map(ratio_text, result.interval))
    return [*known, ratio_text(result.ratio), interval, f"{result.pair_sd:.1%}", result.pairs]


def _conclusion(calibration: Calibration, device: str) -> str:
    if device not in calibration.devices:
        return "nothing was measured, since MLX finds no Metal GPU here."
    kernels = [one for one in calibration.kernels if one.device == device]
    agreeing = sum(not one.error for one in kernels)
    text = f"{agreeing} of {counted(len(kernels), 'fused kernel')} agree with their portable forms. "
    errors, threshold = calibration.errors(device), calibration.threshold(device)
    if not (errors and threshold):
        return text + "The error is not known, since some work could not be paired."
    text += f"The largest error was {errors[0]:.1%}, which supports a threshold of {threshold:.0%}."
    if threshold > _DEFAULT_THRESHOLD:
        text += f" That is above the check's default, so give it `--threshold {threshold:.0%}`."
    return text


def markdown(findings: Sequence[Finding], calibration: Calibration) -> str:
    kernels = [[one.device, one.kernel, "failed" if one.error else "agrees"] for one in calibration.kernels]
    headers = ["device", "work", "true ratio", "measured", "interval", "s.d. of a pair", "pairs"]
    notes = [f"{one.device}, {one.kernel}: {one.error}" for one in calibration.kernels if one.error]
    notes += [
        f"{one.device}, {one.work}: {note}" for one in calibration.paired if (note := one.error or one.remark)
    ]
    parts = [
        ", ".join(f"{name} {version}" for name, version in _versions().items()),
        findings_text(findings),
        table(["device", "fused kernel", "beside its portable form"], kernels, text_columns=3),
        table(headers, map(_row, calibration.paired), text_columns=2),
        "\n".join(map(one_line, dict.fromkeys(notes))),
    ]
    conclusions = [f"- **{device}:** {_conclusion(calibration, device)}" for device in ("cpu", "gpu")]
    proof = "a confined script's write was refused, and MLX ran in it."
    conclusions.append(f"- **scripts:** {_markdown.code(calibration.confinement or '') or proof}")
    details = _markdown.block("\n\n".join(filter(None, parts)))
    return "\n".join(["### rlperf doctor --calibrate", "", *details, *conclusions])
