"""Handing records to sinks, none of which may stop the training."""

import contextlib
import pickle
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from rlperf._text import error_text

Record = dict[str, Any]
Sink = Callable[[Record], Any]


def _warn(message: str) -> None:
    with contextlib.suppress(RuntimeWarning):  # which `-W error` would raise
        warnings.warn(message, RuntimeWarning, stacklevel=4)


class Outlets:
    def __init__(self, sinks: Iterable[Sink] | Sink | None) -> None:
        self.sinks = [sinks] if callable(sinks) else list(sinks or ())
        for sink in self.sinks:
            if not callable(sink) or isinstance(sink, type):
                raise TypeError(
                    f"a sink is a function of one record, or an object such as ConsoleSink(); got {sink!r}"
                )
        self._reported: set[int] = set()

    def send(self, record: Record) -> None:
        for index, sink in enumerate(self.sinks):
            try:
                sink({**record, "metrics": record["metrics"].copy()})
            except Exception as error:
                self._report(index, error)

    def close(self) -> None:
        for index, sink in enumerate(self.sinks):
            try:
                getattr(sink, "close", lambda: None)()
            except Exception as error:
                self._report(index, error)

    def _report(self, index: int, error: Exception) -> None:
        if index not in self._reported:
            self._reported.add(index)
            _warn(f"the sink {self.sinks[index]!r} failed ({error_text(error)}); it still gets later records")

    def __deepcopy__(self, memo: Any) -> "Outlets":
        return Outlets(self.sinks)

    def __reduce__(self) -> Any:
        kept = []
        for sink in self.sinks:
            try:
                pickle.dumps(sink)
                kept.append(sink)
            except Exception:
                _warn(f"the sink {sink!r} cannot be pickled, so the copy goes without it")
        return Outlets, (kept,)
