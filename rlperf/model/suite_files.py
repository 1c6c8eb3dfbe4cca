"""One commit's copy of the benchmarks' folder, and how it differs from another's."""

import ast
import contextlib
import functools
import hashlib
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_BENCHMARK = r"(time|timeraw|track|mem|peakmem)_\w+|(Time|Timeraw|Track|Mem|PeakMem)[A-Z_]\w+|workload"
# What asv or rlperf reads from a benchmark. Any other name may be code or data that is being measured.
_PART_OF_A_BENCHMARK = re.compile(
    rf"{_BENCHMARK}|(?i:setup|teardown)|setup_cache|params|param_names|grid|version|unit|higher_is_better"
    "|timeout|number|repeat|rounds|warmup_time|sample_time|pretty_name|chart|axis|label|headline"
    "|gives_up_at|compared_output"
)


@dataclass(frozen=True, eq=False)
class SuiteFiles:
    """Two copies are equal if their files are."""

    folder: Path
    names: tuple[str, ...] = ()  # of the files, relative to the folder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SuiteFiles) and self.digests == other.digests

    def __hash__(self) -> int:
        return hash(self.digests)

    @classmethod
    def saved(cls, folder: Path, names: Iterable[str], scratch: Path) -> "SuiteFiles":
        """A copy, which stays as it is while the user edits, or another commit is checked out."""
        found, target = cls(folder, tuple(sorted(names))), Path(tempfile.mkdtemp(dir=scratch))
        found.copy_to(target)
        return cls(target, found.names)

    def copy_to(self, target: Path) -> None:
        for name in self.names:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self.folder / name, target / name, follow_symlinks=False)

    def contents(self, name: str) -> bytes:
        path = self.folder / name
        return os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()

    @functools.cached_property
    def digests(self) -> tuple[tuple[str, str], ...]:
        """Each file's name and hash."""
        return tuple((name, hashlib.sha1(self.contents(name)).hexdigest()) for name in self.names)

    def changed_helper(self, newer: "SuiteFiles", benchmarks: Iterable[str]) -> str | None:
        """A file in which `newer` changes or removes anything but this copy's `benchmarks`."""
        owners = frozenset(["__init__", *(part for name in benchmarks for part in name.split(".")[:-1])])
        old, new = _helpers(self, owners), _helpers(newer, owners)
        return next((key[0] for key, code in old.items() if new.get(key) != code), None)


@functools.lru_cache(8)
def _helpers(files: SuiteFiles, owners: frozenset[str]) -> dict[tuple[str, ...], object]:
    """Each data file, and each name that is no part of a benchmark. `owners` are the names of the modules and
    classes that hold benchmarks. Any other class counts as a whole, since an added method can override one.
    """
    found: dict[tuple[str, ...], object] = {}
    for name, digest in files.digests:
        if name.endswith(".py") and (module := _parsed(files.contents(name))):
            found |= _helpers_in(module, (name,), owners)
        elif not name.endswith((".md", ".rst")):
            found[name,] = digest
    return found


def _parsed(source: str | bytes) -> ast.Module | None:
    """Without docstrings."""
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            del node.body[0]
    return module


def without_comments(source: str) -> str:
    """Text that is equal for two pieces of code which differ only in comments, docstrings and layout."""
    return ast.dump(module) if (module := _parsed(source)) else source


def constants(path: Path, names: Container[str]) -> dict[str, Any]:
    """The literals that a file gives to those names. It is read, and not run."""
    found = {}
    with contextlib.suppress(OSError, SyntaxError, TypeError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in names:
                found[name] = ast.literal_eval(node.value)
    return found


def defines_benchmarks(path: Path) -> bool:
    return bool(re.search(rf"def ({_BENCHMARK})\(".encode(), path.read_bytes()))


def _helpers_in(
    scope: ast.Module | ast.ClassDef, place: tuple[str, ...], owners: frozenset[str]
) -> dict[tuple[str, ...], object]:
    has_benchmarks = Path(place[-1]).stem in owners
    statements: dict[str, list[str]] = defaultdict(list, {"": []})  # by the name that they set
    found: dict[tuple[str, ...], object] = {}
    for node in scope.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                statements[alias.asname or alias.name].append(f"{getattr(node, 'module', '')} {alias.name}")
        elif isinstance(node, ast.ClassDef) and node.name in owners:
            statements[node.name] += map(ast.dump, [*node.bases, *node.decorator_list])
            found |= _helpers_in(node, (*place, node.name), owners)
        elif not (_PART_OF_A_BENCHMARK.fullmatch(name := _name_set_by(node)) and has_benchmarks):
            statements[name].append(ast.dump(node))
    return found | {(*place, name): code for name, code in statements.items()}


def _name_set_by(node: ast.stmt) -> str:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name
    target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
    while isinstance(target, ast.Attribute | ast.Subscript):
        target = target.value
    return target.id if isinstance(target, ast.Name) and not isinstance(node, ast.For) else ""
