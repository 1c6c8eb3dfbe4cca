"""Starting a side's worker process, and calling it."""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from packaging.version import Version

from rlperf import _harness, _reads
from rlperf._processes import Worker, WorkerError
from rlperf._secrets import masked
from rlperf.model import errors
from rlperf.model.sides import Location, Side
from rlperf.scripts.script import SEED_VARIABLE

# As NumPy loads, OpenBLAS's threads spin for 0.1 s, which slows both starts. This makes it 2**23 cycles.
_BRIEF_SPINNING = {"OPENBLAS_THREAD_TIMEOUT": "23"}
_LOWEST_GYMNASIUM = "1.1"
# A traceback that ends in rlperf's own code, or in Gymnasium's.
_TIMERS = re.compile(r'File "[^"]*/rlperf/[^"]*"(?:(?!File ").|File "[^"]*/gymnasium/)*\Z', re.DOTALL)


def check_isolation(side: Side, paths: Iterable[str]) -> None:
    """`paths` are the files that one of its processes has read."""
    harness = f"{_harness.folder()}{os.sep}"
    read = {_reads.source_of(path) for path in paths if not path.startswith(harness)}
    if cause := side.find_foreign(sorted(read)):
        raise errors.NotIsolated(side, f"{side.label} {cause}")


class SideProcess(Worker):
    """A worker in a side's environment, with one copy of the suite. Its failures are BenchmarkErrors."""

    def __init__(
        self, side: Side, location: Location, *, is_lean: bool = True, is_watched: bool = False
    ) -> None:
        """A lean one leaves out what asv's runner loads for benchmarks of memory."""
        self.side, self._suite = side, location.folder
        descriptor, self._log = tempfile.mkstemp(dir=side.temp, prefix=".")
        os.close(descriptor)
        variables = {
            "TMPDIR": str(side.temp),
            SEED_VARIABLE: "0",  # until a case is opened
            "RLPERF_SIDE_LOG": self._log,  # worker/startup.py lists there what it and its children read
            "RLPERF_SIDE_SUITE": json.dumps([str(location.folder), location.aliases, is_lean]),
        }
        options = {
            "env": _BRIEF_SPINNING | location.variables | variables | _harness.watching(is_watched),
            "cwd": tempfile.mkdtemp(dir=side.temp),
        }
        super().__init__(
            f"{_harness.PACKAGE}.worker.functions", side.python, harness=_harness.folder(), **options
        )

    def __enter__(self) -> "SideProcess":
        return self

    def receive(self, timeout: float) -> Any:
        try:
            reply = super().receive(timeout)
        except WorkerError as error:
            raise self._unsupported(error) or errors.from_worker(self.side, self._located(error)) from None
        if isinstance(reply, dict) and "skipped" in reply:
            raise errors.BenchmarkSkipped(self.side, masked(reply["skipped"]))
        return reply

    def _located(self, error: WorkerError) -> WorkerError:
        """With the last line of the project's own code in its traceback, named as in the working tree."""
        top = f"{self.side.place.checkout}/" if self.side.place else os.devnull
        lines = re.findall(rf'File "{re.escape(top)}([^"]+)", line (\d+)', error.traceback)
        if own := [(name, line) for name, line in lines if not Path(top, name).is_relative_to(self._suite)]:
            cause = (
                str(error).rpartition("\n")[2] if str(error).startswith("File ") else error
            )  # a SyntaxError
            error.args = (f"{cause} (at {':'.join(own[-1])})",)
        return error

    def _unsupported(self, error: WorkerError) -> errors.Unsupported | None:
        found = self.side.packages.get("gymnasium")
        if not found or Version(found) >= Version(_LOWEST_GYMNASIUM) or not _TIMERS.search(error.traceback):
            return None
        return errors.Unsupported(
            self.side,
            f"{self.side.label} has Gymnasium {found}, and rlperf's env timers need {_LOWEST_GYMNASIUM} or "
            f"newer ({error}); a script can be measured with any version",
        )

    @contextlib.contextmanager
    def reading_anywhere(self) -> Iterator[None]:
        """For what is the user's own and no commit's, such as a policy and its weights."""
        size = os.path.getsize(self._log)
        yield
        os.truncate(self._log, size)

    def named(self) -> list[str]:
        """The paths that it has read; and, if it is watched, those that it has looked for."""
        return _harness.logged(self._log).named

    def check_isolation(self) -> None:
        check_isolation(self.side, _harness.logged(self._log).read)
