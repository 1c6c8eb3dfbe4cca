"""What would make numbers on this machine misleading or slow."""

import os
import statistics
import sys
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from rlperf import _blas, _conditions, _machine
from rlperf._machine import command_output
from rlperf.timing import measure
from rlperf.timing.reference import reference_work
from rlperf.timing.statistics import block_means


class Finding(NamedTuple):
    topic: str
    found: str
    fix: str | None = None  # None: all is well


def _device() -> Finding:
    if sys.platform == "darwin" and command_output("/usr/sbin/sysctl", "-n", "sysctl.proc_translated") == "1":
        return Finding("device", "this Python is an Intel build under Rosetta", "install an arm64 Python")
    try:
        import mlx.core as mx
    except ImportError:
        package = "mlx" if sys.platform == "darwin" else '"mlx[cpu]"'
        return Finding("device", "MLX is not installed; only the env timers work", f"pip install {package}")
    if not mx.metal.is_available():
        fix = "GPU benchmarks are skipped; for figures about Apple silicon, run on a Mac"
        return Finding("device", f"MLX {mx.__version__} has no Metal GPU here", fix)
    name = str(mx.device_info(mx.gpu).get("device_name", "a Metal GPU"))
    if "virtual" in name.lower():
        return Finding(
            "device", f"{name} is a virtual GPU", "do not compare it with a real one; use a real Mac"
        )
    return Finding("device", f"{name}, MLX {mx.__version__}")


def _hardware() -> Finding:
    hardware = _machine.hardware()
    fix = "other guests share this host; judge changes with `rlperf check`" if hardware.virtual else None
    return Finding("machine", hardware.name, fix)


def _blas_in_use() -> Finding:
    from threadpoolctl import threadpool_info

    name = _blas.in_use()
    if name == "bundled":
        chosen = os.environ.get(_blas.VARIABLE)
        fix = f"unset {_blas.VARIABLE}" if chosen else "install OpenBLAS (apt install libopenblas0)"
        return Finding(
            "BLAS", "MLX uses its bundled reference BLAS, so its matrix products are very slow", fix
        )
    if core := os.environ.get("OPENBLAS_CORETYPE"):
        fix = "unset OPENBLAS_CORETYPE, unless your OpenBLAS misbehaves on this CPU without it"
        return Finding("BLAS", f"{name}, held to its {core} kernels", fix)
    if any(pool.get("architecture") == "Prescott" for pool in threadpool_info()):
        return Finding(
            "BLAS", "OpenBLAS does not know this CPU and uses its slowest kernels", "upgrade OpenBLAS"
        )
    return Finding("BLAS", name)


def _compiler() -> Finding:
    if found := _machine.compiler():
        return Finding("compiler", found[1].partition("\n")[0])
    fix = "xcode-select --install" if sys.platform == "darwin" else "install g++"
    return Finding("compiler", "none, so the CPU has no fused or compiled kernels", fix)


def _load() -> Finding:
    cores = psutil.cpu_percent(0.5) / 100 * (os.cpu_count() or 1)
    found = f"other programs use {cores:.1f} of {os.cpu_count()} cores"
    return Finding("load", found, "close them, or wait until they are done" if cores > 0.5 else None)


def _memory() -> Finding:
    free = psutil.virtual_memory().available / 2**30
    return Finding(
        "memory", f"{free:.1f} GiB free", "close programs, or timings will swap" if free < 2 else None
    )


def _power_and_heat() -> list[Finding]:
    now = _conditions.current()
    power = {"mains": "not on battery", "battery": "on battery", None: "not reported"}[now.power]
    findings = [Finding("power", power, "plug in" if now.power == "battery" else None)]
    if now.low_power:
        findings.append(Finding("power", "Low Power Mode is on", "turn it off in System Settings > Battery"))
    if now.thermal:
        fix = "the machine is throttling; let it cool down" if now.is_hot else None
        findings.append(Finding("heat", f"the thermal pressure is {now.thermal}", fix))
    return findings


def _noise(duration: float) -> Finding:
    timed = measure(reference_work, duration)
    blocks = block_means(timed.samples, timed.counts, 20)
    spread = statistics.stdev(blocks) / timed.seconds
    found = f"fixed work varies by {spread:.1%} (s.d.) over {duration:g} s"
    found += f"; worst to best {max(blocks) / min(blocks):.2f}x"
    return Finding(
        "noise", found, "use a longer --duration, and `rlperf check` to compare" if spread > 0.03 else None
    )


def examine(duration: float) -> list[Finding]:
    return [
        _hardware(),
        _device(),
        _blas_in_use(),
        _compiler(),
        _load(),
        _memory(),
        *_power_and_heat(),
        _noise(duration),
    ]


def findings_text(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings:
        lines.append(f"{'warn' if finding.fix else 'ok':6}{finding.topic:10}{finding.found}")
        lines += [f"{'':16}fix: {finding.fix}"] if finding.fix else []
    return "\n".join(lines)
