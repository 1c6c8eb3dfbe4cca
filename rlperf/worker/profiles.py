"""Profiling the case that is open."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import case
from .runner import SUITE


def write_cprofile(path: str) -> None:
    case.state.case.do_profile(path)


def start_sampling() -> None:
    from ..profiling.sampler import Sampler

    case.state.sampler = Sampler()


def sampled_stacks() -> dict[str, Any]:
    """With the project's folders: the suite, the checkout, and what was installed from a path or URL."""
    from importlib import metadata

    folders = [
        SUITE,
        *(os.path.join(env, "project") for env in (sys.prefix, os.environ.get("ASV_ENV_DIR")) if env),
    ]
    for package in metadata.distributions():
        if package.read_text("direct_url.json"):
            tops = {file.parts[0] for file in package.files or () if file.suffix == ".py"} - {".."}
            folders += [str(package.locate_file(top)) for top in tops]
    return {"stacks": list(case.state.sampler.stacks.items()), "project": folders}
