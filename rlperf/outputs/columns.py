"""Two recordings side by side: for each field, by how much each of its entries differs in each row."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rlperf.outputs.fields import TEXT, Field, Row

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


def _epsilon(dtype: str, values: np.ndarray) -> float:
    """0 where there is no rounding."""
    if values.dtype.kind != "f":
        return 0
    # An env that computes in float32 often returns its reward as a Python float.
    is_widened = values.itemsize > 4 and np.array_equal(values.astype(np.float32), values, equal_nan=True)
    is_float32 = is_widened and (values % 1 > 0).any()
    return (
        _BFLOAT16_EPSILON if dtype == "bfloat16" else float(np.finfo("f" if is_float32 else values.dtype).eps)
    )


def _relative_errors(old: np.ndarray, new: np.ndarray, epsilon: float, axes: tuple[int, ...]) -> np.ndarray:
    """As a share of each entry's size, or of its usual size along `axes` if that is larger."""
    sizes = np.nan_to_num(np.maximum(abs(old), abs(new)), posinf=0).astype(float)
    usual = np.quantile(sizes, 0.75, axes, keepdims=True)
    residue = epsilon * min(sizes.max(), 1)  # what is left of a value that should be 0
    errors = (abs(old.astype(float) - new) - residue) / np.maximum(sizes, usual)
    return np.where(np.isfinite(old) & np.isfinite(new), np.fmax(errors, epsilon), np.inf)


def _shown(field: Field | None) -> str:
    if field is None:
        return "absent"
    if field.dtype == TEXT:
        text = field.data.decode()
        return repr(text[:_LONGEST_TEXT] + "..." * (len(text) > _LONGEST_TEXT))
    return f"an array of shape {field.shape}" if field.shape else str(as_array([field])[0])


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
        values = [_shown(old), _shown(new)]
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
        # A call's result has no steps over which an entry shows its usual size, so its array stands for that.
        axes = (0, 1, 2) if is_call else (0, 1)
        errors = np.where(errors, _relative_errors(first * 1.0, second * 1.0, epsilon, axes), 0)
    return Column(name, rows, [*old], [*new], errors, epsilon**_KEPT_DIGITS, has_entries=True)


def differing(pairs: Sequence[tuple[Row, Row]], sub_envs: int, is_call: bool) -> Iterator[Column]:
    """The columns that are not equal, in the order of their fields."""
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for number, (old, new) in enumerate(pairs):
        for name in old.fields | new.fields:
            groups[name, *(row.fields.get(name, ())[:2] for row in (old, new))].append(number)
    for (key, *_), rows in groups.items():
        name = str(key)
        olds, news = ([pairs[row][side].fields.get(name) for row in rows] for side in (0, 1))
        if olds == news:
            continue
        a, b = olds[0], news[0]
        if a and b and a.shape == b.shape and TEXT not in (a.dtype, b.dtype):
            if not a.data:
                continue
            column = _numeric(name, rows, [*filter(None, olds)], [*filter(None, news)], sub_envs, is_call)
        else:
            unequal = np.array([one != other for one, other in zip(olds, news, strict=True)])
            column = Column(name, rows, olds, news, unequal.reshape(-1, 1, 1))
        if column.errors.any():
            yield column
