"""A suite as cases: one for each benchmark and combination of its parameters' values."""

import ast
import dataclasses
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rlperf.model.direction import higher_is_better
from rlperf.model.suite_files import SuiteFiles, without_comments
from rlperf.scripts.script import PEAK_MEMORY, PRINTED, RUNNING_TIME, START_UP, Quantity, Script

_SCRIPT_TIMEOUT = 300
_OPERATIONS = {  # by the class that `init` writes
    "Step": "step",
    "Reset": "reset",
    "Init": "init",
    "ColdStart": "cold start",
    "Render": "render",
    "Vector": "vector step",
    "AsyncVector": "async vector step",
}


def case_name(benchmark: str, params: tuple[str, ...]) -> str:
    """As asv's -b sees it."""
    return f"{benchmark}({', '.join(params)})" if params else benchmark


def has_given_up(value: float, limit: float | None, higher_is_better: bool) -> bool:
    return limit is not None and (value <= limit if higher_is_better else value >= limit)


@dataclass(frozen=True)
class Case:
    benchmark: str
    params: tuple[str, ...]  # the repr of each value; a position would shift when the list changes
    version: str
    definition: tuple[str, ...]  # two copies of a case do the same work if this is equal
    files: SuiteFiles = field(compare=False)  # the copy of the suite in which it was found
    unit: str
    higher_is_better: bool
    timed: bool  # its value follows the machine's speed; any other is stored as it is measured
    takes_turns: bool  # any other case gives one value in each process
    shares_process: bool  # it cleans up after itself, so other cases may run in the same process
    timeout: float | None
    cache_key: str | None = None  # of its `setup_cache`
    cache_timeout: float | None = None
    quantity: Quantity | None = None  # what it reads from a script's runs, if it is a script's
    threshold: str | None = field(default=None, compare=False)  # as the benchmark declares it
    gives_up_at: float | None = None  # the value of a run that never reaches its goal
    env: str = field(default="", compare=False)  # what its file measures, if `init` wrote that
    attributes: Mapping[str, Any] = field(default_factory=dict, compare=False)  # as from asv's -a

    def with_attributes(self, attributes: Mapping[str, Any]) -> "Case":
        return dataclasses.replace(self, attributes=attributes)

    @property
    def operation(self) -> str | None:
        """What it measures, if it is a case of an env that `init` could have written."""
        return _OPERATIONS.get(self.benchmark.split(".")[-2]) if self.env else None

    @property
    def title(self) -> str:
        """Its name for people, such as "CartPole-v1 step"."""
        values = [value.strip("'") for value in self.params]
        return (
            case_name(f"{self.env} {self.operation}{' ' * bool(values)}", (*values,))
            if self.operation
            else self.name
        )

    @property
    def is_env_step(self) -> bool:
        return self.operation == "step"

    @property
    def name(self) -> str:
        return case_name(self.benchmark, self.params)

    @property
    def key(self) -> tuple[str, str, tuple[str, ...]]:
        """By which a result file holds it."""
        return self.benchmark, self.version, self.params

    @property
    def is_in_suite(self) -> bool:
        """Any other is that of a script which the command line names."""
        return bool(self.definition)

    @property
    def may_have_output(self) -> bool:
        """Any other case gives only its measurement, or must not be called before it is timed."""
        return self.takes_turns

    @property
    def is_printed(self) -> bool:
        return bool(self.quantity and self.quantity.kind == PRINTED)

    @property
    def declares_version(self) -> bool:
        return not _is_source_hash(self.version)

    def has_given_up(self, value: float) -> bool:
        return has_given_up(value, self.gives_up_at, self.higher_is_better)

    def is_in(self, module: str) -> bool:
        """A benchmark's name starts with that of its module, less the suite's own package."""
        inner = module.partition(".")[2]
        return not inner or self.benchmark.startswith(f"{inner}.")


