"""Handing a benchmark its seed, and noticing whether it takes it."""

from __future__ import annotations

import functools
import os
import sys
import traceback
from typing import Any

from .runner import SUITE, discovery

_SEED = "RLPERF_SEED"


class _Listed(str):
    """The name of a variable that is only being copied with all the others."""


class _Variables(type(os.environ)):  # type: ignore[misc]
    """It notices that the seed is asked for."""

    seed_was_read = False

    def __iter__(self) -> Any:
        return map(_Listed, super().__iter__())

    def __getitem__(self, name: str) -> Any:
        if name == _SEED and type(name) is str:
            _Variables.seed_was_read = True
        return super().__getitem__(name)


_seeded_modules: set[str] = set()  # those that read the seed as they were imported
os.environ.__class__ = _Variables


class _FailedWithSeed(Exception):
    explains_itself = True


def naming_the_seed(function: Any) -> Any:
    """So that a failure which only some seeds meet can be repeated."""

    @functools.wraps(function)
    def naming(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            if not _Variables.seed_was_read:
                raise
            cause = traceback.format_exception_only(type(error), error)[-1].strip()
            raise _FailedWithSeed(f"{cause} (with the seed {os.environ[_SEED]})") from error

    return naming


def seeded_benchmark(name: str, attributes: dict[str, Any], seed: int) -> Any:
    os.environ[_SEED], _Variables.seed_was_read = str(seed), False
    case = discovery.get_benchmark_from_name(SUITE, name, extra_params=attributes)
    module = getattr(case.func, "__self__", case.func).__module__
    if _Variables.seed_was_read:
        _seeded_modules.add(module)
    _Variables.seed_was_read = module in _seeded_modules
    base = getattr(sys.modules.get("rlperf.tracking.benchmark"), "_Tracked", None)
    if base and not hasattr(base, "seed"):  # the side holds an earlier release
        base.seed = functools.cached_property(lambda _: int(os.environ[_SEED]))
        base.seed.__set_name__(base, "seed")
    return case


def seed_was_read() -> bool:
    return _Variables.seed_was_read
