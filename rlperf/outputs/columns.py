"""Two recordings side by side: for each field, by how much each of its entries differs in each row."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from .._secrets import masked
from .fields import INFO, MASK, OTHER, TEXT, Field, Fields, Row

_KEPT_DIGITS = (
    0.75  # the share of a dtype's digits on which two values agree, if rounding is all that differs
)
_BFLOAT16_EPSILON = 2.0**-7
_LONGEST_TEXT = 60


def as_array(fields: Sequence[Field]) -> np.ndarray:
    """They have one dtype and shape, and are stacked."""
    dtype, shape, _ = fields[0]
    data = b"".join(field.data for field in fields)
    return np.frombuffer(data, np.float32 if dtype == "bfloat16" else dtype).reshape(len(fields), *shape)


def _dtype(field: Field) -> str:
    return field.dtype if field.dtype == "bfloat16" else np.dtype(field.dtype).name


def _are_comparable(name: str, a: Field, b: Field) -> bool:
    """Entry by entry. A learner sees the dtype of an observation, and of an env's other arrays."""
    if a.shape != b.shape or {TEXT, OTHER} & {a.dtype, b.dtype}:
        return False
    typed = ("observation", "next observation", *("reward", INFO, MASK) * bool(a.shape))
    return not name.startswith(typed) or _dtype(a) == _dtype(b)


def _epsilon(dtype: str, values: np.ndarray) -> float:
    """0 where there is no rounding."""
    if values.dtype.kind != "f":
        return 0
    epsilon = _BFLOAT16_EPSILON if dtype == "bfloat16" else float(np.finfo(values.dtype).eps)
    if not (values % 1 > 0).any():  # whole numbers, which are exact unless they are huge
        return epsilon * bool((abs(values) > 2 / epsilon).any())
    # An env that computes in float32 often returns its reward as a Python float.
    is_float32 = np.array_equal(values.astype(np.float32), values, equal_nan=True)
    return max(epsilon, float(np.finfo(np.float32).eps) * is_float32)


def _usual_sizes(sizes: np.ndarray, differs: np.ndarray, entries: int) -> np.ndarray:
    """For each of `entries`, the upper quartile of its sizes where the sides differ.

    Values that are equal are left out, or a mask's -1e9 would hide any change beside it.
    """
    ordered = np.sort(np.where(differs, sizes, np.inf).reshape(-1, entries), 0)
    places = 3 * np.maximum(differs.reshape(-1, entries).sum(0) - 1, 0) // 4
    return ordered[places, np.arange(entries)]


def _relative_errors(
    old: np.ndarray, new: np.ndarray, differs: np.ndarray, epsilon: float, is_call: bool
) -> np.ndarray:
    """As a share of each entry's size, or of its usual size if that is larger, as when it crosses 0."""
    old, new = old.astype(float), new.astype(float)
    sizes = np.nan_to_num(np.maximum(abs(old), abs(new)), posinf=0)
    # A call's result has no steps over which an entry shows its usual size, so its array stands for that.
    usual = _usual_sizes(sizes, differs, 1 if is_call else sizes.shape[2])
    residue = epsilon * min(sizes.max(), 1)  # what is left of a value that should be 0
    errors = np.fmax((abs(old - new) - residue) / np.maximum(sizes, usual), epsilon)
    return np.where(differs, np.where(np.isfinite(old) & np.isfinite(new), errors, np.inf), 0)


