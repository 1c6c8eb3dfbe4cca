"""One env of a comparison: how it is named, and what its process says of it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class EnvArgument(NamedTuple):
    label: str  # as it was typed
    text: str
    kwargs: Mapping[str, Any]
    folder: str
    masks: bool = True
    autoreset: str | None = None
    device: str | None = None  # MLX's
    policy: str | None = None  # that acts while it is timed
    seed: int = 0


class Facts(NamedTuple):
    cold_start: float  # the seconds that a new process took to import it, make it and take its first steps
    form: str  # "single", "copies" or "vector"
    sub_envs: int
    spaces: Mapping[str, Sequence[Any]]  # of one sub-env, as far as that is known; each with its text last
    time_limit: int | None
    has_masks: bool
    draws_in_step: bool  # random numbers, as far as that can be seen
    obstacle: str | None  # why its distributions cannot be compared
