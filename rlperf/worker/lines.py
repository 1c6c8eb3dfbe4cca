"""Noticing which changed statements run. It is switched off before anything is timed."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from typing import Any

_HARNESS = os.path.dirname(os.path.dirname(__file__)) + os.sep  # it may be a copy of a changed file


class Watch:
    def __init__(self, files: list[Any]) -> None:
        """Each has its name, its digest and its statements, as a `ChangedFile`."""
        self._files, self.reached = files, dict[str, list[int]]()
        self.left = sum(len(statements) for *_, statements in files)
        self._file_at = functools.cache(self._find)
        self._codes: list[Any] = []  # so that no other gets the id of one
        tracers: dict[int, Any] = {}

        def on_call(frame: Any, _event: str, _argument: Any) -> Any:
            try:  # every call of every function comes here
                return tracers[id(frame.f_code)]
            except KeyError:
                return tracers.setdefault(id(frame.f_code), self._tracer(frame.f_code))

        self._on_call = on_call
        if self.left:
            sys.settrace(on_call)

    def _find(self, path: str) -> tuple[list[int], list[Any]] | None:
        """If a changed file is at that path: its statements that have run, and all of them."""
        for name, digest, statements in self._files:
            if os.path.basename(name) == os.path.basename(path) and not path.startswith(_HARNESS):
                with open(path if os.path.isfile(path) else os.devnull, "rb") as file:
                    if hashlib.sha1(file.read()).hexdigest() == digest:
                        return self.reached.setdefault(name, []), statements
        return None

    def _tracer(self, code: Any) -> Any:
        """None for code that has no changed statement."""
        self._codes.append(code)
        reached, statements = self._file_at(code.co_filename) or ([], [])
        own = {line for *_, line in code.co_lines()} if statements else ()
        firsts = {line: first for first, last in statements for line in range(first, last + 1) if line in own}

        def on_line(frame: Any, event: str, _argument: Any) -> Any:
            if event == "line" and (first := firsts.get(frame.f_lineno)) and first not in reached:
                reached.append(first)
                self.left -= 1
            return on_line

        return on_line if firsts else None

    def stop(self) -> dict[str, list[int]]:
        if sys.gettrace() is self._on_call:
            sys.settrace(None)
        return self.reached
