"""A repository without an asv config. Each commit gets the dependencies that it declares, from uv."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rlperf.dependencies import declared, installing
from rlperf.dependencies.declared import Declaration
from rlperf.dependencies.mlx import missing_backend
from rlperf.sides import kept, libraries
from rlperf.sides.installed import installed
from rlperf.sides.kept import Built
from rlperf.sides.project import Project, Wanted
from rlperf.sides.sources import Source
from rlperf.sides.workspace import Workspace

_LIST_PATH = """
import json, os, sys
print(json.dumps([path for path in sys.path[1:] if os.path.isdir(path)]))
"""


def _users_python() -> str:
    """rlperf may be installed as a tool, apart from the environment that is active."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return f"{active}/bin/python" if active and Path(active, "bin", "python").exists() else sys.executable


def _borrow_users_packages(site: Path, checkout: Path) -> dict[str, int]:
    """They come after the checkout, of which they may hold a copy. Returns when each folder last changed."""
    listing = subprocess.run(
        [_users_python(), "-E", "-c", _LIST_PATH], capture_output=True, check=True, cwd=site
    )
    folders = [Path(name) for name in json.loads(listing.stdout.splitlines()[-1])]
    for folder in reversed([folder for folder in folders if folder.name.endswith("-packages")]):
        for path in *folder.glob("*.pth"), *folder.glob("_*editable*.py"):
            if not (site / path.name).exists():
                shutil.copy(path, site)
    own = [top for top in (checkout / "src", checkout) if any(top.glob("*/__init__.py"))]
    # Python reads these files in the order of their names, and setuptools' begin with two underscores.
    (site / "__users_packages.pth").write_text("".join(f"{folder}\n" for folder in [*own, *folders]))
    return {str(folder): folder.stat().st_mtime_ns for folder in folders if folder.name.endswith("-packages")}


class PlainProject(Project):
    def __init__(
        self, root: Path, folder: Path, workspace: Workspace, start: Path, extras: installing.Extras
    ) -> None:
        """A commit's declaration is looked for from the subfolder `start` upwards."""
        super().__init__(root, folder / "plain", workspace, [])
        self._start, self._extras, self._borrows = start, extras, False

    def will_compare(self, base: str, head: str | None) -> None:
        super().will_compare(base, head)
        old, new = self.source(base).read, self.source(head).read
        for name, read in (base[:8], old), ((head or "")[:8] or "the working tree", new):
            if not declared.find(read, self._start).files and not self._borrows:
                self._borrows = True
                self.warnings.append(
                    f"{name} declares no dependencies, so both sides use your present packages, "
                    f"those of {_users_python()}"
                )
        for file in declared.unused_changes(old, new, self._start):
            self.warnings.append(
                f"{file} has changed, but no side is installed from it, so that is not measured"
            )

    def _recipe(self, source: Source, wanted: Wanted) -> object:
        found = declared.find(source.read, self._start)
        lender = (self._borrows or not found.files) and _users_python()
        return found, lender, self._extras.flags, _given_path()

    def _can_keep(self, built: Built) -> bool:
        return built.is_current() and built.installed.versions.keys() >= set(self._extras.for_timers)

    def _install(self, folder: Path, source: Source, wanted: Wanted, earlier: Built | None) -> Built:
        print(f"Building {wanted.label}", file=sys.stderr)
        found, checkout, python = (
            declared.find(source.read, self._start),
            folder / "project",
            folder / "bin/python",
        )
        home, borrows, warnings = checkout / found.folder, self._borrows or not found.files, []
        if borrows and self._extras.flags:
            raise installing.InstallError("--extra and --group need commits that declare their dependencies")
        lender = _users_python() if borrows else _python_for(found)
        earlier = None if borrows else earlier
        # uv builds a folder again only if its pyproject.toml is newer, so the checkout is always a new one.
        shutil.rmtree(checkout if earlier else folder, ignore_errors=True)
        source.checkout(checkout)
        if earlier:
            libraries.unshare(Path(earlier.installed.site_packages))
        else:
            installing.uv(
                "venv", "--no-project", "--allow-existing", f"--python={lender}", folder, folder=folder
            )
        if not borrows:
            installing.install(python, checkout, found, self._extras)
        elif found.package:
            installing.add(python, home, "--no-deps", f"--editable={checkout / found.package}")
        if pin := wanted.pin:
            if canonicalize_name(pin.package) not in installed(lender if borrows else python).versions:
                warnings.append(f"the project does not depend on {pin.package}, so it may not use it")
            installing.add(python, home, str(pin))
        own = installed(python)
        present = own.versions | (installed(lender).versions if borrows and self._extras.for_timers else {})
        if missing := [name for name in self._extras.for_timers if name not in present]:
            installing.add_without_changes(python, home, missing)
        if backend := missing_backend(own.versions):
            installing.add(python, home, backend)
        borrowed = _borrow_users_packages(Path(own.site_packages), checkout) if borrows else {}
        whole = installed(python) if borrows or missing or backend else own
        return Built(
            source.commit,
            str(python),
            str(checkout),
            whole,
            {"VIRTUAL_ENV": str(folder), "ASV_ENV_DIR": str(folder)} | self._python_path(checkout),
            whole.published,
            warnings,
            kept.made_from_files(own, checkout, source),
            borrowed,
            resolved_by=earlier.resolved_by if earlier else "",
        )

    def _python_path(self, checkout: Path) -> dict[str, str]:
        """The user's PYTHONPATH holds, with the side's checkout in place of the working tree."""
        path = [
            checkout / one.relative_to(self.root) if one.is_relative_to(self.root) else one
            for one in _given_path()
        ]
        return {"ASV_PYTHONPATH": os.pathsep.join(map(str, path))} if path else {}


def _given_path() -> list[Path]:
    return [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _python_for(found: Declaration) -> str:
    """rlperf's own if the project allows it, and else any that uv finds for the project."""
    is_allowed = SpecifierSet(found.requires_python or "").contains(
        platform.python_version(), prereleases=True
    )
    return sys.executable if is_allowed else str(found.requires_python)
