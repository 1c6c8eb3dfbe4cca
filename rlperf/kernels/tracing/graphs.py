"""Following an MLX graph number by number.

Each of its arrays becomes one of NumPy's: of constants, or else of scalars. So NumPy does all the slicing and
broadcasting, and no axis has to be known as that of the envs. The other envs' inputs are ELSEWHERE.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from rlperf.kernels.tracing.scalars import ELSEWHERE, Number, Program, Scalar, Untraceable, c_type

# These two are in the order of MLX's numbers.
_REDUCTIONS = "LogicalAnd", "LogicalOr", "Add", "Multiply", "Minimum", "Maximum"
_UPDATES = "Maximum", "Minimum", "Add", "Multiply", None  # of a scan, a scatter or a slice; the last replaces
_RESHAPES = {
    "Reshape",
    "Squeeze",
    "ExpandDims",
    "Flatten",
    "Unflatten",
    "Full",
    "Copy",
    "Contiguous",
    "StopGradient",
}
# How constants are folded, where MLX's function is not the primitive's name in lower case.
_FUNCTIONS = {"Select": "where", "Sqrt False": "sqrt", "Sqrt True": "rsqrt", "Equal False": "equal"}
_FUNCTIONS |= {"Log 0": "log2", "Log 1": "log10", "Log 2": "log"}
_FUNCTIONS |= {
    f"BitwiseBinary {at}": name
    for at, name in enumerate(["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"])
}
_BY_PLAIN_NAME = {name.replace("_", ""): name for name in dir(mx)}


class Step(NamedTuple):
    """One primitive."""

    name: str
    arguments: list[Any]
    inputs: list[np.ndarray]
    dtypes: list[str]  # of the inputs
    shape: tuple[int, ...]  # this and the next are of its first output
    dtype: str


def _dtype(dtype: mx.Dtype) -> str:
    c_type(name := str(dtype).rpartition(".")[2])
    return name


def _is_constant(*arrays: np.ndarray) -> bool:
    return all(array.dtype != object for array in arrays)


def _array(values: Sequence[Scalar], shape: Sequence[int]) -> np.ndarray:
    return np.array(values, object).reshape(shape)


def _slices(start: Sequence[int], stop: Sequence[int], stride: Sequence[int]) -> tuple[slice, ...]:
    return tuple(map(slice, start, stop, stride))


class _Follower:
    def __init__(self) -> None:
        self._program = Program()

    def _each(self, name: str, dtype: str, *arrays: np.ndarray) -> np.ndarray:
        operation = self._program.operation(name, dtype)
        if _is_constant(*arrays):
            function = getattr(mx, _FUNCTIONS.get(name) or _BY_PLAIN_NAME[name.lower()])
            return np.array(function(*(mx.array(array) for array in arrays)))
        return np.asarray(np.frompyfunc(operation, len(arrays), 1)(*arrays), object)

    def outputs(self, step: Step) -> Sequence[np.ndarray]:
        (name, arguments, inputs, dtypes, shape, dtype), each = step, self._each
        match name:
            case _ if name in _RESHAPES:
                return [inputs[0].reshape(shape)]
            case "Split":
                return np.split(inputs[0], *arguments)
            case "DivMod":
                return [each(part, dtype, *inputs) for part in ("FloorDivide", "Remainder")]
            case "RandomBits":
                raise ValueError(
                    "mx.random would repeat its numbers at every step; draw with `uniform` instead"
                )
            case _ if own := getattr(self, f"_{name.lower()}", None):
                return [own(step)]
        return [each(" ".join([name, *map(str, arguments)]), dtypes[-1] if dtypes else dtype, *inputs)]

    def _broadcast(self, step: Step) -> np.ndarray:
        return np.broadcast_to(step.inputs[0], step.shape)

    def _transpose(self, step: Step) -> np.ndarray:
        return step.inputs[0].transpose(*step.arguments)

    def _slice(self, step: Step) -> np.ndarray:
        return step.inputs[0][_slices(*step.arguments)]

    def _concatenate(self, step: Step) -> np.ndarray:
        return np.concatenate(step.inputs, *step.arguments)

    def _arange(self, step: Step) -> np.ndarray:
        return np.array(mx.arange(*step.arguments).astype(getattr(mx, step.dtype)))

    def _pad(self, step: Step) -> np.ndarray:
        (axes, before, _), (inner, padding) = step.arguments, step.inputs
        padded, starts = (
            np.full(step.shape, padding, np.result_type(inner, padding)),
            dict(zip(axes, before, strict=True)),
        )
        padded[
            tuple(slice(starts.get(at, 0), starts.get(at, 0) + size) for at, size in enumerate(inner.shape))
        ] = inner
        return padded

    def _astype(self, step: Step) -> np.ndarray:
        if _is_constant(*step.inputs):
            return step.inputs[0].astype(step.dtype)
        convert = functools.partial(self._program.converted, old=step.dtypes[0], new=step.dtype)
        return np.asarray(np.frompyfunc(convert, 1, 1)(*step.inputs), object)

    def _folded(self, name: str, dtype: str, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Its running result along the first axis."""
        rows = rows.astype(dtype) if _is_constant(rows) else rows
        return itertools.accumulate(
            (rows[at, ...] for at in range(len(rows))), functools.partial(self._each, name, dtype)
        )

    def _reduce(self, step: Step) -> np.ndarray:
        kind, axes = step.arguments
        (values,), name = step.inputs, _REDUCTIONS[kind]
        if step.dtype != step.dtypes[0]:
            values = self._astype(step)
        *_, last = self._folded(
            name, step.dtype, np.moveaxis(values, axes, range(len(axes))).reshape(-1, *step.shape)
        )
        return last

    def _scan(self, step: Step) -> np.ndarray:
        kind, axis, is_reversed, is_inclusive = step.arguments
        if not (is_inclusive and (name := _UPDATES[kind])):
            raise Untraceable("uses a Scan that is exclusive, or of logarithms")
        order = slice(None, None, -1 if is_reversed else 1)
        rows = list(self._folded(name, step.dtype, np.moveaxis(step.inputs[0], axis, 0)[order]))
        return np.stack(rows[order], axis)

    def _argreduce(self, step: Step) -> np.ndarray:
        is_max, axis = step.arguments
        rows, dtype = np.moveaxis(step.inputs[0], axis, 0)[..., None], step.dtypes[0]
        best, where = rows[0], np.zeros(rows[0].shape, step.dtype)
        for at, row in enumerate(rows[1:], 1):
            wins = self._each("Greater" if is_max else "Less", dtype, row, best)
            best = self._each("Select", dtype, wins, row, best)
            where = self._each("Select", step.dtype, wins, np.array(at, step.dtype), where)
        return where.reshape(step.shape)

    def _matmul(self, step: Step) -> np.ndarray:
        left, right = step.inputs
        products = self._each("Multiply", step.dtype, left[..., None], right[..., None, :, :])
        *_, last = self._folded("Add", step.dtype, np.moveaxis(products, -2, 0))
        return last

    def _candidates(
        self, shape: Sequence[int], index: Sequence[Any]
    ) -> tuple[tuple[Any, ...], Number | None]:
        """For an index of the first axes: the part that its constants choose, and the flat place in that."""
        place, program = None, self._program
        for one, size in zip(index, shape, strict=False):
            if isinstance(one, Number):
                own = program.place(one, size)
                place = program.number("int32", "{0} * {1} + {2}", place, str(size), own) if place else own
        return tuple(slice(None) if isinstance(one, Number) else int(one) for one in index), place

    def _read(self, source: np.ndarray, index: Sequence[Any], dtype: str) -> list[Scalar]:
        chosen, place = self._candidates(source.shape, index)
        columns = source[(*chosen, ...)].reshape(-1, math.prod(source.shape[len(index) :])).T
        if place is ELSEWHERE:
            return [ELSEWHERE] * len(columns)
        return [self._program.looked_up(own, place, dtype) if place else own[0] for own in columns.tolist()]

    def _write(
        self, target: np.ndarray, index: Sequence[Any], new: np.ndarray, how: str | None, dtype: str
    ) -> None:
        chosen, place = self._candidates(target.shape, index)
        old = target[(*chosen, ...)]
        new = self._each(how, dtype, old, new) if how else new
        if place:
            axes = old.shape[: old.ndim - (target.ndim - len(index))]
            places = np.arange(math.prod(axes)).reshape(*axes, *[1] * (old.ndim - len(axes)))
            new = self._each(
                "Select", dtype, self._each("Equal False", "int32", _array([place], ()), places), new, old
            )
        old[...] = new

    def _indexed(self, array: np.ndarray, axes: Sequence[int], sizes: Sequence[int], name: str) -> np.ndarray:
        """With those axes first. `sizes` are of what each index stands for."""
        if list(sizes) != [1 if at in axes else size for at, size in enumerate(array.shape)]:
            raise Untraceable(f"uses a {name} of windows")
        return np.moveaxis(array, axes, range(len(axes)))

    def _gather(self, step: Step) -> np.ndarray:
        (source, *indices), (axes, sizes) = step.inputs, step.arguments
        source = self._indexed(source, axes, sizes, step.name)
        if _is_constant(*indices):
            return np.asarray(source[tuple(indices)], source.dtype).reshape(step.shape)
        found = [
            self._read(source, index, step.dtype)
            for index in zip(*(one.flat for one in indices), strict=True)
        ]
        return _array([*itertools.chain(*found)], step.shape)

    def _along(self, indices: np.ndarray, axis: int) -> Iterator[tuple[tuple[int, ...], list[Any]]]:
        for at in np.ndindex(indices.shape):
            yield at, [indices[at] if own == axis else place for own, place in enumerate(at)]

    def _gatheraxis(self, step: Step) -> np.ndarray:
        source, indices = step.inputs
        return _array(
            [self._read(source, index, step.dtype)[0] for _, index in self._along(indices, *step.arguments)],
            step.shape,
        )

    def _scatter(self, step: Step) -> np.ndarray:
        (kind, axes), (target, *indices, updates) = step.arguments, step.inputs
        target = target.astype(object)
        view = self._indexed(target, axes, updates.shape[-target.ndim :], step.name)
        rows = updates.reshape(-1, *view.shape[len(axes) :])
        for at, index in enumerate(zip(*(one.flat for one in indices), strict=True)):
            self._write(view, index, rows[at, ...], _UPDATES[kind], step.dtype)
        return target

    def _scatteraxis(self, step: Step) -> np.ndarray:
        (replaces, axis), (target, indices, updates) = step.arguments, step.inputs
        target = target.astype(object)
        for at, index in self._along(indices, axis):
            self._write(
                target, index, np.asarray(updates[at], updates.dtype), None if replaces else "Add", step.dtype
            )
        return target

    def _sliceupdate(self, step: Step) -> np.ndarray:
        target, new = step.inputs
        target, chosen = target.astype(np.result_type(target, new)), _slices(*step.arguments[-3:])
        how = _UPDATES[step.arguments[0]] if len(step.arguments) > 3 else None
        target[chosen] = self._each(how, step.dtype, target[chosen], new) if how else new
        return target


