"""The parent's side of the jobs."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from rlperf._processes import Worker, WorkerError
from rlperf.timing import Measurement


@dataclass(frozen=True)
class Settings:
    kwargs: dict[str, Any]
    duration: float
    seed: int
    timeout: float  # seconds beyond `duration`, after which a job counts as hung
    masks: bool = True
    autoreset: str | None = None
    policy: str | None = None
    device: str | None = None

    @property
    def patience(self) -> float:
        """The most seconds to wait, beyond `duration`, for episodes to end."""
        return min(self.timeout / 3, 600)


class Jobs:
    """Runs one env's jobs in a worker, and in a new one after a failure."""

    def __init__(self, target: str, settings: Settings) -> None:
        self.target, self.settings = target, settings
        self._worker: Worker | None = None

    def use_device(self, device: str | None) -> None:
        """A new worker takes it, since what an env's module made on one device would stay there."""
        if device != self.settings.device:
            self.close()
            self.settings = replace(self.settings, device=device)

    def call(self, job: str, *arguments: Any, extra_seconds: float = 0) -> Any:
        self._worker = self._worker or Worker("rlperf.survey.jobs")
        settings = self.settings
        try:
            limit = settings.timeout + 2 * settings.duration + extra_seconds
            return self._worker.call("run", limit, job, self.target, asdict(settings), *arguments)
        except WorkerError as error:
            # An async worker that dies has left only its last words.
            words = self._worker.last_output() if str(error) == "a worker died" else ""
            self.close()
            raise type(error)(f"{error}; last output: {words}" if words else str(error)) from None

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()


@dataclass(frozen=True)
class Figures:
    unit: str
    seconds: float  # per unit
    rate: float
    interval: tuple[float, float]
    first_call: float | None
    count: int


def figures(m: Measurement) -> Figures:
    return Figures(m.unit, m.seconds, m.rate, m.interval, m.first_call, m.count)
