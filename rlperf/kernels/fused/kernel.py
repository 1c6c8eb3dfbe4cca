"""What both launchers know of a kernel."""

import functools
from dataclasses import dataclass
from importlib import resources
from typing import NamedTuple


class Unavailable(RuntimeError):
    """A fused kernel cannot be built here."""


class NoRoom(Unavailable):
    """There is nowhere to write what the compiler makes."""


def source(name: str) -> str:
    return (resources.files(__package__) / "source" / name).read_text(encoding="utf-8")


class Array(NamedTuple):
    dtype: str
    axes: tuple[str, ...]  # each is a length, or the name of a whole number
    flattens: bool  # the last axis stands for any number of them
    is_output: bool


@dataclass(frozen=True, eq=False)
class Kernel:
    """A loop over the lanes `first <= i < last` of `n`: a range of them on the CPU, one per GPU thread.

    The body sees each argument by its name. An array is declared as in "float32[steps, n]", or with "n..."
    for all further axes as one. On the CPU, the arrays' shapes give the whole numbers that their axes name.
    """

    name: str
    headers: tuple[str, ...]  # files in source/
    body: str  # a file in source/
    inputs: dict[str, str]
    outputs: dict[str, str]
    wholes: tuple[str, ...] = ("n",)  # a GPU gets these in the array `settings`, and no others
    reals: tuple[str, ...] = ()  # double on the CPU, and float on a GPU
    macros: str = ""  # go before the headers
    definitions: str = ""  # go after them
    guard: str | None = None  # a file that only the CPU runs, first; it returns 1 to refuse the input
    refusal: str = ""  # the message for that
    tasks: str = "1"  # C++: into how many ranges the CPU cuts the lanes, for its threads

    @functools.cached_property
    def arrays(self) -> dict[str, Array]:
        found = {}
        for name, text in (self.inputs | self.outputs).items():
            dtype, _, axes = text.removesuffix("]").partition("[")
            names = tuple(axes.removesuffix("...").split(", "))
            found[name] = Array(dtype, names, axes.endswith("..."), name in self.outputs)
        return found

    def header_text(self, *launchers_own: str) -> str:
        return "\n".join(
            [self.macros, *map(source, ("common.h", *launchers_own, *self.headers)), self.definitions]
        )
