"""One step of experience, and a trajectory of them."""

import json
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from rlperf.serialization import envelope, extras, nesting
from rlperf.serialization.conversion import as_array

_OPTIONAL = ("observation", "action", "mask")
_SCALARS = {"reward": np.dtype(np.float64), "terminated": np.dtype(bool), "truncated": np.dtype(bool)}


@dataclass(eq=False)
class Step(envelope.Storable):
    """`observation`, `action` and `mask` are arrays or numbers, dicts and tuples of them, or None."""

    observation: Any = None
    action: Any = None
    mask: Any = None
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    extra: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self, format: str = "safetensors") -> bytes:
        return Trajectory([self])._seal("step", format)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        def build(layouts: dict[str, Any], columns: envelope.Columns) -> Any:
            (step,) = Trajectory._adopt(layouts, columns)
            return cls(**vars(step))

        return envelope.unseal("step", data, build)


class Trajectory(envelope.Storable):
    """Steps stored by column, time first. A field's first value fixes its structure, shapes and dtypes."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self._length = 0
        self._layouts: dict[str, nesting.Layout] = {}
        # Each has spare rows, all zero. "present" has a flag for each optional field.
        self._columns = {name: np.zeros(1, dtype) for name, dtype in _SCALARS.items()}
        self._columns["present"] = np.zeros((1, len(_OPTIONAL)), bool)
        self._extras: dict[int, Any] = {}
        for step in steps:
            self.append(step)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Step]:
        return map(self.__getitem__, range(self._length))

    def __repr__(self) -> str:
        return f"Trajectory({self._length} steps; {', '.join([*self._layouts, *_SCALARS])})"

    def append(self, step: Step) -> None:
        """Copy `step` in. If it does not fit, the trajectory stays as it was."""
        if not isinstance(step, Step):
            raise TypeError(f"expected a Step, got {type(step).__name__}")
        layouts = dict(self._layouts)
        row: dict[str, Any] = {}
        for name in _OPTIONAL:
            if (value := getattr(step, name)) is not None:
                if name not in layouts:
                    layouts[name] = nesting.layout_of(value, name)
                row.update(nesting.leaves(layouts[name], value))
        row.update({name: getattr(step, name) for name in _SCALARS})
        arrays = {name: self._fitted(name, value) for name, value in row.items()}
        extra = extras.pack(step.extra) if step.extra else None

        index = self._length
        if index == len(self._columns["reward"]):
            self._columns = {name: _grown(column) for name, column in self._columns.items()}
        for name, array in arrays.items():
            if name not in self._columns:
                self._columns[name] = np.zeros((len(self._columns["reward"]), *array.shape), array.dtype)
        for name, array in arrays.items():
            self._columns[name][index] = array
        self._columns["present"][index] = [getattr(step, name) is not None for name in _OPTIONAL]
        if extra:
            self._extras[index] = extra
        self._layouts, self._length = layouts, index + 1

    def _fitted(self, name: str, value: Any) -> np.ndarray:
        try:
            array = as_array(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}: {error}") from None
        column = self._columns.get(name)
        if column is None:
            return array
        if array.shape != column.shape[1:]:
            raise ValueError(f"{name} must have shape {column.shape[1:]}, not {array.shape}")
        if array.dtype == column.dtype:
            return array
        with np.errstate(all="ignore"):
            cast = array.astype(column.dtype)
            exact = ((cast == array) & (cast.astype(array.dtype) == array)) | (
                (cast != cast) & (array != array)
            )
        if not exact.all():
            raise ValueError(
                f"{name} is stored as {column.dtype}, which would change these {array.dtype} values"
            )
        return cast

    def __getitem__(self, index: int) -> Step:
        """A copy of one step. Numbers come back as NumPy scalars."""
        if not -self._length <= operator.index(index) < self._length:
            raise IndexError(f"no step {index} in a trajectory of {self._length}")
        index %= self._length
        fields = {name: self._columns[name][index].item() for name in _SCALARS}
        for name, present in zip(_OPTIONAL, self._columns["present"][index], strict=True):
            if present:
                fields[name] = nesting.rebuild(self._layouts[name], lambda c: self._columns[c][index].copy())
        return Step(**fields, extra=extras.unpack(self._extras.get(index)) or {})

    def _column(self, name: str) -> np.ndarray:
        view = self._columns[name][: self._length]
        view.flags.writeable = False
        return view

    def _field(self, name: str) -> Any:
        return nesting.rebuild(self._layouts[name], self._column) if name in self._layouts else None

    # Read-only views, [T, ...]. Where a step lacks a field, its row is zero; where all do, it is None.
    observations = property(lambda self: self._field("observation"))
    actions = property(lambda self: self._field("action"))
    masks = property(lambda self: self._field("mask"))
    rewards = property(lambda self: self._column("reward"))
    terminated = property(lambda self: self._column("terminated"))
    truncated = property(lambda self: self._column("truncated"))

    def to_bytes(self, format: str = "safetensors") -> bytes:
        return self._seal("trajectory", format)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return envelope.unseal("trajectory", data, cls._adopt)

    def _seal(self, kind: str, format: str) -> bytes:
        columns = {name: column[: self._length] for name, column in self._columns.items()}
        if self._extras:
            columns["extra"] = np.frombuffer(json.dumps(list(self._extras.items())).encode(), np.uint8)
        return envelope.seal(kind, self._layouts, columns, format)

    @classmethod
    def _adopt(cls, layouts: dict[str, Any], columns: envelope.Columns) -> Self:
        trajectory, length = cls(), len(columns["reward"])
        if "extra" in columns:
            trajectory._extras = dict(json.loads(columns.pop("extra").tobytes()))
            extras.unpack(list(trajectory._extras.values()))  # fail now, and not when a step is read
        for name, blank in trajectory._columns.items():
            if (columns[name].dtype, columns[name].shape[1:]) != (blank.dtype, blank.shape[1:]):
                raise ValueError(f"the column {name!r} has the wrong dtype or shape")
        if any(len(column) != length for column in columns.values()):
            raise ValueError("the columns differ in length")
        for name, used in zip(_OPTIONAL, columns["present"].T, strict=True):
            if name in layouts or used.any():
                nesting.rebuild(layouts[name], columns.__getitem__)
        trajectory._layouts, trajectory._columns, trajectory._length = dict(layouts), columns, length
        return trajectory


def _grown(column: np.ndarray) -> np.ndarray:
    larger = np.zeros((max(2 * len(column), 1), *column.shape[1:]), column.dtype)
    larger[: len(column)] = column
    return larger
