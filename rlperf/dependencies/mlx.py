"""On Linux, MLX works only with a second package of the same version, which pip does not bring by itself."""

import sys
from collections.abc import Mapping

from packaging.version import Version

_FIRST_WITH_BACKENDS = Version("0.26.5")


def is_backend(package: str) -> bool:
    """Whether it is a part of MLX for one system, whose version follows that of `mlx`."""
    return package in ("mlx-cpu", "mlx-metal") or package.startswith("mlx-cuda")


def missing_backend(versions: Mapping[str, str]) -> str | None:
    """The requirement that an environment with these packages lacks."""
    version = versions.get("mlx")
    if sys.platform != "linux" or not version or Version(version) < _FIRST_WITH_BACKENDS:
        return None
    backends = {name: own for name, own in versions.items() if is_backend(name)}
    return None if version in backends.values() else f"{next(iter(backends), 'mlx-cpu')}=={version}"
