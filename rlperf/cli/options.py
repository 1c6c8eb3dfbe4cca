"""Arguments and output that several commands share."""

import argparse
import ast
import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from rlperf import _quantities
from rlperf._checks import whole_number
from rlperf._files import document_text
from rlperf._heartbeat import Progress, heartbeat
from rlperf._text import one_line

TARGET_HELP = "a registered id, module:Id, module:factory, or file.py[:name]"
_DEVICE_HELP = "MLX's default device"


def _argument(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def checked(text: str) -> Any:
        try:
            return parse(text.strip())
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        text = text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text
        value = _quantities.scaled(text, {"": 1, "k": 1e3, "K": 1e3, "M": 1e6}, "4096, 500k or 1e6")
        return whole_number("it", int(value) if value.is_integer() else value, low, high)

    return _argument(parse)


seconds, share = _argument(_quantities.seconds), _argument(_quantities.share)


def counts(text: str) -> list[int]:
    # "4,096" is one count, since no count begins with 0; "1,2,4" is three, and "16,256" two.
    if re.fullmatch(r"\d{1,3},(?!128|256|512)[1-9]\d\d", text):
        raise argparse.ArgumentTypeError(f"{text} may be one count or two; use no comma, or end two with one")
    parts = [text] if re.fullmatch(r"\d{1,3},0\d\d", text) else re.split(r"[,\s]+", text.strip(", "))
    return sorted({whole(1, 2**20)(part) for part in parts})


def split(text: str, separator: str) -> list[str]:
    """At each match of that regular expression that is not inside brackets or quotes."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(rf"""\"[^"]*"|'[^']*'|[][(){{}}]|(?P<separator>{separator})""", text):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token["separator"] and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    if depth:
        raise ValueError(f"a bracket is not closed in {text!r}")
    return [*parts, text[start:]]


