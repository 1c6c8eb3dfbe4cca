"""One step of experience, and a trajectory of them."""

import json
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from rlperf.arrays.conversion import row_major
from rlperf.serialization import envelope, nesting, step_plans
from rlperf.serialization import extras as extra_data
from rlperf.serialization.columns import Column, exactly
from rlperf.serialization.formats import Tensors
from rlperf.serialization.step_plans import OPTIONAL, OUTCOMES
from rlperf.serialization.text import as_leaf, is_text


@dataclass(eq=False)
class Step(envelope.Storable):
    """`observation`, `action` and `mask` are arrays, numbers or text, dicts and tuples of them, or None.

    `reward`, `terminated` and `truncated` are numbers, or arrays for a vector env.
    """

    observation: Any = None
    action: Any = None
    mask: Any = None
    reward: Any = 0.0
    terminated: Any = False
    truncated: Any = False
    extra: dict[str, Any] = field(default_factory=dict)

    def to_bytes(self, format: str = "safetensors") -> bytes:
        def general() -> bytes:
            return Trajectory([self])._seal("step", format)

        return step_plans.write(self, general) if format == "safetensors" else general()

    @classmethod
    def from_bytes(cls, data: Any) -> Self:
        def build(layouts: dict[str, Any], columns: Tensors) -> Any:
            (step,) = Trajectory._adopt(layouts, columns)
            return vars(step)

        def general() -> dict[str, Any]:
            return envelope.read("step", data, build, copy=False)  # reading the step copies it

        return cls(**(general() if isinstance(data, str) else step_plans.read(data, general)))


