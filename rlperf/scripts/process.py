"""The parent's end of one run of a script, and two such runs in turns."""

import ast
import contextlib
import math
import os
import random
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from rlperf import _harness
from rlperf._machine import peak_memory
from rlperf._processes import Guard
from rlperf._secrets import masked
from rlperf.scripts import advice, confinement
from rlperf.scripts.sandbox import Sandbox
from rlperf.scripts.script import SEED_VARIABLE, Run, ScriptError, ScriptHung

INSIDE = "worker/script.py"
_MAX_OUTPUT_BYTES = 256 * 2**20
_KEPT_OUTPUT = 4_000_000  # characters at its end
_POLL_SECONDS = 0.1
# Python still exits 0 after either. Other output can land between the lines of a traceback.
_CRASH = re.compile(r"Exception in thread |Process \S+:\n(?s:.{0,10000}?)_bootstrap")

# The thread pools of OpenMP and OpenBLAS spin for a while after their work, unless these tell them not to.
NO_SPINNING = {
    "OMP_WAIT_POLICY": "PASSIVE",
    "GOMP_SPINCOUNT": "0",
    "KMP_BLOCKTIME": "0",
    "OPENBLAS_THREAD_TIMEOUT": "4",
}
WAIT_FOR_SPINNING = {"RLPERF_SIDE_SPINS": "1"}  # after each turn, and off the clock


