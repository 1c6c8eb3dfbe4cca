"""How precise a point of the history is to be, and how long its case may be measured for that."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rlperf import _quantities
from rlperf.history.records import Paired, Result
from rlperf.stats.stopping import MAX_PAIRS, Precision, width

# Widths are half of the interval, as a log ratio.
PRECISION = 0.035
USABLE = 0.10  # unless a precision is set, a wider point is named
_SECONDS = 30
_PARSERS = {"precision": _quantities.share, "budget": _quantities.seconds}


class Settings(NamedTuple):
    """None where the project has set nothing."""

    precision: float | None = None
    budget: float | None = None  # seconds of measuring, for one case

    @classmethod
    def of_run(cls) -> "Settings":
        found = {}
        for name, parse in _PARSERS.items():
            if text := os.environ.get(variable := f"RLPERF_{name.upper()}", "").strip():
                try:
                    found[name] = parse(text)
                except ValueError as error:
                    raise ValueError(f"{variable}: {error}") from None
        return cls(**found)

    def with_attributes(self, benchmark: Mapping[str, Any], warn: Callable[[str], object]) -> "Settings":
        """A benchmark may use these names for something else, so a value that makes no sense is no error."""
        found = self._asdict()
        for name in _PARSERS.keys() & benchmark.keys():
            try:
                found[name] = _PARSERS[name](str(benchmark[name]).strip())
            except ValueError as error:
                warn(f"The {name} of {benchmark['name']} is not used: {error}.")
        return Settings(**found)

    @property
    def usable(self) -> float:
        return self.precision or USABLE

    @property
    def rule(self) -> Precision:
        aim = self.precision or PRECISION
        return Precision(aim, aim if self.budget else self.usable, self.budget or _SECONDS)

    def complaint(self, result: Result | None, benchmark: Mapping[str, Any]) -> str | None:
        """What is to be said of a point that is too wide to use. The budget that it had is not stored."""
        if not isinstance(result, Paired):
            return None
        if (half := width(result.ratio_low, result.ratio_high)) <= self.usable:
            return None
        size = f"±{half:.1%}" if half < math.log(2) else f"a factor of {math.exp(half):.3g} either way"
        if (result.pairs or 0) >= MAX_PAIRS:
            return f"{size} after {result.pairs} pairs; `asv run --append-samples` adds more"
        if "budget" in benchmark:
            return f"{size}; raise its `budget`"
        return f"{size}; raise RLPERF_BUDGET, whose default is {_SECONDS} s"
