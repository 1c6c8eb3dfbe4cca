"""Single numbers of a traced function, and each operation on them as C++."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlperf.kernels.fused.kernel import Unavailable

MOST_NUMBERS = 30_000  # in one function; the compiler would take minutes over more
_LARGEST_CHOICE = 4  # a constant table of no more entries is looked up without a load
_LARGEST_PRODUCT = 16  # a whole exponent up to this is multiplied out

# By MLX's dtype. A bool is 0 or 1, and a narrow integer is cut to its width after each operation.
_TYPES = {"float32": "float", "uint32": "unsigned", "int64": "long", "uint64": "op::ulong"}
_TYPES |= dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16", "int32"], "int")
_NARROW = {"int8": "signed char", "uint8": "unsigned char", "int16": "short", "uint16": "unsigned short"}

# By the primitive's name and its arguments, or its name alone.
_ON_ANY = {
    "Less": "{0} < {1}",
    "LessEqual": "{0} <= {1}",
    "Greater": "{0} > {1}",
    "GreaterEqual": "{0} >= {1}",
    "Equal False": "{0} == {1}",
    "NotEqual": "{0} != {1}",
    "LogicalAnd": "{0} & {1}",
    "LogicalOr": "{0} | {1}",
    "LogicalNot": "{0} ^ 1",
    "Select": "op::select({0}, {1}, {2})",
    "Minimum": "op::minimum({0}, {1})",
    "Maximum": "op::maximum({0}, {1})",
    "FloorDivide": "op::floor_divide({0}, {1})",
    "Remainder": "op::remainder({0}, {1})",
    "Sign": "({0} > 0) - ({0} < 0)",
}
_ON_FLOATS = {
    "Add": "{0} + {1}",
    "Subtract": "{0} - {1}",
    "Multiply": "{0} * {1}",
    "Divide": "{0} / {1}",
    "Negative": "-{0}",
    "Square": "{0} * {0}",
    "Abs": "magnitude({0})",
    "Floor": "RL_MATH(floor)({0})",
    "Ceil": "RL_MATH(ceil)({0})",
    "Round": "RL_MATH(rint)({0})",
    "Sqrt False": "RL_MATH(sqrt)({0})",
    "Sqrt True": "1.0f / RL_MATH(sqrt)({0})",
    "Log 0": "op::log2({0})",
    "Log 1": "op::log({0}) * 0.434294482f",
    "Log 2": "op::log({0})",
    "Sin": "direction({0}).sine",
    "Cos": "direction({0}).cosine",
    "Tan": "direction({0}).sine / direction({0}).cosine",
    "ArcTan": "op::arctan2({0}, 1.0f)",
    "ArcSin": "op::arctan2({0}, op::other_leg({0}))",
    "ArcCos": "op::arctan2(op::other_leg({0}), {0})",
}
_ON_FLOATS |= {
    name: f"op::{name.lower()}({{0}})"
    for name in ("Exp", "Expm1", "Log1p", "Tanh", "Sinh", "Cosh", "Sigmoid")
}
_ON_FLOATS |= {name: f"op::{name.lower()}({{0}}, {{1}})" for name in ("ArcTan2", "Power", "LogAddExp")}
# They go through unsigned, since in C++ a signed number may not overflow. `template` widens them to 64 bits.
_ON_WHOLES = {
    "Add": "unsigned({0}) + unsigned({1})",
    "Subtract": "unsigned({0}) - unsigned({1})",
    "Multiply": "unsigned({0}) * unsigned({1})",
    "Divide": "op::quotient({0}, {1})",
    "Negative": "0u - unsigned({0})",
    "Square": "unsigned({0}) * unsigned({0})",
    "Abs": "op::select({0} < 0, 0u - unsigned({0}), unsigned({0}))",
    "BitwiseBinary 0": "{0} & {1}",
    "BitwiseBinary 1": "{0} | {1}",
    "BitwiseBinary 2": "{0} ^ {1}",
    "BitwiseBinary 3": "unsigned({0}) << ({1} & 31)",
    "BitwiseBinary 4": "{0} >> ({1} & 31)",
    **dict.fromkeys(["Floor", "Ceil", "Round"], "{0}"),
}


class Untraceable(Unavailable):
    """Its message says what the function does."""


@dataclass(frozen=True, eq=False)
class Number:
    """One that is not known until the kernel runs."""

    dtype: str
    code: str  # with a place for each argument
    arguments: tuple["Number | Table | str", ...] = ()  # a string is a literal


@dataclass(frozen=True)
class Table:
    dtype: str
    values: tuple[Any, ...]


ELSEWHERE = Number("", "")  # any that belongs to another env
Scalar = Number | float


def c_type(dtype: str) -> str:
    if dtype not in _TYPES:
        raise Untraceable(f"computes in {dtype}")
    return _TYPES[dtype]


def literal(value: float, dtype: str) -> str:
    if (kind := c_type(dtype)) == "float":
        special = "RL_NAN" if math.isnan(value) else "RL_INFINITY" if math.isinf(value) else None
        text = special or f"{abs(np.float32(value))!s}f"
        return f"(-{text})" if math.copysign(1, value) < 0 else text
    return f"{kind}({int(value) % 2**64}ul)" if dtype.endswith("64") else f"{kind}({int(value)})"


def template(operation: str, dtype: str) -> str | None:
    own = _ON_FLOATS if c_type(dtype) == "float" else _ON_WHOLES
    code = own.get(operation) or _ON_ANY.get(operation)
    if code and dtype.endswith("64"):
        return code.replace("unsigned", "op::ulong").replace("& 31", "& 63")
    return code


class Program:
    """It makes each number once."""

    def __init__(self) -> None:
        self._numbers: dict[object, Number] = {}

    def number(self, dtype: str, code: str, *arguments: Number | Table | str) -> Number:
        if ELSEWHERE in arguments:
            return ELSEWHERE
        if len(self._numbers) > MOST_NUMBERS:
            raise Untraceable(f"takes over {MOST_NUMBERS:,} operations for one env")
        return self._numbers.setdefault((dtype, code, arguments), Number(dtype, code, arguments))

    def operation(self, name: str, dtype: str) -> Callable[..., Scalar]:
        """On scalars of `dtype`; a choice's condition is a bool."""
        if name == "Power":
            return lambda x, y: self._power(x, y, dtype)
        if not (code := template(name, dtype)):
            raise Untraceable(f"uses MLX's {name.partition(' ')[0]}" + f" on {dtype}" * (dtype != "float32"))
        result = "bool" if code in _COMPARISONS else dtype
        code = f"({code}) != 0" if dtype == "bool" and name in ("Add", "Subtract") else code

        def apply(*values: Scalar) -> Scalar:
            if name == "Select" and not isinstance(values[0], Number):
                return values[1] if values[0] else values[2]
            return self.number(result, code, *(self._argument(value, dtype) for value in values))

        return apply

    @staticmethod
    def _argument(value: Scalar, dtype: str) -> Number | str:
        return value if isinstance(value, Number) else literal(value, dtype)

    def converted(self, value: Scalar, old: str, new: str) -> Scalar:
        code = "{0} != 0" if new == "bool" else "int({0})" if old == "float32" and new in _NARROW else "{0}"
        return self.number(new, code, self._argument(value, old))

    def _power(self, x: Scalar, y: Scalar, dtype: str) -> Scalar:
        is_float = dtype == "float32"
        if not isinstance(y, Number) and y % 1 == 0 and -_LARGEST_PRODUCT * is_float <= y <= _LARGEST_PRODUCT:
            times, product = self.operation("Multiply", dtype), x if y else 1
            for bit in f"{abs(int(y)):b}"[1:]:
                product = times(times(product, product), x) if bit == "1" else times(product, product)
            return self.operation("Divide", dtype)(1, product) if y < 0 else product
        if not is_float:
            raise Untraceable(
                "raises an integer to a power that is no small constant; write 2.0 ** n for 2 ** n"
            )
        return self.number(dtype, _ON_FLOATS["Power"], self._argument(x, dtype), self._argument(y, dtype))

    def place(self, index: Number, size: int) -> Number:
        return self.number("int32", "op::place(int({0}), {1})", index, str(size))

    def looked_up(self, options: Sequence[Scalar], place: Number, dtype: str) -> Scalar:
        if len(options) > _LARGEST_CHOICE and not any(isinstance(option, Number) for option in options):
            return self.number(dtype, "{0}[{1}]", Table(dtype, tuple(options)), place)
        found, select, equal = (
            options[0],
            self.operation("Select", dtype),
            self.operation("Equal False", "int32"),
        )
        for at, option in enumerate(options[1:], 1):
            found = select(equal(place, at), option, found)
        return found


