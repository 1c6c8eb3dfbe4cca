"""The benchmarks of an env, as `init` writes them and as `--env` runs them."""

import ast
import contextlib
import itertools
import json
import re
from collections.abc import Callable, Container, Sequence
from functools import partial
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from rlperf._git import listed
from rlperf._processes import WorkerError
from rlperf.measuring.launcher import SideProcess
from rlperf.measuring.suites import DISCOVERY_SECONDS
from rlperf.model.errors import BenchmarkError
from rlperf.model.sides import Side
from rlperf.model.suite_files import SuiteFiles

FIRST_FILE = "rlperf_env.py"
FOR_TIMERS = ("gymnasium", "numpy")  # of rlperf's dependencies, the env timers need only these


class Env(NamedTuple):
    spellings: Sequence[str]  # the ways to name it, which are tried in turn
    kwargs: dict[str, Any]
    counts: Sequence[int] = ()  # for its vector step, in place of the usual ones

    @classmethod
    def named(cls, root: Path, text: str, kwargs: dict[str, Any]) -> "Env":
        """Its paths are made relative to `root`. A bare id is also tried in each file that registers it."""
        text = text.strip()
        source, colon, name = (text, "", "") if text.endswith(".py") else text.rpartition(":")
        if source.endswith(".py"):
            path = Path(source).expanduser().resolve()
            if not path.is_relative_to(root):
                raise ValueError(f"{source} is outside this repository, so its commits do not hold it")
            if not path.is_file():
                raise ValueError(f"there is no file {source}")
            return cls([path.relative_to(root).as_posix() + colon + name], kwargs)
        if source:
            return cls([text], kwargs)
        files = listed(root, "ls-files", "--cached", "--others", "--exclude-standard", "*.py")
        naming = [f for f in files if (root / f).is_file() and _registers((root / f).read_bytes(), name)]
        naming.sort(key=lambda file: (not file.endswith("__init__.py"), len(file)))
        return cls([text, *(f"{file}:{name}" for file in naming[:3])], kwargs)

    def described(self, describe: Callable[[str], dict[str, Any]], where: str) -> tuple[str, dict[str, Any]]:
        """The first spelling that runs, and what `describe` says of it."""
        for spelling in self.spellings:
            try:
                return spelling, describe(spelling)
            except (BenchmarkError, WorkerError) as error:
                failure = error
        raise ValueError(f"{self.spellings[0]} does not run {where}: {failure}")


def _registers(code: bytes, env_id: str) -> bool:
    return b"register(" in code and env_id.rpartition("/")[2].encode() in code


def file_name(title: str, taken: Container[str]) -> str:
    stem = "_".join(re.findall(r"[a-z0-9]+", title.replace(".py", "").lower())[-4:]) or "other"
    names = (f"rlperf_{stem}{f'_{n}' if n > 1 else ''}.py" for n in itertools.count(1))
    return next(name for name in names if name not in taken)


def _template(name: str, **values: str) -> str:
    text = (resources.files(__package__) / "templates" / f"{name}.py.txt").read_text(encoding="utf-8")
    return Template(text).substitute(values)


def _literal(value: Any) -> str:
    """Its repr, but that of infinity is no literal."""
    tree = ast.parse(repr(value), mode="eval")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = {"inf": "1e999", "nan": "float('nan')"}.get(node.id, node.id)
    return ast.unparse(tree)


def benchmarks(
    file: str, target: str, kwargs: dict[str, Any], found: dict[str, Any], counts: Sequence[int] = ()
) -> str:
    """The text of `file`. `found` describes the env."""
    chart = json.dumps(
        "Vector env step" + ("" if file == FIRST_FILE else f", {Path(file).stem.partition('_')[2]}")
    )
    text = _template("benchmarks", target=repr(target), kwargs=_literal(kwargs))
    if not found["has_sub_envs"]:
        text += _template("copies", chart=chart, counts=str([*counts] or [4]))
    elif found["count_keyword"]:
        text += _template(
            "sub_envs", chart=chart, keyword=found["count_keyword"], counts=str([*counts] or [1, 4, 16])
        )
    if "render" in found:
        arguments = ", ".join(f"{key}={value!r}" for key, value in found["render"].items())
        text += _template("render", render_arguments=arguments)
    return text


def _describe(sides: Sequence[Side], folder: Path, kwargs: dict[str, Any], spelling: str) -> dict[str, Any]:
    """As it is at head. If only base renders, head has broken that, and the case must be there to fail."""
    with contextlib.ExitStack() as stack:
        base, head = (stack.enter_context(SideProcess(one, one.locate(SuiteFiles(folder)))) for one in sides)
        for process in base, head:
            process.send("describe_env", spelling, kwargs)
        found = head.receive(DISCOVERY_SECONDS)
        with contextlib.suppress(KeyError, BenchmarkError):
            found.setdefault("render", base.receive(DISCOVERY_SECONDS)["render"])
        return found


def write_suite(envs: Sequence[Env], base: Side, head: Side, folder: Path) -> list[str]:
    """Try each env, and put its benchmarks in `folder`. Returns a warning for each that cannot render."""
    files, warnings = {"__init__.py": ""}, []
    for env in envs:
        target, found = env.described(
            partial(_describe, (base, head), folder, env.kwargs), f"at {head.label}"
        )
        if "render_mode" in found and "render" not in found:
            warnings.append(
                f"{target} renders on neither side, so that is not compared: {found['no_render']}"
            )
        if env.counts and found["has_sub_envs"] and not found["count_keyword"]:
            raise ValueError(
                f"{target} has sub-envs of its own, so --num-envs needs it to take a num_envs argument"
            )
        file = file_name(target if FIRST_FILE in files else "env", files)
        files[file] = benchmarks(file, target, env.kwargs, found, env.counts)
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return warnings
