"""Worker processes that cannot outlive their parent.

Run as a script, this is the worker's end. It may then be in an environment without rlperf, or with
another version of it or of Python, so this file imports only the standard library.
"""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_EXIT_SECONDS = 3  # for a worker to run its exit handlers


def _repeat_interrupt(ignored: Any) -> None:
    """Python ignores what a finalizer raises, and imports run many of those."""
    if not isinstance(ignored.exc_value, KeyboardInterrupt):
        return sys.__unraisablehook__(ignored)
    number = getattr(ignored.exc_value, "signal_number", signal.SIGTERM)
    threading.Timer(0.05, os.kill, (os.getpid(), number)).start()  # by then this hook has returned


def interrupt_on_termination() -> None:
    """A cancelled job, or a closed terminal, ends as Ctrl-C does: it keeps its work, and cleans up."""
    sys.unraisablehook = _repeat_interrupt
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)


@contextlib.contextmanager
def unwrapped_interrupts() -> Iterator[None]:
    """An interrupt stays one, even where Python or a library wraps it in an error, as during an import."""
    try:
        yield
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


def start_process(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """A child that can still be waited for after Ctrl-C.

    An interrupt in `poll`, or in `wait` with a timeout, can leave Popen's lock held, and the next `wait`
    would then never return. A thread can take a reentrant lock again.
    """
    process = subprocess.Popen(command, **options)
    vars(process)["_waitpid_lock"] = threading.RLock()
    return process


class Guard:
    """Kills a process group when this process ends, however it ends, or when `kill` is called."""

    def __init__(self, group: int) -> None:
        self._group = group
        # `read` ends when its pipe closes.
        self._shell = start_process(
            ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(group)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS, for a group of zombies
            os.killpg(self._group, signal.SIGKILL)
        self._shell.kill()
        self._shell.communicate()


def _masked(text: str) -> str:
    from rlperf._secrets import masked  # only the parent's end has it

    return masked(text)


class WorkerError(RuntimeError):
    """The call raised, or the worker died."""

    traceback = ""


class WorkerTimeout(WorkerError):
    pass


class Worker:
    """Calls the functions of `module` in a process of its own, with JSON values."""

    def __init__(
        self, module: str, python: str = sys.executable, harness: Path | None = None, **popen_options: Any
    ) -> None:
        """`harness` is the folder that lends rlperf to another Python."""
        program, path = (f"{harness}/rlperf/_processes.py", [str(harness)]) if harness else (__file__, [])
        self._socket, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = start_process(
                [python, program, module, str(theirs.fileno()), *path],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                start_new_session=True,
                **popen_options,
            )
        self.pid = self._process.pid
        self._guard = Guard(self.pid)
        self._is_busy = False

    def call(self, function: str, timeout: float, *arguments: Any) -> Any:
        self.send(function, *arguments)
        return self.receive(timeout)

    def send(self, function: str, *arguments: Any) -> None:
        self._is_busy = True
        with contextlib.suppress(OSError):  # it has died, and `receive` says how
            self._socket.sendall(json.dumps([function, arguments]).encode() + b"\n")

    def receive(self, timeout: float) -> Any:
        deadline, reply = time.monotonic() + timeout, b""
        try:
            while not reply.endswith(b"\n"):
                if select.select([self._socket], [], [], 0.2)[0]:
                    chunk = self._socket.recv(2**16)
                    if not chunk:
                        raise self._death()
                    reply += chunk
                elif self._process.poll() is not None:  # a child of its own may hold the socket open
                    raise self._death()
                elif time.monotonic() > deadline:
                    raise WorkerTimeout(f"hung: no answer in {timeout:g} s")
        except OSError:
            raise self._death() from None
        self._is_busy = False
        result, failure = json.loads(reply)
        if failure:
            error = WorkerError(_masked(failure[0]))
            error.traceback = _masked(failure[1])
            raise error
        return result

    def last_output(self) -> str:
        """The last line that the worker or its children printed."""
        size = os.fstat(self._output.fileno()).st_size
        tail = os.pread(self._output.fileno(), 2**16, max(size - 2**16, 0)).decode(errors="replace")
        return _masked(tail).strip().rpartition("\n")[2][-2000:]

    def _death(self) -> WorkerError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        code = self._process.returncode
        cause = signal.strsignal(-code) if code and code < 0 else f"exit status {code}"
        return WorkerError(f"the process died ({cause}) {self.last_output()}".strip())

    def ask_to_exit(self) -> None:
        """Let it end by itself, so that it frees what it holds. A running call is interrupted."""
        self._socket.close()
        if self._is_busy:
            self._is_busy = False
            self._process.send_signal(signal.SIGINT)

    def close(self) -> None:
        if self._output.closed:
            return
        try:
            self.ask_to_exit()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
        finally:
            self._guard.kill()
            self._process.wait()
            self._output.close()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _serve(module_name: str, descriptor: int) -> None:
    os.set_inheritable(descriptor, False)
    module = importlib.import_module(module_name)
    channel = socket.socket(fileno=descriptor)
    for line in channel.makefile("rb"):
        function, arguments = json.loads(line)
        try:
            reply = json.dumps([getattr(module, function)(*arguments), None])
        except (Exception, SystemExit) as error:
            plain = getattr(error, "explains_itself", False)
            text = str(error) if plain else "".join(traceback.format_exception_only(type(error), error))
            reply = json.dumps([None, [text.strip(), traceback.format_exc()]])
        channel.sendall(reply.encode() + b"\n")


if __name__ == "__main__":
    # This file's folder must not make rlperf's own modules importable by their bare names.
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(os.path.realpath(__file__))]
    sys.path += sys.argv[3:]
    _serve(sys.argv[1], int(sys.argv[2]))
