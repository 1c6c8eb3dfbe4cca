"""The circumstances that are stored with each measurement."""

import dataclasses
import functools
import platform
import sys
from typing import Any

from .. import _blas
from .._machine import hardware


@functools.cache
def _version(package: str) -> str | None:
    from importlib import metadata

    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def mlx_device() -> str | None:
    """MLX's default device, if MLX is loaded."""
    if not (mx := sys.modules.get("mlx.core")):
        return None
    return "gpu" if mx.default_device().type == mx.gpu else "cpu"


def provenance() -> dict[str, Any]:
    packages = ["rlperf", "numpy", "gymnasium", "mlx", *(n for n in ("jax", "torch") if n in sys.modules)]
    versions = {name: version for name in packages if (version := _version(name))}
    return {
        "machine": {"name": hardware().name, **dataclasses.asdict(hardware())},
        "device": mlx_device() or "cpu",
        "blas": _blas.in_use(),
        "versions": {"python": platform.python_version(), **versions},
    }
