"""A repository without an asv config. Each commit gets the dependencies that it declares, from uv."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rlperf.builds import environments, isolation, sides
from rlperf.builds.project import Pin, Project, building
from rlperf.dependencies import declared, installing
from rlperf.dependencies.declared import Declaration
from rlperf.dependencies.mlx import missing_backend
from rlperf.paired.sides import Side
from rlperf.scripts.sandbox import Place

_LIST_PATH = """
import json, os, sys
print(json.dumps([path for path in sys.path[1:] if os.path.isdir(path)]))
"""


def _users_python() -> str:
    """rlperf may be installed as a tool, apart from the environment that is active."""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    return f"{active}/bin/python" if active and Path(active, "bin", "python").exists() else sys.executable


def _borrow_users_packages(site: Path, checkout: Path) -> None:
    """They come after the checkout, of which they may hold a copy. Editable installs are redirected later."""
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


class PlainProject(Project):
    def __init__(
        self, root: Path, folder: Path, scratch: Path, start: Path, extras: installing.Extras
    ) -> None:
        """A commit's declaration is looked for from the subfolder `start` upwards."""
        super().__init__(root, folder, [])
        self._scratch, self._start, self._extras = scratch.resolve(), start, extras
        self._borrows = False

    def will_compare(self, base: str, head: str | None) -> None:
        super().will_compare(base, head)
        old, new = (
            declared.in_commit(self.root, one) if one else declared.in_folder(self.root)
            for one in (base, head)
        )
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

    def build(self, place: str, commit: str | None, label: str, pin: Pin | None = None) -> Side:
        folder, tree = self._folder / f"plain-{place}", None if commit else self._working_tree([])
        checkout, commit = folder / "project", tree.commit if tree else str(commit)
        with building(label):
            print(f"Building {label}")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            (tree or self._repo).checkout(str(checkout), commit)
            installed = self._install(folder, checkout, pin)
            isolation.prepare_environment(installed, checkout, self.root)
        self._packages[place] = {
            name: version
            for name, version in installed.versions.items()
            if "file:" not in installed.sources.get(name, "")
        }
        python, temp = str(folder / "bin" / "python"), Path(tempfile.mkdtemp(dir=self._scratch, prefix=""))
        sides.share_compiled_kernels(installed, temp)
        variables = sides.variables_for(python, self._variables(folder, checkout))
        side = Side(
            label,
            commit,
            python,
            temp,
            find_foreign=isolation.Boundary([folder, temp], checkout, self.root, self.root).find_foreign,
            place=Place(python, checkout, self.root, temp, variables),
            packages=installed.versions,
            site_packages=installed.site_packages,
        )
        weakref.finalize(side, shutil.rmtree, temp, ignore_errors=True)
        return side

    def _variables(self, folder: Path, checkout: Path) -> dict[str, str]:
        """The user's PYTHONPATH holds, with the side's checkout in place of the working tree."""
        given = [
            Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry
        ]
        path = [
            checkout / one.relative_to(self.root) if one.is_relative_to(self.root) else one for one in given
        ]
        variables = {
            "VIRTUAL_ENV": str(folder),
            "RLPERF_SIDE_PATH": f"{checkout}{os.pathsep}{checkout / 'src'}",
        }
        return variables | ({"ASV_PYTHONPATH": os.pathsep.join(map(str, path))} if path else {})

    def _install(self, folder: Path, checkout: Path, pin: Pin | None) -> environments.Installed:
        found = declared.find(declared.in_folder(checkout), self._start)
        python, home = folder / "bin" / "python", checkout / found.folder
        borrows = self._borrows or not found.files
        if borrows and self._extras.flags:
            raise installing.InstallError("--extra and --group need commits that declare their dependencies")
        wanted = _users_python() if borrows else _python_for(found)
        installing.uv("venv", "--no-project", "--allow-existing", f"--python={wanted}", folder, folder=folder)
        if not borrows:
            installing.install(python, checkout, found, self._extras)
        elif found.package:
            installing.add(python, home, "--no-deps", f"--editable={checkout / found.package}")
        if pin:
            present = environments.installed(wanted if borrows else python).versions
            if canonicalize_name(pin.package) not in present:
                self.warnings.append(f"the project does not depend on {pin.package}, so it may not use it")
            installing.add(python, home, str(pin))
        if backend := missing_backend(environments.installed(python).versions):
            installing.add(python, home, backend)
        if borrows:
            _borrow_users_packages(environments.installed(python).site_packages, checkout)
        return environments.installed(python)


def _python_for(found: Declaration) -> str:
    """rlperf's own if the project allows it, and else any that uv finds for the project."""
    is_allowed = SpecifierSet(found.requires_python or "").contains(
        platform.python_version(), prereleases=True
    )
    return sys.executable if is_allowed else str(found.requires_python)
