"""Plotly's script, taken from its Python package so that the site needs no network."""

import importlib.util
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from rlperf._files import cache_dir, write_atomically

VERSION = "7.3.0"  # as in pyproject.toml
_SCRIPT = "plotly/package_data/plotly.min.js"


def script() -> Path | None:
    """From the installed package, or else downloaded once with pip; None if neither is possible."""
    spec = importlib.util.find_spec("plotly")
    if spec and spec.origin and (installed := Path(spec.origin).parents[1] / _SCRIPT).is_file():
        return installed
    cached = cache_dir() / f"plotly-{VERSION}.min.js"
    if not cached.is_file():
        with tempfile.TemporaryDirectory() as folder:
            download = ["download", "--no-deps", "--only-binary=:all:", "--retries=1", "--dest", folder]
            subprocess.run(
                [sys.executable, "-m", "pip", *download, f"plotly=={VERSION}"], capture_output=True
            )
            for wheel in Path(folder).glob("*.whl"):
                with zipfile.ZipFile(wheel) as archive:
                    write_atomically(cached, archive.read(_SCRIPT))
    return cached if cached.is_file() else None
