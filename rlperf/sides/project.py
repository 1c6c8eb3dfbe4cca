"""A git repository whose commits are built as sides, in the user's cache. Nothing is built twice."""

import abc
import os
import re
import secrets
import sys
from pathlib import Path
from typing import NamedTuple

from rlperf._git import git, is_shallow, succeeds
from rlperf._heartbeat import saying_later
from rlperf._secrets import masked
from rlperf.dependencies import declared
from rlperf.dependencies.tools import InstallError
from rlperf.model.changed_lines import Changed, changed
from rlperf.model.errors import BuildFailed
from rlperf.model.sides import Side
from rlperf.sides import doubts, isolation, kept, libraries
from rlperf.sides.kept import Built
from rlperf.sides.sources import Source, digest
from rlperf.sides.workspace import Workspace

PLACES = "base", "head"
_PATIENCE_SECONDS = 20
_BUILD_VARIABLE = re.compile(r"(PIP|UV|CMAKE|CARGO|MACOSX)_.*|CC|CXX|.*FLAGS")


class Pin(NamedTuple):
    package: str
    version: str

    def __str__(self) -> str:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", self.package) or not re.fullmatch(
            r"\d[\w.]*", self.version
        ):
            raise ValueError(
                f"expected a package and exact versions, as in `mlx 0.31.2 0.32.5`; got {' '.join(self)}"
            )
        return f"{self.package}=={self.version}"


class Wanted(NamedTuple):
    commit: str | None  # None is the working tree
    label: str
    pin: Pin | None = None


class Start(NamedTuple):
    """Where a commit's declaration is looked for. Paths are from the top of the repository."""

    folder: Path = Path()  # and each one above it
    script: Path | None = None


