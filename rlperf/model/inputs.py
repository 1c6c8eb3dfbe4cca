"""What a case's result depends on. If none of it differs between two commits, the case is unaffected."""

import os
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

ALL_VARIABLE = "RLPERF_ALL"

# A name starts with one of these. One that ends in "/" is a listed folder, and one in ".*" a sought module.
PROJECT = "project"  # the side's checkout
ENVIRONMENT = "environment"  # what its build put anywhere else, such as the installed project
HARNESS = "harness"  # the running rlperf
TREE = "tree"  # the working tree, for its ignored files
SUITE = "suite"  # if the commits do not hold it

_TEXTS = (".py", ".pyi", ".md", ".rst", ".html", ".css", ".js", ".ipynb")
_ASIDE = ("doc", "docs", "test", "tests", ".github")


class Inputs(NamedTuple):
    names: tuple[str, ...]  # sorted
    digest: str  # of what those were on one side, and of its Python and packages


def measures_all() -> bool:
    value = os.environ.get(ALL_VARIABLE, "").strip().lower()
    if value not in ("", "0", "off", "false", "no", "1", "on", "true", "yes"):
        raise ValueError(f"{ALL_VARIABLE} must be 1 or 0, not {value!r}")
    return value in ("1", "on", "true", "yes")


def may_be_sought_natively(name: str) -> bool:
    """Nobody sees native code look for a file that is missing. So if such a file comes or goes, that counts.

    Python's source, prose, pages, tests and workflows are sought only by Python, where that is seen.
    """
    return not name.endswith(_TEXTS) and PurePosixPath(name).parts[0] not in _ASIDE


class InputTable:
    """Many inputs, by digest. They share most names, so each is stored as a mask over one list of those."""

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        self._names: list[str] = list(stored["names"]) if stored else []
        self._masks: dict[str, str] = dict(stored["masks"]) if stored else {}
        self._added: dict[str, Inputs] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputTable) and self._all() == other._all()

    def _all(self) -> set[Inputs]:
        return set(filter(None, map(self.get, [*self._masks, *self._added])))

    def get(self, digest: str | None) -> Inputs | None:
        if digest not in self._added and digest in self._masks:
            try:
                bits = reversed(f"{int(self._masks[digest], 16):b}")
            except (TypeError, ValueError):  # it is damaged, so the case is measured
                return None
            names = (str(name) for name, bit in zip(self._names, bits, strict=False) if bit == "1")
            self.add(Inputs(tuple(names), digest))
        return self._added.get(digest or "")

    def add(self, *found: Inputs) -> None:
        self._added.update({one.digest: one for one in found})

    def update(self, other: "InputTable") -> None:
        self.add(*other._all())

    def stored(self, digests: Iterable[str | None]) -> dict[str, Any]:
        """Only those."""
        kept = sorted(filter(None, map(self.get, set(digests))))
        places = {name: at for at, name in enumerate(sorted({name for one in kept for name in one.names}))}
        masks = {one.digest: f"{sum(1 << places[name] for name in one.names):x}" for one in kept}
        return {"names": list(places), "masks": masks}
