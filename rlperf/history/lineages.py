"""Which environment follows which.

A lineage is a chain of environments that replace one another as pins are raised, and so share one history.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlperf._blas import VARIABLE
from rlperf.history.results import Header


@dataclass(eq=False)
class Environment:
    name: str
    settings: dict[str, Any]  # the Python version, the pins and the variables
    lineage: str | None = None  # None in a config, and in the files of the first release
    positions: set[int] = field(default_factory=set)  # of the commits that it measured, on their branch
    times: list[int] = field(default_factory=list)  # at which it did

    @classmethod
    def of(cls, header: Header, lineage: str | None) -> "Environment":
        return cls(
            header.env_name, {"python": header.python, **header.requirements, **header.env_vars}, lineage
        )

    def may_follow(self, other: "Environment") -> bool:
        """A different BLAS is another history, and so is a Python that asv did not install."""
        is_existing = any(one.name.startswith("existing") for one in (self, other))
        return (
            self.name == other.name
            if is_existing
            else self.settings.get(VARIABLE) == other.settings.get(VARIABLE)
        )

    def likeness(self, other: "Environment") -> tuple[bool, int, int]:
        """On a tie, the one that was used last counts as more alike."""
        equal = sum(other.settings.get(key) == value for key, value in self.settings.items())
        return self.name == other.name, equal, max(other.times, default=0)


def assign(
    environments: Sequence[Environment], side_by_side: Callable[[Environment, Environment], bool]
) -> None:
    """Give a lineage to each environment that has none. They come in the order in which they were first used.

    It takes that of the most similar environment, unless a member of that lineage runs side by side with it.
    """
    while pending := [one for one in environments if not one.lineage]:
        group = [one for one in pending if one is pending[0] or side_by_side(pending[0], one)]
        known = [one for one in environments if one.lineage]
        options = [
            (new, old)
            for new, old in itertools.product(group, known)
            if new.may_follow(old)
            and not any(side_by_side(new, one) for one in known if one.lineage == old.lineage)
        ]
        if options:
            new, old = max(options, key=lambda option: option[0].likeness(option[1]))
            new.lineage = old.lineage
            continue
        for new in group:
            # It is made from the name, so that two clones agree on it.
            new.lineage = hashlib.sha1(new.name.encode()).hexdigest()[:8]
            while any(one.lineage == new.lineage for one in environments if one is not new):
                new.lineage = hashlib.sha1(new.lineage.encode()).hexdigest()[:8]


def _measured_side_by_side(a: Environment, b: Environment) -> bool:
    earlier, later = sorted((a, b), key=lambda one: (min(one.positions), min(one.times)))
    shared = earlier.positions & later.positions
    if not shared or max(later.positions) <= max(earlier.positions):
        return bool(shared)
    # After a pin is raised, earlier commits are often measured again with it.
    return len(shared) > 1 and min(later.times) <= max(earlier.times)


def of_stored(runs: Iterable[tuple[Header, str | None, int]], positions: Mapping[str, int]) -> dict[str, str]:
    """Each environment's lineage, by name, from the header, lineage and start of one machine's files."""
    found: dict[str, Environment] = {}
    for header, lineage, started in runs:
        environment = found.setdefault(header.env_name, Environment.of(header, lineage))
        environment.lineage = lineage or environment.lineage
        environment.positions.add(positions[header.commit_hash])
        environment.times.append(started)
    assign(
        sorted(found.values(), key=lambda one: (min(one.positions), min(one.times))), _measured_side_by_side
    )
    return {name: str(environment.lineage) for name, environment in found.items()}