class Project(abc.ABC):
    """It has two places to build in, "base" and "head"."""

    way_out = "--python same installs nothing, and gives both sides the packages of your active environment"

    def __init__(
        self, root: Path, folder: Path, workspace: Workspace, warnings: list[str], start: Start
    ) -> None:
        self.start = start
        self.root, self.workspace, self.warnings, self._folder = root, workspace, warnings, folder
        self._command = secrets.token_hex(8)
        self._with_edits = workspace.has_edits
        self._sources: dict[str | None, Source] = {}
        self._places: dict[str, tuple[Wanted, Built, Side]] = {}

    @abc.abstractmethod
    def _recipe(self, source: Source, wanted: Wanted) -> object:
        """What its build depends on, besides the source and the variables."""

    @abc.abstractmethod
    def _install(self, folder: Path, source: Source, wanted: Wanted, earlier: Built | None) -> Built:
        """Check the source out anew, and install it. `earlier` is what is there, if it has this recipe."""

    def _can_keep(self, built: Built) -> bool:
        return built.is_current()

    def source(self, commit: str | None) -> Source:
        if commit not in self._sources:
            self._sources[commit] = Source(self.root, commit, self.workspace.outputs)
        return self._sources[commit]

    def _whole_recipe(self, source: Source, wanted: Wanted) -> str:
        variables = sorted(item for item in os.environ.items() if _BUILD_VARIABLE.fullmatch(item[0]))
        tools = sys.executable, sys.version, os.stat(__file__).st_mtime  # a new rlperf builds anew
        return digest(self._recipe(source, wanted), source.declarations, wanted.pin, variables, tools)

    def _built(self, place: str, wanted: Wanted, anew: bool) -> Built:
        source, record = self.source(wanted.commit), self._folder / f"{place}.json"
        built = None if anew else kept.load(record)
        if built and not (built.recipe == self._whole_recipe(source, wanted) and self._can_keep(built)):
            built = None
        is_intact = built and kept.restore(built)
        if built and is_intact and built.commit == source.commit:
            return built
        record.unlink(missing_ok=True)  # until it is true again
        if built and built.serves(source.entries) and (is_intact or built.read == []):
            made = {name for name, about in built.files.items() if about} - built.entries.keys()
            source.checkout(built.checkout, keeps=made)
            return kept.save(record, built._replace(commit=source.commit, entries=source.entries))
        with saying_later(_PATIENCE_SECONDS, f"This is a long build; {self.way_out}".rstrip("; ")):
            new = self._install(self._folder / place, source, wanted, built)
        checkout = Path(new.checkout)
        new = new._replace(
            read=source.read_in(checkout),
            may_use_any=new.may_use_any or source.was_changed_in(checkout),
            entries=source.entries,
            recipe=self._whole_recipe(source, wanted),
            resolved_by=new.resolved_by or self._command,
        )
        isolation.prepare_environment(
            new.installed, checkout, self.workspace.tree, borrows=bool(new.borrowed)
        )
        return kept.save(record, new)

    def _explained(self, place: str, error: Exception) -> str:
        """With the working tree's paths in place of the side's own."""
        own = rf"{re.escape(str(self._folder / place))}/(?:[0-9a-f]{{32}}/)?+"  # asv adds a folder
        text = re.sub(rf"{own}project\b", lambda _: str(self.root), str(error))
        text = re.sub(rf"{own}(?!bin/|lib/|asv-)", lambda _: f"{self.root}/../", text)
        if "../" in text and re.search(r"not found|not exist|No such file|not a valid editable", text):
            text += " (a side has only the repository's files, so no relative path may lead outside it)"
        return "; ".join(filter(None, [text.rstrip("."), self.way_out]))

    def build(self, place: str, wanted: Wanted, *, anew: bool = False) -> Side:
        """It replaces the side that was in `place` before."""
        if anew or place not in self._places or self._places[place][0] != wanted:
            self._places.pop(place, None)
            try:
                built = self._built(place, wanted, anew)
            except (BuildFailed, InstallError) as error:
                raise BuildFailed(masked(f"{wanted.label}: {self._explained(place, error)}")) from None
            self.warnings += [text.replace("{label}", wanted.label) for text in built.warnings]
            # Head may not fall back, or a benchmark that it has broken would pass.
            options = {"with_edits": self._with_edits, "may_fall_back": place == "base"}
            self._places[place] = wanted, built, self.workspace.side(built, wanted.label, **options)
        return self._places[place][2]

    def sides(self, base: Wanted, head: Wanted) -> tuple[Side, Side]:
        """If one side's unpinned packages are chosen anew, and the two then differ, so are the other's."""
        self.build("base", base)
        self.build("head", head)
        old, new = (self._places[place][1] for place in PLACES)
        own = {name for one in (old, new) for name, url in one.installed.sources.items() if self._is_own(url)}
        differing = old.installed.versions.items() ^ new.installed.versions.items()
        if old.resolved_by != new.resolved_by and {name for name, _ in differing} - own:
            for place, (wanted, built, _) in list(self._places.items()):
                self.build(place, wanted, anew=built.resolved_by != self._command)
        if doubt := self._doubt():
            raise BuildFailed(f"there is no verdict, since {doubt}")
        libraries.share(*(Path(self._places[place][1].installed.site_packages) for place in PLACES))
        return self._places["base"][2], self._places["head"][2]

    def _installed_from(self, source: Source) -> list[Path] | None:
        """The files that rlperf itself installs a side from. None if it follows no declaration."""
        return []

    def _doubt(self) -> str | None:
        sources = old, new = [self.source(self._places[place][0].commit) for place in PLACES]
        builds, used = [self._places[place][1] for place in PLACES], list(map(self._installed_from, sources))
        if stale := doubts.stale_build(self.workspace.tree, differing := old.differing(new), builds):
            return stale
        if None in used:
            return None
        files = declared.changed_files(
            old.read, new.read, self.start.folder, filter(None, [self.start.script]), differing
        )
        return doubts.unfollowed(files, sources, builds, [file for own in used for file in own or ()])

    def _is_own(self, url: str) -> bool:
        return url.startswith(self._folder.as_uri())

    def resolve(self, name: str) -> str:
        """`A...B` names the commit where A and B parted."""
        first, dots, second = name.partition("...")
        if dots:
            commits = [self.resolve(one or "HEAD") for one in (first, second)]
            if not succeeds(self.root, "merge-base", *commits):
                raise ValueError(f"{first} and {second} have no commit in common in this clone")
            return git(self.root, "merge-base", *commits)
        try:
            return git(self.root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except ValueError:
            shallow = is_shallow(self.root)
            hint = "; this clone is shallow, so run `git fetch --unshallow`" if shallow else ""
            raise ValueError(f"git knows no commit {name!r}{hint}") from None

    def knows(self, name: str) -> bool:
        try:
            return bool(self.resolve(name))
        except ValueError:
            return False

    def changed_packages(self) -> list[tuple[str, str | None, str | None]]:
        """Each that differs between the two places, with base's version and head's."""
        old, new = (self._places[place][1].packages for place in PLACES)
        return [
            (name, old.get(name), new.get(name))
            for name in sorted({*old, *new})
            if old.get(name) != new.get(name)
        ]

    def changed_statements(self) -> Changed:
        """Those of the Python files that differ between the two places."""
        places = [self._places[place] for place in PLACES]
        old, new = (self.source(wanted.commit) for wanted, *_ in places)
        found = []
        for name in (name for name in old.differing(new) if name.endswith(".py")):
            paths = (Path(built.checkout, name) for _, built, _ in places)
            found.append(changed(name, *(path.read_bytes() if path.is_file() else b"" for path in paths)))
        return [[both[side] for both in found if both[side].statements] for side in (0, 1)]

    def package_changes(self) -> list[str]:
        """A line on how the two sides' packages differ, if they do."""
        changed = [f"{name} {old or 'none'} to {new or 'none'}" for name, old, new in self.changed_packages()]
        pythons = [self._places[place][1].installed.python_version for place in PLACES]
        changed += [f"Python {' to '.join(pythons)}"] * (len(set(pythons)) > 1)
        return [f"the packages differ: {', '.join(changed)}"] if changed else []

    def will_compare(self, base: str, head: str | None) -> None:
        """Any edits to the benchmarks serve both sides, unless the commits' own differ."""
        self.compared = base, head or "HEAD"
        self._with_edits &= head is not None and self.workspace.has_same_suite(base, head)
        if not succeeds(self.root, "merge-base", "--is-ancestor", base, head or "HEAD"):
            self.warnings.append(
                "base is not an ancestor of head, so its own later changes count too, in reverse; "
                "BASE...HEAD, with three dots, compares head with the commit where the two parted"
            )
