"""The statements that differ between two versions of a Python file. Comments and layout do not count."""

import ast
import contextlib
import difflib
import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

_BLOCKS = "body", "handlers", "cases", "orelse", "finalbody"
_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef
_NEVER_TRUE = "TYPE_CHECKING", "typing.TYPE_CHECKING", "__name__ == '__main__'"

Reached = Mapping[str, Collection[int]]  # by each changed file that was loaded: the statements that ran


class ChangedFile(NamedTuple):
    name: str  # from the top of the repository
    digest: str  # by which it is known, wherever it is installed
    statements: Sequence[tuple[int, int]]  # the first and last line of each, without any blocks of its own


Changed = Sequence[Sequence[ChangedFile]]  # for each side


class _Statement(NamedTuple):
    code: str  # with the kinds of block that it is in
    scope: str
    lines: tuple[int, int]
    counts: bool
    constant: str  # the name or attribute to which it gives a literal, if it does
    reads: set[str]  # names and attributes


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _constant(node: ast.AST) -> str:
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
        with contextlib.suppress(ValueError, TypeError):
            ast.literal_eval(node.value)
            return _name(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return ""


def _does_nothing(node: ast.AST) -> bool:
    is_declaration = isinstance(node, ast.AnnAssign) and not node.value
    is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_declaration or is_text or isinstance(node, ast.Pass | ast.Global | ast.Nonlocal)


def _statements(
    block: Sequence[ast.AST], scope: str, path: str, counts: bool, in_function: bool = False
) -> Iterator[_Statement]:
    """A `raise` does not count, and neither does a branch that leads only to one."""
    for node in (node for node in block if not _does_nothing(node)):
        inner = {key: vars(node).pop(key) for key in _BLOCKS if isinstance(getattr(node, key, None), list)}
        lines = [vars(part)["lineno"] for part in ast.walk(node) if "lineno" in vars(part)]
        is_silent = isinstance(node, ast.Raise | ast.Try | ast.ExceptHandler | ast.match_case)
        reads = {_name(part) for part in ast.walk(node) if isinstance(getattr(part, "ctx", None), ast.Load)}
        is_shared = not in_function or any(isinstance(part, ast.Attribute) for part in ast.walk(node))
        constant, span = _constant(node) * is_shared, (min(lines), max(lines))
        yield _Statement(path + ast.dump(node), scope, span, counts and not is_silent, constant, reads)
        name = f"{scope}.{node.name}" if isinstance(node, _DEFINITIONS) else scope
        for key, own in inner.items():
            is_dead = key == "body" and isinstance(node, ast.If) and ast.unparse(node.test) in _NEVER_TRUE
            is_plain = not any(hasattr(part, "body") for part in own)
            raises = name == scope and own and is_plain and isinstance(own[-1], ast.Raise)
            yield from _statements(
                own,
                name,
                f"{path}{name} {key} ",
                counts and not (is_dead or raises),
                in_function or isinstance(node, _DEFINITIONS[:2]),
            )


def _parsed(source: bytes) -> list[_Statement]:
    try:
        return list(_statements(ast.parse(source).body, "", "", True))
    except (SyntaxError, ValueError):  # it cannot be loaded either, unless it is for a newer Python
        return []


def changed(name: str, old: bytes, new: bytes) -> tuple[ChangedFile, ChangedFile]:
    """What base has and head lacks, in the functions that head still has; and what only head has.

    A statement that reads a constant of the file counts as changed if that constant has.
    """
    before, after = _parsed(old), _parsed(new)
    matcher = difflib.SequenceMatcher(None, [one.code for one in before], [one.code for one in after], False)
    removed, added, scopes = dict[int, int](), dict[int, int](), {one.scope for one in after}
    constants: set[str] = set()
    for tag, i, j, k, m in matcher.get_opcodes():
        if tag != "equal":
            removed |= dict(one.lines for one in before[i:j] if one.counts and one.scope in scopes)
            added |= dict(one.lines for one in after[k:m] if one.counts)
            constants |= {one.constant for one in before[i:j]} & {one.constant for one in after[k:m]} - {""}
    added |= dict(one.lines for one in after if one.counts and one.reads & constants)
    digests = hashlib.sha1(old).hexdigest(), hashlib.sha1(new).hexdigest()
    return ChangedFile(name, digests[0], [*removed.items()]), ChangedFile(
        name, digests[1], sorted(added.items())
    )


def unreached(files: Sequence[ChangedFile], runs: Sequence[Reached]) -> list[ChangedFile]:
    """What is left of the files that any of these runs has loaded."""
    left = []
    for file in files:
        if loaded := [run[file.name] for run in runs if file.name in run]:
            lines = [span for span in file.statements if not any(span[0] in own for own in loaded)]
            left += [file._replace(statements=lines)] * bool(lines)
    return left
