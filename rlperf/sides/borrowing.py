"""Lending a side the packages of the user's active environment."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from rlperf.dependencies import declared

_LIST_PATH = """
import json, os, sys
print(json.dumps([path for path in sys.path[1:] if os.path.isdir(path)]))
"""


def users_python() -> str:
    """rlperf may be installed as a tool, apart from the environment that is active."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return f"{active}/bin/python" if active and Path(active, "bin", "python").exists() else sys.executable


def _import_roots(checkout: Path, tree: Path, sites: list[Path]) -> list[Path]:
    """Where the checkout has its code, which is to come before any copy of it among the user's packages."""
    roots = [top for top in (checkout / "src", checkout) if any(top.glob("*/__init__.py"))]
    own = canonicalize_name(declared.name_of(checkout))
    for package in metadata.distributions(path=[*map(str, sites)]):
        origin = json.loads(package.read_text("direct_url.json") or "{}").get("url", "")
        is_from_tree = f"{origin}/".startswith(f"{tree.as_uri()}/")
        if is_from_tree or canonicalize_name(package.name or "?") == own:
            tops = {file.parts[0] for file in package.files or () if file.suffix == ".py"} - {".."}
            found = (min(checkout.rglob(top), key=lambda path: len(path.parts), default=None) for top in tops)
            roots += [path.parent for path in found if path]
    return roots


def borrow_packages(site: Path, checkout: Path, tree: Path) -> dict[str, int]:
    """Returns when each of their folders last changed."""
    listing = subprocess.run(
        [users_python(), "-E", "-c", _LIST_PATH], capture_output=True, check=True, cwd=site
    )
    folders = [Path(name) for name in json.loads(listing.stdout.splitlines()[-1])]
    sites = [folder for folder in folders if folder.name.endswith("-packages")]
    for folder in reversed(sites):
        for path in *folder.glob("*.pth"), *folder.glob("_*editable*.py"):
            if not (site / path.name).exists():
                shutil.copy(path, site)
    own = dict.fromkeys([*_import_roots(checkout, tree, sites), *folders])
    # Python reads these files in the order of their names, and setuptools' begin with two underscores.
    (site / "__users_packages.pth").write_text("".join(f"{folder}\n" for folder in own))
    return {str(folder): folder.stat().st_mtime_ns for folder in sites}