_COMPARISONS = {
    _ON_ANY[name] for name in ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal False", "NotEqual")
}


def _in_order(results: Sequence[Number]) -> Iterator[Number]:
    """All that they need, each after its own arguments."""
    seen, stack = set[Number](), [(result, False) for result in reversed(results)]
    while stack:
        number, is_ready = stack.pop()
        if is_ready:
            yield number
        elif number not in seen:
            seen.add(number)
            stack += [
                (number, True),
                *((one, False) for one in number.arguments[::-1] if isinstance(one, Number)),
            ]


def as_cpp(results: Sequence[tuple[Scalar, str]], prefix: str) -> tuple[list[str], list[str], list[str]]:
    """The tables, the statements, and an expression for each (result, dtype). Tables get the `prefix`."""
    names: dict[object, str] = {}
    tables: list[str] = []
    statements: list[str] = []
    for number in _in_order([value for value, _ in results if isinstance(value, Number)]):
        for table in (one for one in number.arguments if isinstance(one, Table) and one not in names):
            names[table] = f"{prefix}_table{len(tables)}"
            values = ", ".join(literal(value, table.dtype) for value in table.values)
            if "RL_" in values:
                raise Untraceable("looks up a table that holds an infinity or a NaN")
            tables.append(f"RL_TABLE {c_type(table.dtype)} {names[table]}[] = {{{values}}};")
        code = number.code.format(*(names.get(one, one) for one in number.arguments))
        code = f"({_NARROW[number.dtype]})({code})" if number.dtype in _NARROW else code
        names[number], kind = f"v{len(statements)}", c_type(number.dtype)
        statements.append(f"const {kind} {names[number]} = {kind}({code});")
    return (
        tables,
        statements,
        [names[one] if isinstance(one, Number) else literal(one, dtype) for one, dtype in results],
    )