class Trajectory(envelope.Storable):
    """Steps stored by column, time first. A field's first value fixes its structure, shapes and dtypes."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self._length = 0
        self._layouts: dict[str, nesting.Layout] = {}
        self._columns = {name: Column(name, np.zeros(1, dtype)) for name, dtype in OUTCOMES.items()}
        self._present = np.zeros((1, len(OPTIONAL)), bool)  # as long as the columns, spare rows included
        self._extras: dict[int, Any] = {}
        for step in steps:
            self.append(step)

    @classmethod
    def from_arrays(
        cls,
        observations: Any = None,
        actions: Any = None,
        masks: Any = None,
        rewards: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        extras: Sequence[dict[str, Any]] | None = None,
        *,
        copy: bool = True,
    ) -> Self:
        """From whole `[T, ...]` arrays, or dicts and tuples of them. `extras` has a dict for each step.

        Rewards or flags that are left out are zero. With `copy=False`, an array is shared where it
        can be, and must not change afterwards.
        """
        layouts: dict[str, nesting.Layout] = {}
        given: dict[str, Any] = {}
        for name, value in zip(OPTIONAL, (observations, actions, masks), strict=True):
            if value is not None:
                layouts[name] = nesting.layout_of(value, name)
                given.update(nesting.leaves(layouts[name], value))
        outcomes = zip(OUTCOMES, (rewards, terminated, truncated), strict=True)
        given.update({name: value for name, value in outcomes if value is not None})
        columns = {}
        for name, value in given.items():
            array = as_leaf(value, name)
            array = exactly(array, OUTCOMES.get(name, array.dtype), name)
            columns[name] = array.copy() if copy else row_major(array)
        length = _common_length(columns)
        shape = next((columns[name].shape for name in reversed(OUTCOMES) if name in columns), (length,))
        columns |= {name: np.zeros(shape, dtype) for name, dtype in OUTCOMES.items() if name not in columns}
        columns["present"] = np.zeros((length, len(OPTIONAL)), bool)
        for name in layouts:
            columns["present"][:, OPTIONAL.index(name)] = True
        trajectory = cls._adopt(layouts, columns)
        if extras is not None:
            if len(extras) != length or not all(isinstance(extra, Mapping) for extra in extras):
                raise ValueError(f"extras must be a list of {length} dicts, one for each step")
            trajectory._extras = {t: extra_data.pack(extra) for t, extra in enumerate(extras) if extra}
        return trajectory

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Step]:
        return map(self.__getitem__, range(self._length))

    def __copy__(self) -> Self:
        """Two that shared their spare rows would overwrite each other's steps."""
        return deepcopy(self)

    def __repr__(self) -> str:
        return f"Trajectory({self._length} steps; {', '.join([*self._layouts, *OUTCOMES])})"

    def append(self, step: Step) -> None:
        """Copy `step` in. If it does not fit, the trajectory stays as it was."""
        if not isinstance(step, Step):
            raise TypeError(f"expected a Step, got {type(step).__name__}")
        index, layouts, columns = self._length, self._layouts, self._columns
        if index == len(self._present):
            self._grow()
        try:
            if not index:
                self._shape_outcomes(step)
            # Unrolled, since this runs at every step of an env.
            if step.observation is not None:
                self._put(index, 0, "observation", step.observation)
            if step.action is not None:
                self._put(index, 1, "action", step.action)
            if step.mask is not None:
                self._put(index, 2, "mask", step.mask)
            # A default leaves the row zero, whatever its shape.
            reward = self._columns["reward"]
            if not (reward.shape and _is_default(step.reward)):
                reward.put(index, step.reward)
            if step.terminated is not False:
                self._columns["terminated"].put(index, step.terminated)
            if step.truncated is not False:
                self._columns["truncated"].put(index, step.truncated)
            if step.extra:
                self._extras[index] = extra_data.pack(step.extra)
        except BaseException:
            self._layouts, self._columns = layouts, columns
            self._present[index] = False
            for column in columns.values():
                column.clear(index)
            raise
        self._length = index + 1

    def _put(self, index: int, position: int, name: str, value: Any) -> None:
        layout = self._layouts.get(name)
        if layout is None:
            layout = self._add_field(name, value)
        if type(layout) is str:
            self._columns[layout].put(index, value)
        else:
            for leaf_name, leaf in nesting.leaves(layout, value):
                self._columns[leaf_name].put(index, leaf)
        self._present[index, position] = True

    def _blank(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Column:
        return Column(name, np.zeros((len(self._present), *shape), dtype))

    # These two replace the dicts and never change them, so that `append` can put the old ones back.

    def _add_field(self, name: str, value: Any) -> nesting.Layout:
        layout, columns = nesting.layout_of(value, name), dict(self._columns)
        for leaf_name, leaf in nesting.leaves(layout, value):
            array = as_leaf(leaf, leaf_name)
            columns[leaf_name] = self._blank(leaf_name, array.shape, array.dtype)
        self._layouts, self._columns = self._layouts | {name: layout}, columns
        return layout

    def _shape_outcomes(self, step: Step) -> None:
        """Each takes the shape of its first value; one left at its default takes that of a flag."""
        shapes = {
            name: as_leaf(value, name).shape
            for name in OUTCOMES
            if not _is_default(value := getattr(step, name))
        }
        of_flags = shapes.get("terminated") or shapes.get("truncated", ())
        for name, dtype in OUTCOMES.items():
            if (shape := shapes.get(name, of_flags)) != self._columns[name].shape:
                self._columns = self._columns | {name: self._blank(name, shape, dtype)}

    def _grow(self) -> None:
        capacity = max(2 * self._length, 1)
        for column in self._columns.values():
            column.grow(capacity)
        present = np.zeros((capacity, len(OPTIONAL)), bool)
        present[: self._length] = self._present
        self._present = present

    def __getitem__(self, index: int) -> Step:
        """A copy of one step. Numbers come back as NumPy scalars."""
        if not -self._length <= operator.index(index) < self._length:
            raise IndexError(f"no step {index} in a trajectory of {self._length}")
        index %= self._length
        outcomes = {name: self._columns[name].copy_of(index) for name in OUTCOMES}
        fields = {name: value if value.ndim else value.item() for name, value in outcomes.items()}
        for name, present in zip(OPTIONAL, self._present[index].tolist(), strict=True):
            if present:
                fields[name] = nesting.rebuild(self._layouts[name], lambda c: self._columns[c].copy_of(index))
        return Step(**fields, extra=extra_data.unpack(self._extras.get(index)) or {})

    def _column(self, name: str) -> np.ndarray:
        view = self._columns[name].rows[: self._length]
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
    def from_bytes(cls, data: Any, *, copy: bool = True) -> Self:
        """With `copy=False`, a buffer is shared and must not change afterwards. `bytes` always are."""
        return envelope.read("trajectory", data, cls._adopt, copy)

    def _seal(self, kind: str, format: str) -> bytes:
        columns = {name: column.rows[: self._length] for name, column in self._columns.items()}
        # Version 1 wherever it will do, so that older releases can read it.
        needs_2 = any(map(is_text, columns.values())) or any(columns[name].ndim > 1 for name in OUTCOMES)
        columns["present"] = self._present[: self._length]
        if self._extras:
            document = json.dumps(list(self._extras.items()))
            columns["extra"] = np.frombuffer(document.encode(), np.uint8)
            needs_2 = needs_2 or extra_data.holds_objects(document)
        return envelope.seal(kind, 2 if needs_2 else 1, self._layouts, columns, format)

    @classmethod
    def _adopt(cls, layouts: dict[str, Any], columns: Tensors) -> Self:
        trajectory = cls()
        if "extra" in columns:
            trajectory._extras = dict(json.loads(columns.pop("extra").tobytes()))
            extra_data.unpack(list(trajectory._extras.values()))  # fail now, and not when a step is read
        length, present = _common_length(columns), columns.pop("present")
        if (present.dtype, present.shape[1:]) != (bool, (len(OPTIONAL),)):
            raise ValueError("the column 'present' has the wrong dtype or shape")
        for name, dtype in OUTCOMES.items():
            if columns[name].dtype != dtype:
                raise ValueError(f"the column {name!r} has the wrong dtype")
        for position, name in enumerate(OPTIONAL):
            if name in layouts or np.count_nonzero(present[:, position]):
                nesting.rebuild(layouts[name], columns.__getitem__)
        trajectory._columns = {name: Column(name, rows) for name, rows in columns.items()}
        trajectory._layouts, trajectory._present, trajectory._length = dict(layouts), present, length
        return trajectory


def _is_default(outcome: Any) -> bool:
    return type(outcome) in (bool, int, float) and not outcome


def _common_length(columns: Tensors) -> int:
    lengths = {array.shape[:1] for array in columns.values()}
    if len(lengths) > 1 or () in lengths:
        shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in columns.items())
        raise ValueError(f"every array needs time as its first axis, with one length; got {shapes}")
    return lengths.pop()[0] if lengths else 0
