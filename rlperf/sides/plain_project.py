"""Sides that asv does not build. Each commit gets what it declares, or else the user's own packages."""

import os
import shutil
import sys
from pathlib import Path

from packaging.utils import canonicalize_name

from rlperf.dependencies import declared, installing
from rlperf.dependencies.declared import Declaration
from rlperf.dependencies.mlx import missing_backend
from rlperf.dependencies.tools import InstallError
from rlperf.sides import doubts, libraries
from rlperf.sides.borrowing import borrow_packages, users_python
from rlperf.sides.installed import Installed, installed
from rlperf.sides.kept import Built
from rlperf.sides.project import Project, Start, Wanted
from rlperf.sides.sources import Source
from rlperf.sides.workspace import Workspace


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
                    f"those of {users_python()}"
                )

    def _installed_from(self, source: Source) -> list[Path] | None:
        return [] if self._borrows else self._declared(source).files

    def _recipe(self, source: Source, wanted: Wanted) -> object:
        found = self._declared(source)
        lender = (self._borrows or not found.files) and users_python()
        return found, declared.block_of(source.read, found.script), lender, self._extras.flags, _given_path()

    def _can_keep(self, built: Built) -> bool:
        return built.is_current() and built.installed.versions.keys() >= set(self._extras.for_timers)

    def _install(self, folder: Path, source: Source, wanted: Wanted, earlier: Built | None) -> Built:
        print(f"Building {wanted.label}", file=sys.stderr)
        found, checkout, python = self._declared(source), folder / "project", folder / "bin/python"
        lender, warnings = users_python() if self._borrows or not found.files else None, []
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
        borrowed = borrow_packages(Path(own.site_packages), checkout, self.root) if lender else {}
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
        return users_python(), _given_path(), [(path, path.stat().st_mtime_ns) for path in self._compiled()]

    def _install(self, folder: Path, source: Source, wanted: Wanted, earlier: Built | None) -> Built:
        checkout, python = folder / "project", folder / "bin/python"
        shutil.rmtree(folder, ignore_errors=True)
        source.checkout(checkout)
        installing.make_environment(folder, checkout, Declaration(Path(), [], None, None), users_python())
        for path in self._compiled():
            if (own := checkout / path.relative_to(str(self.workspace.tree))).parent.is_dir():
                shutil.copy2(path, own)
        (site,) = folder.glob("lib/*/site-packages")
        borrowed = borrow_packages(site, checkout, self.root)
        return self._as_built(folder, source, installed(python), borrowed)._replace(is_lent=True)
