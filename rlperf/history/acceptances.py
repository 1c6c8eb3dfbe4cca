"""`Accept-slowdown: REGEX 2.5x the reason`: a line in a commit's message that accepts a loss up to a size."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rlperf._git import git

KEY = "Accept-slowdown"
LEAK = ": leak"  # after a case's name, for its memory that keeps growing
PLACEHOLDER = "why it is worth it"  # in the line that a report offers
# A squash may put a bullet or an indent before the line.
_START = re.compile(r"[\s*`-]*accept[-_ ]slowdowns?\s*:\s*", re.IGNORECASE)
_PARTS = re.compile(
    r"(?P<pattern>.+?)\s+(?P<size>\d+(?:\.\d+)?)\s?(?P<unit>[xX\u00d7%])[,:]?\s+(?P<reason>\S.*)"
)
_OTHER_LINE = re.compile(r"\s*($|[*-] |[\w-]+: )")
_BARE_NUMBER = re.compile(r"\s\d+([.,]\d+)?(\s|$)")  # a size without its x; one in the reason must not count
_QUOTED = re.compile(r"""(["'`])(.+)\1""")
_NAMED = re.compile(rf""": printed (.+)$|\.track_(?:higher|lower)\(['"](.+)['"]\)$|: ({LEAK[2:]})$""")
_REVERT = re.compile(r"This reverts commit ([0-9a-f]{7,})")


def needs_naming(name: str) -> bool:
    return bool(_NAMED.search(name))


def _plain(text: str) -> str:
    return text.replace("\\", "")


class Acceptance(NamedTuple):
    pattern: str
    size: float  # the most times worse that a case may be
    reason: str
    commit: str

    def matches(self, name: str) -> bool:
        """As -b does. But a line covers a leak, or a number that a script prints, only if it names that."""
        if (named := _NAMED.search(name)) and not re.search(
            rf"(?<![^\W_]){re.escape(_plain(named[named.lastindex or 0]))}(?![^\W_])", _plain(self.pattern)
        ):
            return False
        return self.pattern == name or bool(re.search(self.pattern, name))

    def covers(self, times_worse: float) -> bool:
        return round(times_worse, 9) <= self.size


class Found(NamedTuple):
    acceptances: list[Acceptance]
    warnings: list[str]  # about lines that cannot be read


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _lines(message: str) -> Iterator[str]:
    """What follows each key. It goes on in the next line if that is indented more, or if it was cut short."""
    lines = message.splitlines()
    for number, line in enumerate(lines):
        if start := _START.match(line):
            text = line[start.end() :].strip()
            for following in lines[number + 1 :]:
                if _OTHER_LINE.match(following) or (
                    _PARTS.fullmatch(text) and _indent(following) <= _indent(line)
                ):
                    break
                text = f"{text} {following.strip()}".strip()
            yield text.removesuffix("`") if "`" in start[0] else text


def _parse(text: str, commit: str) -> Acceptance:
    if not (parts := _PARTS.fullmatch(text)) or _BARE_NUMBER.search(parts["pattern"]):
        raise ValueError(f"write it as `{KEY}: REGEX 2.5x the reason`")
    size = 1 + float(parts["size"]) / 100 if parts["unit"] == "%" else float(parts["size"])
    if size <= 1:
        raise ValueError("its size says how many times worse a case may be, and must be over 1x")
    if parts["reason"].strip(" .<>\"'").lower() == PLACEHOLDER:
        raise ValueError(f'put your own reason in place of "{PLACEHOLDER}"')
    pattern = quoted[2] if (quoted := _QUOTED.fullmatch(parts["pattern"])) else parts["pattern"]
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is no regular expression ({error})") from None
    return Acceptance(pattern, size, parts["reason"], commit)


def in_message(message: str, commit: str) -> Found:
    found = Found([], [])
    for text in _lines(message):
        try:
            found.acceptances.append(_parse(text, commit))
        except ValueError as error:
            found.warnings.append(f"{commit[:8]}: the line `{KEY}: {text}` is not used: {error}")
    return found


def between(root: Path | str, old: str, new: str) -> Found:
    """In the commits that `new` has and `old` lacks, merged ones included, and reverted ones not."""
    options = [
        "-z",
        "--format=%H%n%B",
        "--no-show-signature",
        "--topo-order",
        "-i",
        "--grep=slowdown",
        "--grep=reverts",
    ]
    entries = (
        entry.partition("\n") for entry in git(root, "log", *options, f"{old}..{new}", "--").split("\0")
    )
    parts, reverted = [], list[str]()
    # The newest come first, so a revert that is itself reverted does nothing.
    for commit, _, message in entries:
        if not commit.startswith(tuple(reverted)):
            reverted += _REVERT.findall(message)
            parts.append(in_message(message, commit))
    return Found(
        [one for part in parts for one in part.acceptances], [w for part in parts for w in part.warnings]
    )


def largest_for(name: str, acceptances: Iterable[Acceptance]) -> Acceptance | None:
    return max((one for one in acceptances if one.matches(name)), key=lambda one: one.size, default=None)
