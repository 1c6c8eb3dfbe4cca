"""Choosing between a kernel's fused form and its portable one."""

import functools
import warnings
from collections.abc import Callable

import mlx.core as mx

from rlperf._stack import first_outside_rlperf
from rlperf.kernels.arrays import on_cpu
from rlperf.kernels.fused import host
from rlperf.kernels.fused.kernel import Kernel, NoRoom, Unavailable

FORMS = ("fused", "portable")
ASKED_FOR = "the portable form was asked for"

_obstacles: dict[tuple[Kernel, bool], str | None] = {}
_warned: set[str] = set()


def _host_obstacle(build: Callable[[], object]) -> str | None:
    try:
        build()
    except NoRoom as error:
        mx.disable_compile()  # on the CPU it writes files too, and would fail in the same way
        return f"{error}; mx.compile is off too"
    except Unavailable as error:
        return str(error)
    return None


def _find_obstacle(kernel: Kernel, agrees: Callable[[], bool] | None, check_cpu: bool) -> str | None:
    if on_cpu():
        if obstacle := _host_obstacle(lambda: host.library(kernel)):
            return obstacle
        is_wrong = agrees and check_cpu and not agrees()
        return f"{kernel.name} disagrees with its portable form" if is_wrong else None
    if not mx.metal.is_available() or agrees is None:
        return f"{kernel.name} has no form for this GPU"
    try:
        return None if agrees() else f"on this GPU, {kernel.name} disagrees with its portable form"
    except RuntimeError as error:
        return f"Metal could not run {kernel.name}: {error}"


def use_fused(
    form: str | None, kernel: Kernel, agrees: Callable[[], bool] | None = None, *, check_cpu: bool = False
) -> bool:
    """Whether to run `kernel` on the default device. A form asked for by name runs or raises.

    `agrees` compares the two forms, once: always on a GPU, and on the CPU if `check_cpu`.
    """
    if _checked(form) == "portable":
        return False
    key = kernel, on_cpu()
    if key not in _obstacles:
        _obstacles[key] = _find_obstacle(kernel, agrees, check_cpu)
    if obstacle := _obstacles[key]:
        fall_back(form, obstacle)
    return obstacle is None


def _checked(form: str | None) -> str | None:
    if form is not None and form not in FORMS:
        raise ValueError(f"form must be 'fused', 'portable' or None, not {form!r}")
    return form


def fall_back(form: str | None, obstacle: str) -> None:
    """On the portable form: with a warning, unless that was asked for. Raises if the fused one was."""
    if _checked(form) == "fused":
        raise RuntimeError(f"the fused form cannot run: {obstacle}")
    if not form:
        warn_once(obstacle)


def known_obstacle(*kernels: Kernel) -> str | None:
    """Why `use_fused` turned one of these down on the default device, if it has."""
    return next(filter(None, (_obstacles.get((kernel, on_cpu())) for kernel in kernels)), None)


@functools.cache
def has_entry_points() -> bool:
    """Whether native calls can run at all, for work that is on the host whichever the default device is."""
    if obstacle := _host_obstacle(host.entry_points):
        warn_once(obstacle)
    return obstacle is None


def warn_once(obstacle: str) -> None:
    if obstacle not in _warned:
        _warned.add(obstacle)
        warnings.warn(
            f"using the slower portable kernels: {obstacle}",
            RuntimeWarning,
            stacklevel=first_outside_rlperf(),
        )
