"""Markdown for GitHub, in which a user's text stays text."""

import math
import re

from rlperf._text import one_line

MAX_LENGTH = 60_000  # GitHub refuses a comment or an issue of over 65,536 characters

# What is safe outside a code span.
_FIGURE = re.compile(
    r"[a-z]*(, [a-z]+| \([\d,]+ [a-z]+\))?|[\d.,e+-]+[xkMGT]?( to [\d.,e+-]+x?| [A-Za-zµ/]+)?"
)


def _fence(text: str, shortest: int) -> str:
    return "`" * max(shortest, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str) -> str:
    """A code span, in which GitHub makes nothing of HTML, links or @names."""
    text = one_line(text)[:500]
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}" if text else ""


def block(text: str) -> list[str]:
    return [_fence(text, 3), text, _fence(text, 3), ""]


def table(headers: list[str], rows: list[list[str]], room: float = math.inf) -> list[str]:
    """Its lines, with as many rows as fit in `room` characters."""
    lines = ["| " + " | ".join(headers) + " |", "|" + "---|" * len(headers)]
    for index, cells in enumerate(rows):
        safe = (cell if _FIGURE.fullmatch(cell) else code(cell).replace("|", "\\|") for cell in cells)
        line = f"| {' | '.join(safe)} |"
        room -= len(line) + 1
        if room < 0:
            return [*lines, "", f"And {len(rows) - index} more, which the JSON report lists.", ""]
        lines.append(line)
    return [*lines, ""]
