"""What two commits differ in, and their sides do not. A verdict on such sides would say nothing of that."""

import os
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from rlperf._git import ignored_in
from rlperf._text import some
from rlperf.dependencies import declared
from rlperf.sides.isolation import is_environment, is_lfs_pointer
from rlperf.sides.kept import Built
from rlperf.sides.sources import Source

_COMPILED = re.compile(
    r"\.(c|cc|cpp|cxx|h|hh|hpp|hxx|m|mm|cu|cuh|metal|rs|go|zig|swift|f|f90|pyx|pxd|pxi)$"
    r"|(^|/)(CMakeLists\.txt|Cargo\.(toml|lock)|meson\.build)$",
    re.IGNORECASE,
)
_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|metallib)$")
_PROGRAMS = b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"  # how those of Linux and macOS begin
_OF_TOOLS = {".git", "node_modules", "CMakeFiles", "deps", ".fingerprint", "incremental"}


def _is_built(path: Path) -> bool:
    if _LIBRARY.search(path.name) or not (path.is_file() and os.access(path, os.R_OK | os.X_OK)):
        return bool(_LIBRARY.search(path.name))
    with path.open("rb") as file:
        return file.read(4) in _PROGRAMS and not path.name.startswith(("build-script", "build_script"))


def ignored_builds(tree: Path) -> Iterator[Path]:
    """The working tree's ignored programs and compiled libraries, outside any environment."""
    for top in map(tree.joinpath, ignored_in(tree)):
        yield from [top] * (not top.is_dir() and _is_built(top))
        for folder, inner, names in os.walk(top):
            if is_environment(Path(folder)) or Path(folder).name in _OF_TOOLS:
                inner.clear()
            else:
                yield from filter(_is_built, (Path(folder, name) for name in names))


def _made_by(built: Built) -> Iterator[Path]:
    """The files of its checkout, and those that were installed from a folder or a wheel on this machine."""
    if not built.is_lent:
        yield from map(Path(built.checkout).joinpath, built.files)
        for package in metadata.distributions(path=[built.installed.site_packages]):
            if "file:" in (package.read_text("direct_url.json") or ""):
                yield from (Path(file.locate()) for file in package.files or ())


def stale_build(tree: Path | None, changed: Sequence[str], builds: Sequence[Built]) -> str | None:
    if pointers := [
        name for name in changed if any(is_lfs_pointer(Path(one.checkout, name)) for one in builds)
    ]:
        return (
            f"{some(pointers)} changed, but a side has a Git LFS pointer in place of the content; "
            "install Git LFS, and run `git lfs fetch --all`"
        )
    if not tree or not (sources := list(filter(_COMPILED.search, changed))):
        return None
    # A library's name has the tag of its Python, which a side's need not share.
    made = {path.name.partition(".")[0] for one in builds for path in _made_by(one) if _is_built(path)}
    stale = [path for path in ignored_builds(tree) if path.name.partition(".")[0] not in made]
    if names := sorted(str(path.relative_to(tree)) for path in stale):
        return (
            f"{some(sources, 3)} changed, and no side builds the ignored {some(names, 3)}, so both might run "
            "the same code; build that in a config's build_command, or delete it if nothing measured uses it"
        )
    return None


def _was_followed(
    file: Path, sources: Sequence[Source], builds: Sequence[Built], used: Sequence[Path]
) -> bool:
    """`used` are the files that rlperf itself has installed the sides from."""
    if file.name == declared.PYTHON_VERSION:
        said = [(source.read(file) or "").split()[:1] for source in sources]
        return all(
            f"{built.installed.python_version}.".startswith(f"{own[0]}.")
            for own, built in zip(said, builds, strict=True)
            if own
        )
    old, new = locks = [declared.locked_versions(source.read, file) for source in sources]
    if old or new:
        return all(
            version in lock[name]
            for lock, built in zip(locks, builds, strict=True)
            for name, version in built.installed.published.items()
            if name in lock and old.get(name) != new.get(name)
        )
    if declared.is_optional(file):
        before, after = (set((source.read(file) or "").splitlines()) for source in sources)
        named = {canonicalize_name(re.split(r"[^\w.-]", line.strip())[0]) for line in before ^ after}
        if not any(named & built.installed.versions.keys() for built in builds):
            return True
    if file.name == declared.PYPROJECT and (lock := file.with_name(declared.LOCK)) in used:
        return sources[0].read(lock) != sources[1].read(lock)  # uv reads both, and installs the lock
    return file in used or (
        file.suffix != ".py" and any(str(file) in (one.read or ()) for one in builds if not one.borrowed)
    )


def unfollowed(
    files: Sequence[Path], sources: Sequence[Source], builds: Sequence[Built], used: Sequence[Path]
) -> str | None:
    """`files` may say what is installed, and say something else at head."""
    if names := [str(file) for file in files if not _was_followed(file, sources, builds, used)]:
        return (
            f"{some(names)} changed, and the sides are not installed as that says, so the change would not "
            "be measured; --python same leaves dependencies out, and compares only the code"
        )
    return None
