"""Base classes for what runs in a process of its own: an unedited script, and an env's cold start.

They only describe the work. rlperf's plugin runs it, from the checkout of the commit that is being measured.
"""

from typing import Any, ClassVar

from rlperf.scripts.script import PEAK_MEMORY, PRINTED, RUNNING_TIME, START_UP, TOTAL_TIME, Script
from rlperf.tracking.benchmark import check_version


def _declare(cls: Any, name: str, command: list[str], kind: str, **attributes: Any) -> None:
    def method(*_: Any) -> None:
        raise RuntimeError(
            'only rlperf\'s plugin can measure this; list ".rlperf.tracking.plugin" in the config'
        )

    check_version(cls)
    # asv reads these from the function, and copies them to benchmarks.json.
    method.__name__ = name
    described = {"command": command, "kind": kind} | {key: _strings(cls, key) for key in ("data", "writable")}
    vars(method).update(
        attributes, version=cls.version, pretty_source=" ".join(command), rlperf_script=described
    )
    setattr(cls, name, method)


def _strings(cls: type, name: str) -> list[str]:
    found = getattr(cls, name, [])
    if not isinstance(found, list | tuple) or not all(isinstance(item, str) for item in found):
        raise TypeError(f"{cls.__name__}.{name} must be a list of strings")
    return list(found)


class ScriptBenchmark:
    """A script's running time, start-up and peak memory, and the numbers that it prints."""

    version: ClassVar[str]  # raise it when the work changes; that starts a new history
    command: ClassVar[list[str]]  # Python's arguments, as typed at the top of the repository
    higher: ClassVar[list[str]] = []  # names of printed numbers, of which more is better
    lower: ClassVar[list[str]] = []
    data: ClassVar[list[str]] = []  # large ignored files, from the top of the repository; or "~/" and a name
    writable: ClassVar[list[str]] = []  # fixed places whose files the script may change
    timeout = 300

    def __init_subclass__(cls) -> None:
        if not (command := _strings(cls, "command")):
            return
        name = Script(tuple(command)).name
        timed = {"unit": "seconds", "type": "time"}
        summary = f"One run of {name}, without its imports."
        _declare(
            cls, "track_time", command, RUNNING_TIME, **timed, work_unit="run", summary=summary, headline={}
        )
        _declare(
            cls,
            "track_start_up",
            command,
            START_UP,
            **timed,
            work_unit="start",
            summary=f"The imports of {name}.",
        )
        summary = f"The peak memory of {name}."
        _declare(cls, "track_peak_memory", command, PEAK_MEMORY, unit="bytes", type="memory", summary=summary)
        for direction in "higher", "lower":
            if names := _strings(cls, direction):
                grid = {
                    "params": [names],
                    "param_names": ["number"],
                    "higher_is_better": direction == "higher",
                }
                summary = f"What {name} prints."
                _declare(
                    cls,
                    f"track_{direction}",
                    command,
                    PRINTED,
                    **grid,
                    unit="as printed",
                    summary=summary,
                    headline={},
                )


class ColdStartBenchmark:
    """A new process that imports an env, makes it, and takes its first reset and steps."""

    version: ClassVar[str]
    env: ClassVar[str]  # named as for `rlperf env`
    kwargs: ClassVar[dict[str, Any]] = {}
    timeout = 300

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "env"):
            command = ["-m", "rlperf.timing.cold_start", cls.env, repr(cls.kwargs)]
            summary = (cls.__doc__ or "").strip().split("\n")[0]
            _declare(
                cls,
                "track_time",
                command,
                TOTAL_TIME,
                unit="seconds",
                type="time",
                work_unit="start",
                summary=summary,
            )
