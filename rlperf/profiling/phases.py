"""Sorting a script's stacks into env, policy, update, replay buffer, logging and the rest.

The env is known from the hooks' marks. The others are told by name: first that of a function which the
training loop calls, and else by the words on the loop's own line.
"""

import ast
import functools
import linecache
import os
import re
from collections.abc import Iterable

from rlperf.profiling.sampler import Frame
from rlperf.profiling.stacks import Stacks, is_rlperfs, is_users, short_path

PHASES = ("env", "policy", "update", "replay buffer", "logging", "other")
IMPORTS = "imports"

_HOOKS = {os.path.join(os.path.dirname(__file__), name) for name in ("hooks.py", "lazy_work.py")}
_WORDS = {
    "logging": "log logs logger logging print writer tqdm wandb tensorboard mlflow report checkpoint",
    "replay buffer": "replay buffer buf rb memory remember experience",
    "update": "update updates learn train optimize optimise optimizer opt backward "
    "grad grads gradient gradients sgd gae advantage advantages fit",
    "policy": "policy act actor action actions predict forward infer inference "
    "agent model net network logits",
}
_LOSSES = {"loss", "losses"}
_LIBRARIES = {
    "logging": r"/(logging|tqdm|wandb|tensorboard\w*|mlflow|rich)/|/logger\.py$|/rlperf/monitor/",
    "replay buffer": r"/(buffers?|replay\w*)\.py$",
    "update": r"/(optim|optimizers|optax|autograd)/",
    "policy": r"/gymnasium/spaces/",
}
# In RL, "log" with any other word is a logarithm, as in log_prob, log_det or log1p.
_LOGGED = (
    "metric metrics scalar scalars stat stats statistics dict value values result results episode episodes "
    "step iteration progress info data message row video image histogram artifact loss losses training eval "
    "write dump save flush record emit maybe"
)
_LOGARITHM = re.compile(r"\b(np|numpy|mx|math|torch|jnp|tf|F|nn)\.log\w*|\.log\(\)")


def _words(name: str) -> set[str]:
    words = {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)}
    is_logging = not words - {"log", *_LOGGED.split()}
    return words if is_logging else words - {"log"}


def phase_of_name(text: str, *, losses: bool = True) -> str | None:
    words = set[str]().union(*map(_words, re.findall(r"\w+", _LOGARITHM.sub("", text))))
    words |= {"update"} if losses and words & _LOSSES else set()
    return next((phase for phase, known in _WORDS.items() if words & set(known.split())), None)


def _mark(frame: Frame) -> str | None:
    if frame[0] not in _HOOKS:
        return None
    name = frame[1].rpartition(".")[2]
    return {"in_env": "env", "finish_policy": "policy", "finish_update": "update"}.get(name)


@functools.cache
def _phase_of_frame(file: str, function: str) -> str | None:
    if file in _HOOKS:
        return _mark((file, function, 0))
    if not is_users(file):
        for phase, pattern in _LIBRARIES.items():
            if re.search(pattern, "/" + short_path(file)):
                return phase
        if "site-packages" not in file and not is_rlperfs(file):
            return None  # such as the standard library's many `update`s
    return phase_of_name(function.rpartition("<locals>.")[2])


@functools.cache
def _statements(file: str) -> list[ast.stmt]:
    try:
        return [
            node
            for node in ast.walk(ast.parse("".join(linecache.getlines(file))))
            if isinstance(node, ast.stmt)
        ]
    except (SyntaxError, ValueError):
        return []