def _shown(field: Field | None, other: Field | None) -> str:
    if field is None or field.dtype == OTHER:
        return "an object" if field else "absent"
    if field.dtype == TEXT:
        theirs = other.data if other and other.dtype == TEXT else b""
        text, against = masked([field.data.decode(), theirs.decode()])
        common = next((at for at, pair in enumerate(zip_longest(text, against)) if pair[0] != pair[1]), 0)
        start = max(common - _LONGEST_TEXT // 2, 0)
        end = start + _LONGEST_TEXT
        return repr("..." * bool(start) + text[start:end] + "..." * (len(text) > end))
    if other and other.shape == field.shape and other.dtype not in (TEXT, OTHER, field.dtype):
        return f"of dtype {_dtype(field)}"
    return f"an array of shape {field.shape}" if field.shape else str(as_array([field])[0])


def _split_like(own: Fields, other: Fields) -> Fields:
    """An array is split into its rows where the other side holds those apart, as in a tuple."""
    if own.keys() == other.keys():
        return own
    parents = {name[:at] for name in other for at, character in enumerate(name) if character == "["}
    found: Fields = {}
    for name, field in own.items():
        if name in parents and field.shape and field.data:
            size = len(field.data) // field.shape[0]
            parts = (field.data[start : start + size] for start in range(0, len(field.data), size))
            rows = {f"{name}[{n}]": Field(field.dtype, field.shape[1:], data) for n, data in enumerate(parts)}
            found |= _split_like(rows, other)
        else:
            found[name] = field
    return found


@dataclass
class Column:
    """One field, over the rows in which it has one layout."""

    name: str
    rows: list[int]
    old: list[Field | None]
    new: list[Field | None]
    errors: np.ndarray  # [row, sub-env or 1, entry]; True or infinite where no rounding could explain it
    tolerance: float = 0
    has_entries: bool = False  # both sides have numbers of one shape

    @functools.cached_property
    def largest(self) -> np.ndarray:
        """[row, sub-env or 1]"""
        largest = self.errors.max(2)
        return np.where(largest, np.inf, 0) if largest.dtype == bool else largest

    def difference(self, row: int, sub_env: int, limit: float) -> tuple[str, str, str] | None:
        """The name and both values of the first entry there whose error is beyond `limit`."""
        at, sub_env = self.rows.index(row), min(sub_env, self.errors.shape[1] - 1)
        if not self.largest[at, sub_env] > limit:
            return None
        old, new, name = self.old[at], self.new[at], self.name
        values = [_shown(old, new), _shown(new, old)]
        if old and new and self.has_entries:
            errors = self.errors[at, sub_env]
            entry = sub_env * len(errors) + int(np.argmax(errors if errors.dtype == bool else errors > limit))
            index = tuple(map(int, np.unravel_index(entry, old.shape)))
            name += str(list(index)) if index else ""
            values = [str(as_array([field])[0][index]) for field in (old, new)]
        return name, values[0], values[1]


def _numeric(
    name: str, rows: list[int], old: list[Field], new: list[Field], sub_envs: int, is_call: bool
) -> Column:
    first, second = as_array(old), as_array(new)
    parts = sub_envs if first.shape[1:2] == (sub_envs,) else 1
    first, second = (values.reshape(len(rows), parts, -1) for values in (first, second))
    errors = (first != second) & ((first == first) | (second == second))  # NaN equals NaN
    epsilon = max(_epsilon(old[0].dtype, first), _epsilon(new[0].dtype, second))
    if epsilon and errors.any():
        errors = _relative_errors(first, second, errors, epsilon, is_call)
    return Column(name, rows, [*old], [*new], errors, epsilon**_KEPT_DIGITS, has_entries=True)


def differing(pairs: Sequence[tuple[Row, Row]], sub_envs: int, is_call: bool) -> Iterator[Column]:
    """The columns that are not equal, in the order of their fields."""
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    aligned = [
        (_split_like(old.fields, new.fields), _split_like(new.fields, old.fields)) for old, new in pairs
    ]
    for number, (old, new) in enumerate(aligned):
        for name in old | new:
            groups[name, *(side.get(name, ())[:2] for side in (old, new))].append(number)
    for (key, *_), rows in groups.items():
        name = str(key)
        olds, news = ([aligned[row][side].get(name) for row in rows] for side in (0, 1))
        if olds == news:
            continue
        a, b = olds[0], news[0]
        if a and b and _are_comparable(name, a, b):
            if not a.data:
                continue
            column = _numeric(name, rows, [*filter(None, olds)], [*filter(None, news)], sub_envs, is_call)
        else:
            unequal = np.array([one != other for one, other in zip(olds, news, strict=True)])
            column = Column(name, rows, olds, news, unequal.reshape(-1, 1, 1))
        if column.errors.any():
            yield column
