"""Sides that asv does not build. Each commit gets what it declares, or else the user's own packages."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from rlperf.dependencies import declared, installing
from rlperf.dependencies.declared import Declaration
from rlperf.dependencies.mlx import missing_backend
from rlperf.dependencies.tools import InstallError
from rlperf.sides import doubts, libraries
from rlperf.sides.installed import Installed, installed
from rlperf.sides.kept import Built
from rlperf.sides.project import Project, Start, Wanted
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


def _import_roots(checkout: Path, tree: Path, sites: list[Path]) -> list[Path]:
    """Where the checkout has its code, which is to come before any copy of it among the user's packages."""
    roots = [top for top in (checkout / "src", checkout) if any(top.glob("*/__init__.py"))]
    own = (
        declared.toml(declared.in_folder(checkout), Path(declared.PYPROJECT))
        .get("project", {})
        .get("name", "")
    )
    for package in metadata.distributions(path=[*map(str, sites)]):
        origin = json.loads(package.read_text("direct_url.json") or "{}").get("url", "")
        if f"{origin}/".startswith(f"{tree.as_uri()}/") or canonicalize_name(
            package.name or "?"
        ) == canonicalize_name(own):
            tops = {file.parts[0] for file in package.files or () if file.suffix == ".py"} - {".."}
            found = (min(checkout.rglob(top), key=lambda path: len(path.parts), default=None) for top in tops)
            roots += [path.parent for path in found if path]
    return roots


def _borrow_users_packages(site: Path, checkout: Path, tree: Path) -> dict[str, int]:
    """Returns when each of their folders last changed."""
    listing = subprocess.run(
        [_users_python(), "-E", "-c", _LIST_PATH], capture_output=True, check=True, cwd=site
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


class PlainProject(Project):
    def __init__(
        self, root: Path, folder: Path, workspace: Workspace, start: Start, extras: installing.Extras
    ) -> None:
        super().__init__(root, folder / "plain", workspace, [], start)
        self._extras, self._borrows = extras, False

    def _declared(self, source: Source) -> Declaration:
        return declared.find(source.read, *self.start)

    def will_compare(self, base: str, head: str | None) -> None:
        super().will_compare(base, head)
        for name, commit in (base[:8], base), ((head or "")[:8] or "the working tree", head):
            if not self._borrows and not self._declared(self.source(commit)).files:
                self._borrows = True
                self.warnings.append(
                    f"{name} declares no dependencies, so both sides use your present packages, "
                    f"those of {_users_python()}"
                )

    def _installed_from(self, source: Source) -> list[Path] | None:
        return [] if self._borrows else self._declared(source).files

    def _recipe(self, source: Source, wanted: Wanted) -> object:
        found = self._declared(source)
        lender = (self._borrows or not found.files) and _users_python()
        return found, declared.block_of(source.read, found.script), lender, self._extras.flags, _given_path()

    def _can_keep(self, built: Built) -> bool:
        return built.is_current() and built.installed.versions.keys() >= set(self._extras.for_timers)

    def _install(self, folder: Path, source: Source, wanted: Wanted, earlier: Built | None) -> Built:
        print(f"Building {wanted.label}", file=sys.stderr)
        found, checkout, python = self._declared(source), folder / "project", folder / "bin/python"
        lender, warnings = _users_python() if self._borrows or not found.files else None, []
        if lender and self._extras.flags:
            raise InstallError("--extra and --group need commits that declare their dependencies")
        earlier = None if lender else earlier
        # uv builds a folder again only if its pyproject.toml is newer, so the checkout is always a new one.
        shutil.rmtree(checkout if earlier else folder, ignore_errors=True)
        source.checkout(checkout)
        if earlier:
            libraries.unshare(Path(earlier.installed.site_packages))
        else:
            installing.make_environment(folder, checkout, found, lender)
        if not lender:
            installing.install(python, checkout, found, self._extras)
        elif found.package:
            installing.add(python, checkout, found, "--no-deps", f"--editable={checkout / found.package}")
        needed, pin = self._extras.for_timers, wanted.pin
        lent = installed(lender).versions if lender and (needed or pin) else {}
        if pin:
            if canonicalize_name(pin.package) not in (lent or installed(python).versions):
                warnings.append(f"the project does not depend on {pin.package}, so it may not use it")
            installing.add_version(python, checkout, found, str(pin))
        installing.add_without_changes(python, checkout, found, [name for name in needed if name not in lent])
        own = installed(python)
        if backend := missing_backend(own.versions):
            installing.add(python, checkout, found, backend)
        borrowed = _borrow_users_packages(Path(own.site_packages), checkout, self.root) if lender else {}
        built = self._as_built(folder, source, installed(python) if lender or backend else own, borrowed)
        return built._replace(warnings=warnings, resolved_by=earlier.resolved_by if earlier else "")

    def _as_built(self, folder: Path, source: Source, found: Installed, borrowed: dict[str, int]) -> Built:
        checkout = folder / "project"
        variables = {"VIRTUAL_ENV": str(folder), "ASV_ENV_DIR": str(folder)} | self._python_path(checkout)
        return Built(
            source.commit,
            str(folder / "bin/python"),
            str(checkout),
            found,
            variables,
            found.published,
            borrowed=borrowed,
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


class SameProject(PlainProject):
    """For `--python same`: both sides have the user's packages, and nothing is installed."""

    way_out = ""

    def __init__(self, root: Path, folder: Path, workspace: Workspace) -> None:
        super().__init__(root, folder / "same", workspace, Start(), installing.Extras())
        self._borrows = True

    def _installed_from(self, source: Source) -> None:
        return None

    def _compiled(self) -> list[Path]:
        """The working tree's ignored libraries. If their sources differ, there is no verdict."""
        tree = self.workspace.tree
        return (
            [path for path in doubts.ignored_builds(tree) if path.suffix in (".so", ".dylib")] if tree else []
        )

    def _recipe(self, source: Source, wanted: Wanted) -> object:
        return _users_python(), _given_path(), [(path, path.stat().st_mtime_ns) for path in self._compiled()]

    def _install(self, folder: Path, source: Source, wanted: Wanted, earlier: Built | None) -> Built:
        checkout, python = folder / "project", folder / "bin/python"
        shutil.rmtree(folder, ignore_errors=True)
        source.checkout(checkout)
        installing.make_environment(folder, checkout, Declaration(Path(), [], None, None), _users_python())
        for path in self._compiled():
            if (own := checkout / path.relative_to(str(self.workspace.tree))).parent.is_dir():
                shutil.copy2(path, own)
        (site,) = folder.glob("lib/*/site-packages")
        borrowed = _borrow_users_packages(site, checkout, self.root)
        return self._as_built(folder, source, installed(python), borrowed)._replace(is_lent=True)