def _covers(node: ast.stmt, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _names(node: ast.AST) -> str:
    return " ".join(ast.unparse(n) for n in ast.walk(node) if isinstance(n, (ast.Name, ast.Attribute)))


def _called(node: ast.AST) -> str:
    return " ".join(ast.unparse(n.func) for n in ast.walk(node) if isinstance(n, ast.Call))


def _actions(frame: Frame) -> set[str]:
    """The names that an env's step is given, in the innermost loop or function around the line."""
    blocks = (ast.For, ast.While, ast.FunctionDef)
    around = [node for node in _statements(frame[0]) if isinstance(node, blocks) and _covers(node, frame[2])]
    return {
        name
        for block in around[-1:]
        for call in ast.walk(block)
        if isinstance(call, ast.Call) and re.search(r"env\w*\.step$", step := ast.unparse(call.func), re.I)
        for argument in call.args
        for name in _names(argument).split()
        if not step.startswith(f"{name}.")  # that is the env itself
    }


class _Loop:
    """The functions that call the env, however indirectly. Their names, such as `train`, tell nothing."""

    def __init__(self, stacks: Iterable[tuple[Frame, ...]]) -> None:
        self.lines: set[Frame] = set()
        for stack in stacks:
            marks = [_mark(frame) for frame in stack]
            if "env" in marks:
                self.lines.update(stack[: marks.index("env")])
        self.functions = {frame[:2] for frame in self.lines}
        self.phase_of_line = functools.cache(self._phase_of_line)
        self.in_update_block = functools.cache(self._in_update_block)

    def holds(self, frame: Frame) -> bool:
        return frame[:2] in self.functions or frame[1] == "<module>"

    def _in_update_block(self, frame: Frame) -> bool:
        """Whether the line is in a `for` or an `if` that steps an optimizer, and not the env."""
        return any(
            isinstance(node, (ast.For, ast.While, ast.If))
            and _covers(node, frame[2])
            and re.search(r"\.backward\b|\bopt\w*\.(step|update)\b", called := _called(node))
            and not re.search(r"envs?\w*\.step\b", called)
            and not any(file == frame[0] and _covers(node, line) for file, _, line in self.lines)
            for node in _statements(frame[0])
        )

    def _phase_of_line(self, frame: Frame) -> str | None:
        simple = [node for node in _statements(frame[0]) if not hasattr(node, "body")]
        statement = next((node for node in simple if _covers(node, frame[2])), None)
        if statement is None:
            return None
        if phase := phase_of_name(_called(statement)) or phase_of_name(_names(statement)):
            return phase
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in _actions(frame):
            return "policy"
        if not re.search(r"\b(eval|item|tolist|int|float|array|asarray)\b", _called(statement)):
            return None
        # It reads a lazy value, whose work goes to the line that made it.
        read = set(_names(statement).split())
        makers = [
            node
            for node in simple
            if isinstance(node, ast.Assign)
            and node.lineno < statement.lineno
            and read & {name for target in node.targets for name in _names(target).split()}
        ]
        return phase_of_name(_called(max(makers, key=lambda node: node.lineno))) if makers else None


def _phase(stack: tuple[Frame, ...], loop: _Loop) -> str:
    users = [index for index, frame in enumerate(stack) if is_users(frame[0])]
    for index, (file, *_) in enumerate(stack):
        # A module of the user's may do the training as it is imported.
        if file.startswith("<frozen importlib") and index > max(users, default=-1):
            return IMPORTS
    marks = [mark for frame in stack if (mark := _mark(frame))]
    if "env" in marks:
        return marks[-1]
    last = max((index for index, frame in enumerate(stack) if loop.holds(frame)), default=-1)
    called = [phase for file, name, _ in stack[last + 1 :] if (phase := _phase_of_frame(file, name))]
    if inner := next((phase for phase in called if phase in ("logging", "replay buffer")), None):
        return inner
    if "update" in called:
        return "update"
    line = stack[last] if last >= 0 and is_users(stack[last][0]) else None
    by_words = loop.phase_of_line(line) if line else None
    if line and by_words not in ("logging", "replay buffer") and loop.in_update_block(line):
        return "update"
    return called[0] if called else by_words or "other"


def files_that_step(stacks: Stacks) -> set[str]:
    return {file for file, _ in _Loop(stacks).functions}


def split(stacks: Stacks) -> dict[str, Stacks]:
    loop = _Loop(stacks)
    phases: dict[str, Stacks] = {phase: {} for phase in (*PHASES, IMPORTS)}
    for stack, seconds in stacks.items():
        phases[_phase(stack, loop)][stack] = seconds
    return phases
