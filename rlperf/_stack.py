"""Pointing a warning at the line that a user wrote."""

import sys
import traceback


def first_outside_rlperf() -> int:
    """The `stacklevel` of the user's own call."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1))]
    return next(
        (level for level, name in enumerate(modules, 1) if not name.lstrip("_").startswith("rlperf.")), 1
    )