def _value(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return json.loads(json.dumps(parse(text), allow_nan=False))
        except (ValueError, SyntaxError, TypeError):
            continue
    return text


@_argument
def keywords(text: str) -> dict[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if equals and name.isidentifier():
        return {name: _value(value)}
    if isinstance(parsed := _value(text), dict):
        return parsed
    raise ValueError(f"expected NAME=VALUE or a JSON object, not {text!r}")


@_argument
def variation(text: str) -> tuple[str, list[Any]]:
    name, equals, listed = (part.strip() for part in text.partition("="))
    values = [_value(value.strip()) for value in split(listed, ",") if value.strip()]
    if len(values) == 1 and isinstance(values[0], list):
        values = values[0]
    if not (equals and name.isidentifier()) or len(values) < 2:
        raise ValueError(f"expected a name and two or more values, such as size=8,16, not {text!r}")
    return name, values


def add_kwargs(parser: argparse.ArgumentParser) -> None:
    help = "a keyword argument for the env, such as is_slippery=False; may repeat"
    parser.add_argument(
        "-k",
        "--kwarg",
        "--kwargs",
        action="append",
        type=keywords,
        default=[],
        metavar="NAME=VALUE",
        help=help,
    )


def kwargs(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for group in args.kwarg for name, value in group.items()}


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON alone on standard output")


def add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=whole(0, 2**32 - 1), default=0, help="default: 0")


def add_survey(parser: argparse.ArgumentParser, duration: float, device_help: str = _DEVICE_HELP) -> None:
    add_kwargs(parser)
    parser.add_argument(
        "--duration", type=seconds, default=duration, help=f"seconds per figure (default: {duration})"
    )
    parser.add_argument(
        "--timeout",
        type=seconds,
        default=60,
        help="further seconds before an env counts as hung (default: 60)",
    )
    add_play(parser, device_help)
    add_seed(parser)
    add_json(parser)


def add_play(parser: argparse.ArgumentParser, device_help: str = _DEVICE_HELP) -> None:
    parser.add_argument(
        "--no-masks", dest="masks", action="store_false", help="draw from all actions, legal or not"
    )
    parser.add_argument(
        "--autoreset",
        type=lambda text: re.sub(r"(?<=next|same)[-_ ]?", "-", text.strip().lower()),
        choices=["next-step", "same-step", "disabled"],
        help="when a vector env resets its sub-envs, if it does not declare that",
    )
    parser.add_argument("--device", type=str.lower, choices=["cpu", "gpu"], help=device_help)


def add_policy(parser: argparse.ArgumentParser, when: str = "off the clock") -> None:
    help = f"a function of (obs) or (obs, info) that acts in place of random actions, {when}"
    parser.add_argument("--policy", metavar="FILE:NAME", help=help)


def how_played(facts: dict[str, Any]) -> list[str]:
    """What a step is, where that is not plain; where its legal moves came from; and MLX's device."""
    sentences = [] if facts["step_means"] == "one call of step" else [f"A step is {facts['step_means']}."]
    sentences += [f"MLX's device is the {facts['mlx_device'].upper()}."] if facts.get("mlx_device") else []
    return sentences + ([f"Moves are legal by {facts['masks']}."] if facts["masks"] else [])


def survey_settings(args: argparse.Namespace) -> Any:
    from rlperf.survey.runner import Settings

    play = {name: getattr(args, name, None) for name in ("autoreset", "policy", "device")}
    return Settings(kwargs(args), args.duration, args.seed, args.timeout, args.masks, **play)


def progress(**settings: Any) -> Any:
    """A bar on standard error, if that is a terminal."""
    from tqdm import tqdm

    return tqdm(file=sys.stderr, disable=None, leave=False, **settings)


class Bar:
    """What a long job is doing, and how much is left. Without a terminal, that is a line now and then."""

    def __init__(self, bar: Any, set_status: Progress) -> None:
        self._bar, self._set_status, self._left = bar, set_status, ""
        self._lines_to_erase = 0

    def write(self, text: str, stream: TextIO) -> None:
        if self._lines_to_erase:
            self._bar.write(f"\x1b[{self._lines_to_erase}A\x1b[J", file=sys.stderr, end="")
        self._lines_to_erase = 0
        self._bar.write(text, file=stream)
        stream.flush()

    def for_now(self, lines: list[str]) -> None:
        """On standard error. On a terminal, a single line gives way to what is written next."""
        self.write("\n".join(lines), sys.stderr)
        if not self._bar.disable and len(lines) == 1:
            self._lines_to_erase = 1 + (len(lines[0]) - 1) // (os.get_terminal_size(2).columns or 80)

    def say(self, text: str) -> None:
        self.write(one_line(text), sys.stderr)

    def status(self, text: str) -> None:
        self._set_status(self._left + text)
        self._bar.set_description_str(one_line(text), refresh=False)
        self._bar.update(0)

    def count(self, done: int, cases: int) -> None:
        self._left = f"{done} of {cases} cases are done; "
        self._bar.n, self._bar.total = done, cases
        self._bar.bar_format = "[{elapsed}] {bar:12} {n}/{total} cases; {desc}"


@contextlib.contextmanager
def showing_progress() -> Iterator[Bar]:
    with progress(bar_format="[{elapsed}] {desc}", delay=1, miniters=0, dynamic_ncols=True) as bar:
        beat = (
            (lambda text: bar.write(one_line(text), file=sys.stderr))
            if bar.disable
            else lambda _: bar.refresh()
        )
        with heartbeat(beat) as set_status:
            yield Bar(bar, set_status)


def print_json(kind: str, body: dict[str, Any]) -> None:
    strict = json.loads(json.dumps(body), parse_constant=lambda _: None)
    print(document_text(kind, 1, strict))


def margin(figures: dict[str, Any]) -> str:
    """Half of the 95% interval."""
    low, high = figures["interval"]
    return f"±{math.sqrt(high / low) - 1:.0%}" if low and high / low < 9 else "±?"
