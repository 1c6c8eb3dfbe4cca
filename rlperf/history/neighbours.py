"""A case's results at the nearest measured commits: to copy if it is unaffected, or to compare with."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rlperf.history import results
from rlperf.history.records import Measured, Paired, is_measured
from rlperf.history.results import ResultFile
from rlperf.history.tracks import PAIRED_MARGIN, UNPAIRED_MARGIN
from rlperf.model.cases import Case
from rlperf.model.inputs import Inputs

_MOST_FILES = 12  # in each direction; runs of a part of the suite may lie between


class Neighbour(NamedTuple):
    file: ResultFile
    result: Measured

    @property
    def inputs(self) -> Inputs | None:
        return self.file.inputs.get(self.result.inputs)

    def copy(self) -> Measured:
        """It keeps the time and the build of the measurement. The level is left with that, to count once."""
        origin = self.result.copied_from or self.file.header.commit_hash
        copy = self.result._replace(copied_from=origin)
        return copy._replace(alone=None, alone_error=None) if isinstance(copy, Paired) else copy


class Neighbours:
    def __init__(self, machine_dir: Path, lineage: str, lines: Iterable[Sequence[str]]) -> None:
        """Each of `lines` has commits, the nearest first."""
        stored = defaultdict(list)
        for path in results.machine_paths(machine_dir):
            stored[path.name[:8]].append(path)

        def files(line: Sequence[str]) -> Iterator[ResultFile]:
            found = results.readable(path for commit in line for path in stored.get(commit[:8], ()))
            return (file for file in found if file.lineage == lineage)

        self._lines = [list(itertools.islice(files(line), _MOST_FILES)) for line in lines]

    def of(self, case: Case) -> list[Neighbour]:
        """From each line, the first with a value."""
        found = (
            (Neighbour(file, one) for file in files if is_measured(one := file.result(*case.key)))
            for files in self._lines
        )
        return [first for line in found for first in itertools.islice(line, 1)]


def has_moved(old: Measured, new: Measured, threshold: float | None) -> bool:
    """Whether `new` may come to be listed as a change."""
    if getattr(old, "series", None) != getattr(new, "series", None):
        return False
    margin = 1 + threshold if threshold else PAIRED_MARGIN if isinstance(new, Paired) else UNPAIRED_MARGIN
    if min(old.value, new.value) <= 0:
        return abs(new.value - old.value) > math.log(margin) * abs(old.value)
    low, high = new.statistics.ci_99_a or new.value, new.statistics.ci_99_b or new.value
    return abs(math.log(new.value / old.value)) > math.log(margin) and not low <= old.value <= high
