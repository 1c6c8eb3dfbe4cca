"""Why a commit gave no side, or a case no measurement."""

from rlperf._processes import WorkerError, WorkerTimeout


class BuildFailed(ValueError):
    pass


class BenchmarkError(Exception):
    """One side could not run a case."""

    traceback = ""

    def __init__(self, side: object, message: str) -> None:
        super().__init__(message)
        self.side = side  # the `Side` that it happened on


class BenchmarkSkipped(BenchmarkError):
    pass


class BenchmarkHung(BenchmarkError):
    pass


class BenchmarkFailed(BenchmarkError):
    """It raised, or its process died."""


class NotIsolated(BenchmarkError):
    """The side used project files that are not its commit's, so its measurement says nothing of that."""


class Unsupported(BenchmarkError):
    """rlperf's own timers do not work with the side's packages, so the benchmark is not to blame."""


class AllSkipped(BenchmarkSkipped):
    def __init__(self, reasons: dict[object, BenchmarkSkipped]) -> None:
        """`reasons` is by side."""
        first = next(iter(reasons.values()))
        super().__init__(first.side, str(first))
        self.reasons = reasons


class Unpairable(Exception):
    """Both sides run the case, but not side by side."""


def from_worker(side: object, error: WorkerError) -> BenchmarkError:
    kind = BenchmarkHung if isinstance(error, WorkerTimeout) else BenchmarkFailed
    found = kind(side, str(error))
    found.traceback = error.traceback
    return found
