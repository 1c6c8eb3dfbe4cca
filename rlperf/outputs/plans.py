"""How far the recording of an env's output goes."""

from typing import NamedTuple

_SECONDS_IN_ALL, _LEAST_SECONDS, _MOST_SECONDS = 2, 0.02, 0.15


class Plan(NamedTuple):
    seconds: float  # after which it ends at its next checkpoint, once an episode is over
    least_rows: int = 0
    path: str | None = None  # for the values themselves, and not only their checksums
    most_seconds: float = 5  # after which not even the first episode is played to its end

    @classmethod
    def among(cls, cases: int) -> "Plan":
        """For a recording that adds little to a run of so many cases."""
        return cls(min(max(_SECONDS_IN_ALL / max(cases, 1), _LEAST_SECONDS), _MOST_SECONDS))
