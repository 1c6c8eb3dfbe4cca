"""The one result type."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

from .._files import PathLike, document_text, read_document, write_atomically
from .._text import rate_text, seconds_text
from . import statistics

_VERSION = 1


@dataclass(frozen=True, repr=False)
class Measurement:
    """Raw samples of one workload, and what follows from them."""

    unit: str
    samples: tuple[float, ...]  # seconds per unit in each batch
    counts: tuple[int, ...]  # units in each batch
    first_call: float  # seconds; in no sample
    episodes: int = 0  # that ended during the samples
    reset_share: float | None = None  # of the time; None where resets are hidden or absent
    context: dict[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if len(self.samples) < 2 or len(self.samples) != len(self.counts):
            raise ValueError("a measurement needs two or more samples, and a count for each")
        times = (*self.samples, self.first_call, self.reset_share or 0)
        if not all(math.isfinite(t) and t >= 0 for t in times) or min(self.counts) < 1:
            raise ValueError("times must be finite and not negative, and counts positive")

    @property
    def count(self) -> int:
        """Units timed in all."""
        return sum(self.counts)

    @property
    def seconds(self) -> float:
        """All the time over all the units. A median would lose rare, slow events such as resets."""
        return statistics.weighted_mean(self.samples, self.counts)

    @property
    def rate(self) -> float:
        """Units per second."""
        return 1 / self.seconds if self.seconds else math.inf

    @property
    def interval(self) -> tuple[float, float]:
        """95% interval of `seconds`, for this process and these moments."""
        blocks = statistics.block_means(self.samples, self.counts)
        margin = statistics.t_quantile(len(blocks) - 1) * statistics.relative_error(blocks)
        return statistics.around(self.seconds, margin)

    def __repr__(self) -> str:
        low, high = map(seconds_text, self.interval)
        parts = [
            f"{seconds_text(self.seconds)}/{self.unit} (95%: {low} to {high})",
            rate_text(self.rate, self.unit),
            f"first call {seconds_text(self.first_call)}",
        ]
        if self.reset_share is not None:
            parts.append(
                f"resets {self.reset_share:.1%} of the time" if self.episodes else "no episode ended"
            )
        return ", ".join(parts + ["with MLX on the GPU"] * (self.context.get("device") == "gpu"))

    def save(self, path: PathLike) -> None:
        """Write versioned JSON, atomically."""
        write_atomically(path, document_text("measurement", _VERSION, dataclasses.asdict(self)) + "\n")

    @classmethod
    def load(cls, path: PathLike) -> "Measurement":
        document = read_document(path, "measurement", _VERSION)
        try:
            return from_fields(document)
        except KeyError as error:
            raise ValueError(f"{path}: damaged measurement: {error} is missing") from None
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"{path}: damaged measurement: {error}") from None


def from_fields(fields: dict[str, Any]) -> Measurement:
    """The inverse of `dataclasses.asdict`, after a trip through JSON."""
    values = {entry.name: fields[entry.name] for entry in dataclasses.fields(Measurement)}
    values.update(samples=tuple(values["samples"]), counts=tuple(values["counts"]))
    values.update(context=dict(values["context"]))
    return Measurement(**values)
