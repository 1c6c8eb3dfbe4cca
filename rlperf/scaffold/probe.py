"""Tries a user's env for `rlperf init`, in a worker."""

import builtins
import contextlib
import os
import re
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name as canonical

from rlperf.profiling.stacks import is_users
from rlperf.targets import Target
from rlperf.timing.env_workloads import describe


@contextlib.contextmanager
def _recording_imports() -> Iterator[set[tuple[str, str]]]:
    """Pairs of the importing module and the top-level name that it imports."""
    found, original = set(), builtins.__import__

    def record(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        module = original(name, globals, locals, fromlist, level)
        if globals and not level:
            found.add((globals.get("__name__") or "", name.partition(".")[0]))
        return module

    builtins.__import__ = record
    try:
        yield found
    finally:
        builtins.__import__ = original


def _always_installed_with(name: str) -> set[str]:
    plain = [text for text in metadata.requires(name) or () if "extra" not in text.partition(";")[2]]
    return {canonical(re.split(r"[^\w.-]", text)[0]) for text in plain}


def _pins(imports: set[tuple[str, str]], env_packages: set[str]) -> dict[str, str]:
    """The packages that the user's code imports, those that define the env, and their optional ones in use.

    What these bring with them is left to pip.
    """
    owners = metadata.packages_distributions()

    def distributions(modules: set[str]) -> set[str]:
        # A package that this repository holds is what is being measured.
        own = {m for m in modules for top in (".", "src") if Path(top, m, "__init__.py").exists()}
        own |= {m for m in modules if is_users(getattr(sys.modules.get(m), "__file__", None) or "")}
        return {name for module in modules - own for name in owners.get(module, ())}

    direct = {name for by, name in imports if is_users(getattr(sys.modules.get(by), "__file__", None) or "")}
    names = distributions(direct | env_packages | {"gymnasium", "numpy"})
    brought = set().union(*map(_always_installed_with, names))
    optional = distributions({name for by, name in imports if by.partition(".")[0] in env_packages})
    names |= {name for name in optional if canonical(name) not in brought}
    packages = [metadata.distribution(name) for name in sorted(names) if name != "rlperf"]
    # One that came from a folder or a URL is the user's own, and no index has it.
    published = [package for package in packages if not package.read_text("direct_url.json")]
    return {package.name: package.version.partition("+")[0] for package in published}


def probe(text: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """What kind of env it is, how it renders, and the versions of the published packages that it needs."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    sys.dont_write_bytecode = True
    target = Target(text, kwargs, any_kind=True)
    with _recording_imports() as imports:
        found = describe(target)
    packages = set(found["packages"])
    if ".py" not in text and ":" in text:
        packages.add(re.split("[.:]", text)[0])  # the module that registers it
    return found | {"packages": _pins(imports, packages)}