def follow(
    function: Callable[..., Sequence[mx.array]], inputs: Sequence[np.ndarray], dtypes: Sequence[str]
) -> list[np.ndarray]:
    """Its outputs, given arrays of scalars. Raises Untraceable, or what `function` does."""
    records: list[dict[str, Any]] = []
    zeros = (mx.zeros(array.shape, getattr(mx, dtype)) for array, dtype in zip(inputs, dtypes, strict=True))
    try:
        mx.export_function(records.append, function, *zeros)
    except ValueError as error:
        if "for primitive " not in str(error):
            raise
        raise Untraceable(f"uses MLX's {str(error).rpartition(' ')[2]}") from None
    parts = {record["type"]: record for record in records}
    known = {name: array for (name, *_), array in zip(parts["inputs"]["inputs"], inputs, strict=True)}
    known |= {name: np.array(array) for name, array in parts["constants"]["constants"] if _dtype(array.dtype)}
    follower = _Follower()
    for record in (record for record in records if record["type"] == "primitive"):
        names, shapes, kinds = zip(*record["outputs"], strict=True)
        given = (
            [known[name] for name, *_ in record["inputs"]],
            [_dtype(kind) for *_, kind in record["inputs"]],
        )
        step = Step(record["name"], record["arguments"], *given, shapes[0], _dtype(kinds[0]))
        known |= zip(names, follower.outputs(step), strict=True)
    return [known[name] for name, *_ in parts["outputs"]["outputs"]]