def _is_source_hash(version: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{64}", version))


def _definition(benchmark: Mapping[str, Any]) -> tuple[str, ...]:
    work = (
        without_comments(benchmark["code"]) if _is_source_hash(benchmark["version"]) else benchmark["version"]
    )
    # asv numbers the values whose reprs look alike, and the numbers hold only within one list of values.
    numbered = [value for values in benchmark["params"] for value in values if re.search(r" \(\d+\)$", value)]
    return work, str(benchmark["unit"]), *numbered


def source_of(benchmark: Mapping[str, Any]) -> str:
    return f"{benchmark.get('code')}\n{benchmark.get('pretty_source')}"


def declared_threshold(benchmark: Mapping[str, Any]) -> str | None:
    """If the benchmark reads its `threshold`, that means something else."""
    is_read = re.search(r"\.threshold\b(?!\s*=[^=])", source_of(benchmark))
    return None if is_read or benchmark.get("threshold") is None else str(benchmark["threshold"]).strip()


def declared_limit(benchmark: Mapping[str, Any]) -> float | None:
    limit = benchmark.get("gives_up_at")
    return limit if isinstance(limit, int | float) else None


def script_case(name: str, quantity: Quantity, higher_is_better: bool = False) -> Case:
    """One that no suite holds."""
    return Case(
        name,
        params=(),
        version="",
        definition=(),
        files=SuiteFiles(Path()),
        unit=quantity.unit,
        higher_is_better=higher_is_better,
        timed=quantity.kind != PEAK_MEMORY,
        takes_turns=False,
        shares_process=False,
        timeout=_SCRIPT_TIMEOUT,
        quantity=quantity,
    )


def script_cases(script: Script, higher: Sequence[str], lower: Sequence[str]) -> list[Case]:
    """Those of a script that the command line names."""
    kinds = RUNNING_TIME, START_UP, PEAK_MEMORY
    return [script_case(f"{script.name}: {kind}", Quantity(script, kind)) for kind in kinds] + [
        script_case(f"{script.name}: printed {name}", Quantity(script, PRINTED, name), name in higher)
        for name in dict.fromkeys([*higher, *lower])
    ]


def _script_cases(benchmark: Mapping[str, Any], files: SuiteFiles) -> Iterator[Case]:
    declared = benchmark["rlperf_script"]
    command, data, writable = (tuple(declared.get(key, ())) for key in ("command", "data", "writable"))
    script = Script(command, data=data, writable=writable)
    for params in itertools.product(*benchmark["params"]):
        name = ast.literal_eval(params[0]) if declared["kind"] == PRINTED else ""
        case = script_case(benchmark["name"], Quantity(script, declared["kind"], name))
        yield dataclasses.replace(
            case,
            params=params,
            version=benchmark["version"],
            definition=_definition(benchmark),
            files=files,
            higher_is_better=higher_is_better(benchmark),
            timeout=benchmark.get("timeout") or case.timeout,
            threshold=declared_threshold(benchmark),
            gives_up_at=declared_limit(benchmark),
            env=benchmark.get("rlperf_env", ""),
        )


def cases_of(benchmark: Mapping[str, Any], files: SuiteFiles) -> Iterator[Case]:
    """In asv's order, from a benchmark as benchmarks.json describes it."""
    if "rlperf_script" in benchmark:
        yield from _script_cases(benchmark, files)
        return
    is_ours = "work_unit" in benchmark and benchmark["type"] == "time"
    timed, definition = is_ours or "sample_time" in benchmark, _definition(benchmark)
    is_one_cold_call = [benchmark.get(key) for key in ("number", "repeat", "warmup_time")] == [1, 1, 0]
    for params in itertools.product(*benchmark["params"]):
        yield Case(
            benchmark["name"],
            params,
            benchmark["version"],
            definition,
            files,
            unit=f"seconds/{benchmark['work_unit']}" if is_ours else str(benchmark["unit"]),
            higher_is_better=higher_is_better(benchmark),
            timed=timed,
            takes_turns=timed and not is_one_cold_call,
            shares_process=is_ours and not benchmark.get("own_process"),
            timeout=benchmark.get("timeout"),
            cache_key=benchmark.get("setup_cache_key"),
            cache_timeout=benchmark.get("setup_cache_timeout"),
            env=benchmark.get("rlperf_env", ""),
            threshold=declared_threshold(benchmark),
            gives_up_at=declared_limit(benchmark),
        )
