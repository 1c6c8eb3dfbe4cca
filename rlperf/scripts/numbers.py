"""Reading a named number from a script's output, in the forms in which scripts print them."""

import contextlib
import functools
import math
import re
from decimal import Decimal
from typing import NamedTuple

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_GROUPS = ",_'\u00a0\u202f"  # what may stand between groups of three digits
_PREFIXES = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}
_DIGITS = rf"(?:\d{{1,3}}(?:[{_GROUPS}]\d{{3}})+(?!\d)|\d+)(?:\.\d*)?|\.\d+"
_NUMBER = re.compile(rf"([-+\u2212]?(?:{_DIGITS})(?:[eE][-+]?\d+)?)([kKMG](?![A-Za-z]))?")
# All that is printed as one value, so that 0:01:23 or 1,5 is refused, and not read in part.
_VALUE = rf"[-+\u2212]?(?:\.?\d+(?:[.:{_GROUPS}]\d+)*(?:[eE][-+]?\d+)?(?:[kKMG](?![A-Za-z]))?|(?i:nan|inf)\b)"
_UNIT = re.compile(r"[ \t]?((?:[^\W\d]|[/%])*)")
_GOES_ON = re.compile(r" \d{3}\b(?![.,]\d)|\s?(?:h|m|min)\s?\d|(?:st|nd|rd|th)\b")  # 1 900 000, 1m 05s, 95th
_BRACKETS = r"(?:\s*\([^()]*\)|\s*\[[^][]*\])?"  # a unit after the name
_WRAPPER = r"""(?:[\w.]+\(|[\["'~≈])*"""  # np.float32(, tensor([
_SIGN = re.compile(rf"""{_BRACKETS}["']?\s*(?:[:=]+>?|->)\s*""")
_ASSIGNED = re.compile(rf"(?:{_SIGN.pattern}|{_BRACKETS} is ){_WRAPPER}({_VALUE})")
_NEXT_CELL = re.compile(rf"{_BRACKETS}\s*[|│┃]\s*({_VALUE})")
_AFTER = re.compile(rf"{_BRACKETS}\s+{_WRAPPER}({_VALUE})")
_BEFORE = re.compile(rf"(?<![\w.])({_VALUE})\s*$")
_FIELD_END = re.compile(r"[;|│┃()\[\]]|,(?!\d)|\s-\s")
_NEARBY = 200  # characters on either side of the name


class Number(NamedTuple):
    value: float
    step: float  # of its last digit
    unit: str  # the word that follows it, and any brackets after its name


def _parse(text: str, rest: str = "") -> Number:
    found = _NUMBER.fullmatch(text.strip())
    digits = Decimal(re.sub(f"[{_GROUPS}]", "", found[1]).replace("\u2212", "-")) if found else Decimal("nan")
    if not found or not math.isfinite(digits) or _GOES_ON.match(rest):
        raise ValueError(
            f"{(text + rest)[:40]!r} is no finite number in the form 1234, 1,234.5, 1.2e3 or 1.2k"
        )
    factor, unit = _PREFIXES[found[2] or ""], _UNIT.match(rest)
    step = 10.0 ** int(digits.as_tuple().exponent) * factor
    return Number(float(digits * factor), step, (unit and unit[1]) or "")


def _beside(before: str, after: str) -> tuple[str, str] | None:
    """The value that belongs to a name between these parts of a line, and the text that follows the value."""
    earlier, later = _BEFORE.search(before), _ASSIGNED.match(after)
    earlier = earlier if earlier and ":" not in earlier[1] else None  # that is a log's time of day
    if not later and not earlier and (sign := _SIGN.match(after)):
        return after[sign.end() :], ""  # such as N/A, which must not bring an earlier value back
    if not later and (later := _AFTER.match(after)) and earlier:
        # In "loss 0.5 sps 812" the names come first, and in "812 sps 0.5 loss" the values do.
        first, last = _FIELD_END.split(before)[-1].split()[0], _FIELD_END.split(after)[0].split()[-1:]
        starts, ends = (bool(re.match(_VALUE, word)) for word in (first, "".join(last)))
        if starts == ends:
            raise ValueError("a number stands on either side of the name; give a regular expression")
        later = later if ends else None
    later = later or (None if earlier else _NEXT_CELL.match(after))
    return (later[1], after[later.end() :]) if later else (earlier[1], "") if earlier else None


def _by_name(name: str, output: str) -> Number | None:
    words = r"[ \t]+".join(map(re.escape, name.split()))
    # Below one a second, tqdm prints s/it in place of it/s.
    inverse = f"|(s/{re.escape(name.removesuffix('/s'))})" if name.endswith("/s") else ""
    pattern = rf"(?<![^\W\d])(?<!\w-)(?:{words}{inverse})(?![\w/]|-\w)"
    for found in reversed(list(re.finditer(pattern, output, re.IGNORECASE))):
        before = output[max(found.start() - _NEARBY, 0) : found.start()].rpartition("\n")[2]
        after = output[found.end() : found.end() + _NEARBY].partition("\n")[0]
        if beside := _beside(before, after):
            value, step, unit = _parse(*beside)
            if found.lastindex and value:
                value, step = 1 / value, step / value**2
            brackets = re.match(r"\s*[(\[](\D*?)[])]", after)
            return Number(value, step, f"{brackets[1] if brackets else ''} {unit}".strip())
    return None


def _by_pattern(pattern: str, output: str) -> Number | None:
    with contextlib.suppress(re.error):
        matches = [found for found in re.finditer(pattern, output, re.MULTILINE) if found.lastindex]
        for found in matches[-1:]:
            group = next(index for index, text in enumerate(found.groups(), 1) if text is not None)
            return _parse(found[group], output[found.end(group) :][:_NEARBY])
    return None


@functools.lru_cache(1024)  # each new pair has all of the earlier runs read again
def read(name: str, output: str) -> Number:
    """The last one. `name` is the word beside it, or else a regular expression whose group is the number."""
    output = _COLOURS.sub("", output).replace("\r\n", "\n").replace("\r", "\n")
    try:
        number = _by_name(name, output) or _by_pattern(name, output)
    except ValueError as error:
        raise ValueError(f"its {name!r} cannot be read: {error}") from None
    if not number:
        raise ValueError(f"it never printed a number called {name!r}")
    return number