class ScriptProcess:
    """It starts when it is entered, and leaving it ends the script and all of its children.

    With `in_turns`, it runs only during `take_turn`.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        timeout: float,
        seed: int = 0,
        *,
        in_turns: bool = False,
        watches_children: bool = False,
        sampler: str = "",
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._sandbox, self._timeout, self._sampler = sandbox, timeout, sampler
        self._in_turns = in_turns
        self._seed, self._variables = seed, {**(variables or {}), SEED_VARIABLE: str(seed)}
        self.start_up = self.running = 0.0  # its seconds so far, as it last said
        self.has_ended = False
        self.read: list[str] = []  # the files that it opened, once it has ended
        self.named: list[str] = []  # those, and any that it logged as looked for
        self.watches_children = watches_children  # also those that it never waits for; that costs a little
        self._children: dict[int, float] = {}
        self._peak_of_children = 0
        self._waited = self._next_watch = 0.0

    def __enter__(self) -> "ScriptProcess":
        with contextlib.ExitStack() as stack:
            self._start(stack)
            if self._in_turns:
                self._wait()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _start(self, stack: contextlib.ExitStack) -> None:
        import psutil

        sandbox, place, self._earlier = self._sandbox, self._sandbox.place, set(psutil.pids())
        self.folders = stack.enter_context(sandbox.fresh())
        variables = sandbox.variables(self.folders) | self._variables
        self._files = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=place.temp))).resolve()
        self._log = place.temp / f".{self._files.name}"  # reads in the log's own folder are not listed
        self._log.touch()
        stack.callback(self._log.unlink)
        self._output = stack.enter_context((self._files / "output").open("ab"))
        (self._from_script, their_output), (their_input, self._to_script) = os.pipe(), os.pipe()
        for descriptor in self._from_script, their_input, self._to_script:
            stack.callback(os.close, descriptor)
        pipes = [their_output, their_input] if self._in_turns else []
        variables |= {
            "PYTHONUNBUFFERED": "1",  # so that both of its streams are in order, and a hang loses nothing
            "RLPERF_SIDE_LOG": str(self._log),
            "RLPERF_SIDE_MAIN_HOOK": _harness.file(INSIDE),
            "RLPERF_SIDE_SCRIPT": "\n".join(map(str, [self._files / "report", self._sampler, *pipes])),
        }
        try:
            self._process = confinement.start(
                sandbox.command(self._seed),
                [*self.folders.writable, self._files, self._log],
                sandbox.kept,
                cwd=sandbox.folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[their_output, their_input],
                start_new_session=True,
            )
        finally:
            os.close(their_output)
        stack.callback(self._process.wait)
        self._kill = stack.enter_context(contextlib.ExitStack())
        self._kill.callback(self._kill_detached)
        self._kill.callback(Guard(self._process.pid).kill)

    def _kill_detached(self) -> None:
        """Children that have left its process group still have its variables."""
        import psutil

        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                is_new = process.pid not in self._earlier
                if is_new and process.environ().get("RLPERF_SIDE_LOG") == str(self._log):
                    process.kill()

    def _text(self) -> str:
        return masked((self._files / "output").read_text(encoding="utf-8", errors="replace"))

    def _watch_children(self) -> None:
        """A child's memory counts from its second sighting, since a fresh fork has its parent's."""
        import psutil

        self._next_watch, peaks = time.monotonic() + _POLL_SECONDS / 2, 0
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(self._process.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error, OSError):
                    peaks += peak_memory(child.pid) if child.pid in self._children else 0
                    self._children[child.pid] = sum(child.cpu_times()[:2])
        self._peak_of_children = max(self._peak_of_children, peaks)

    def _wait(self, deadline: float = math.inf) -> None:
        """Until it ends, or its turn does."""
        start, pipes = time.monotonic(), [self._from_script]
        while self._process.poll() is None:
            if time.monotonic() > deadline:
                raise TimeoutError
            if self._waited + time.monotonic() - start > self._timeout:
                raise ScriptHung(f"hung: it had not ended after {self._timeout:g} s", self._text())
            if os.fstat(self._output.fileno()).st_size > _MAX_OUTPUT_BYTES:
                raise ScriptError(f"it printed more than {_MAX_OUTPUT_BYTES >> 20} MiB", self._text()[-9999:])
            if self.watches_children and time.monotonic() > self._next_watch:
                self._watch_children()
            if select.select(pipes, [], [], _POLL_SECONDS / (2 if pipes else 20))[0]:
                if said := os.read(self._from_script, 64):
                    self.start_up, self.running = map(float, said.split())
                    self._waited += time.monotonic() - start
                    return
                pipes = []  # it is ending
        self.has_ended = True
        self._kill.close()

    def take_turn(self, deadline: float = math.inf, core: int = 0) -> None:
        """Raises TimeoutError at the deadline. A script that does not run in turns runs to its end."""
        os.write(self._to_script, bytes([core]))
        self._wait(deadline)

    def _failure(self, cause: str, output: str) -> ScriptError:
        sandbox, writable = self._sandbox, self.folders.writable if confinement.is_on() else None
        found = advice.for_failure(
            output, sandbox.place.checkout, sandbox.folder, self.folders.home, writable
        )
        if not found and (names := sandbox.absent(self.read, self.folders)):
            found = advice.about_absent(names)
        return ScriptError(f"{cause}: {found}" if found else cause, output)

    def result(self) -> Run:
        """Once it has ended."""
        status, output, report = self._process.returncode, self._text(), self._files / "report"
        self.read, self.named = _harness.logged(self._log)
        if status and "EOFError" in output.strip().rpartition("\n")[2] and "input(" in output:
            raise ScriptError("it asked for input, and there is nobody to type it", output)
        if status:
            how = (
                f"was killed ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"
            )
            raise self._failure(f"it {how}", output)
        if crash := _CRASH.search(output):
            raise self._failure("one of its threads or processes crashed", output[: crash.end() + 2000])
        if not report.exists():
            raise ScriptError("it put another program in its own place; name that program's script", output)
        run = Run(**ast.literal_eval(report.read_text()), output=output[-_KEPT_OUTPUT:])
        return run._replace(
            children=max(run.children, sum(self._children.values())),
            peak_memory=run.peak_memory + self._peak_of_children,
            has_children=bool(self._children or run.children),
        )


def take_turns(lengths: Mapping[ScriptProcess, float], deadline: float = math.inf) -> None:
    """`lengths` are the expected running times, in any unit. So neither side runs on alone at the end.

    Start-up is not scaled by them. A side that got more turns in a row would import with warmer caches.
    """
    core = random.randrange(256)  # on which each turn begins
    while left := [process for process in lengths if not process.has_ended]:
        min(left, key=lambda process: process.start_up + process.running / lengths[process]).take_turn(
            deadline, core
        )
