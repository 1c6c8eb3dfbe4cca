"""A step as safetensors, quickly. A stream's steps share one header, apart from its checksum.

So the first step of a kind goes the general way, and leaves a plan: that header, and where each tensor lies.
"""

import json
import struct
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import xxhash

from rlperf.arrays.conversion import as_array
from rlperf.arrays.dtypes import BY_CODE, raw_bytes
from rlperf.serialization import envelope, extras, nesting, safetensors_format
from rlperf.serialization.formats import DAMAGE
from rlperf.serialization.text import is_packed_text

OPTIONAL = ("observation", "action", "mask")
OUTCOMES = {"reward": np.dtype(np.float64), "terminated": np.dtype(bool), "truncated": np.dtype(bool)}

Buffer = bytes | memoryview

_MOST_PLANS, _LONGEST_HEADER = 256, 2**16
_BEFORE_CHECKSUM, _CHECKSUM_LENGTH = b'"xxh3":"', 16
_REWARDS, _FLAGS = (float, np.float32, np.float64), (bool, np.bool_)
_pack_reward = struct.Struct("<d").pack


class _Tensor(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]  # of one step's value
    start: int
    end: int


class _Plan:
    def __init__(self, data: Buffer) -> None:
        """From a step that has been encoded or decoded without an error."""
        header, end = safetensors_format.header_of(data), safetensors_format.header_end(data)
        metadata, (self.before, _, self.after) = header.pop("__metadata__"), _split(data)
        self.size, self.layouts = len(data), json.loads(metadata["rlperf"])["layouts"]
        self.tensors = [  # in the checksum's order
            _Tensor(
                name,
                BY_CODE[one["dtype"]],
                tuple(one["shape"][1:]),
                *(end + at for at in one["data_offsets"]),
            )
            for name, one in sorted(header.items())
        ]
        self.stored_order = [one.name for one in sorted(self.tensors, key=lambda one: (one.start, one.end))]
        self.present = next(bytes(data[one.start : one.end]) for one in self.tensors if one.name == "present")
        schema = tuple((one.name, one.dtype, tuple(header[one.name]["shape"])) for one in self.tensors)
        self.preamble = envelope.preamble(metadata["rlperf"], schema)

    def write(self, buffers: dict[str, Any]) -> bytes:
        buffers["present"], digest = self.present, xxhash.xxh3_64(self.preamble)
        for one in self.tensors:
            digest.update(buffers[one.name])
        head = self.before, digest.hexdigest().encode(), self.after
        return b"".join([*head, *map(buffers.__getitem__, self.stored_order)])

    def read(self, data: Buffer, checksum: bytes) -> dict[str, Any] | None:
        """The step's fields, or None if the data is not what the plan is for."""
        if len(data) != self.size:
            return None
        digest, view = xxhash.xxh3_64(self.preamble), memoryview(data)
        leaves: dict[str, Any] = {}
        for name, dtype, shape, start, end in self.tensors:
            digest.update(view[start:end])
            if name == "present":
                if data[start:end] != self.present:
                    return None
            elif dtype.kind == "b" and bytes(data[start:end]).translate(None, b"\0\1"):
                return None
            elif name == "extra":
                leaves[name] = bytes(data[start:end])
            else:
                value = np.ndarray(shape, dtype, data, start)
                leaves[name] = value.copy() if shape else value.item() if name in OUTCOMES else value[()]
        if digest.hexdigest().encode() != checksum:
            return None
        fields = {name: leaves[name] for name in OUTCOMES}
        for name, is_present in zip(OPTIONAL, self.present, strict=True):
            if is_present:
                fields[name] = nesting.rebuild(self.layouts[name], leaves.__getitem__)
        if "extra" in leaves:
            fields["extra"] = extras.unpack(dict(json.loads(leaves["extra"])).get(0)) or {}
        return fields


_for_writing: dict[Hashable, _Plan] = {}
_for_reading: dict[Hashable, _Plan] = {}


def _split(data: Buffer) -> tuple[bytes, bytes, bytes]:
    """The header before its checksum, the checksum, and the header after it."""
    header = bytes(data[: min(safetensors_format.header_end(data), _LONGEST_HEADER)])
    before, found, rest = header.partition(_BEFORE_CHECKSUM)
    return before + found, rest[:_CHECKSUM_LENGTH], rest[_CHECKSUM_LENGTH:]


def _remember(plans: dict[Hashable, _Plan], key: Hashable, data: Buffer) -> None:
    is_safetensors = safetensors_format.recognises(data)
    if (
        is_safetensors
        and safetensors_format.header_end(data) < _LONGEST_HEADER
        and _BEFORE_CHECKSUM in _split(data)[0]
    ):
        plan = _Plan(data)
        if not any(is_packed_text(one.name) for one in plan.tensors):
            if len(plans) >= _MOST_PLANS:
                plans.clear()
            plans[key] = plan


def _flatten(value: Any, name: str, buffers: dict[str, Any], depth: int = 0) -> Hashable:
    """Add a value's arrays to `buffers`. Returns all that decides its part of the header."""
    if type(value) is not np.ndarray:
        nesting.check_depth(depth)
        if type(value) is dict:
            names = nesting.member_names(value, name)
            return dict, *[
                (key, _flatten(item, names[key], buffers, depth + 1)) for key, item in value.items()
            ]
        if isinstance(value, tuple):
            return tuple, *[
                _flatten(item, f"{name}/{at}", buffers, depth + 1) for at, item in enumerate(value)
            ]
    array = as_array(value)
    buffers[name] = raw_bytes(array if array.flags.c_contiguous else array.copy())
    return array.dtype, array.shape


def _kind_of(step: Any, buffers: dict[str, Any]) -> Hashable:
    """Raises TypeError or ValueError for a step that has to go the general way, as one with text does."""
    reward, terminated, truncated = step.reward, step.terminated, step.truncated
    kind: list[Hashable] = [
        None if (value := getattr(step, name)) is None else _flatten(value, name, buffers)
        for name in OPTIONAL
    ]
    is_small_int = type(reward) is int and abs(reward) < 2**53
    if (
        (type(reward) in _REWARDS or is_small_int)
        and type(terminated) in _FLAGS
        and type(truncated) in _FLAGS
    ):
        buffers["reward"] = _pack_reward(reward)
        buffers["terminated"], buffers["truncated"] = (
            b"\1" if terminated else b"\0",
            b"\1" if truncated else b"\0",
        )
    else:  # a vector env's
        for name, dtype in OUTCOMES.items():
            array = as_array(getattr(step, name))
            if not array.ndim or array.dtype.kind != dtype.kind:
                raise TypeError(f"{name} needs a check")
            kind.append(_flatten(array.astype(dtype, copy=False), name, buffers))
    if step.extra:
        document = json.dumps([(0, extras.pack(step.extra))])
        buffers["extra"] = document.encode()
        kind += len(document), extras.holds_objects(document)
    return tuple(kind)


def write(step: Any, general: Callable[[], bytes]) -> bytes:
    buffers: dict[str, Any] = {}
    try:
        kind = _kind_of(step, buffers)
    except (TypeError, ValueError):
        kind = None
    if plan := _for_writing.get(kind):
        return plan.write(buffers)
    data = general()
    if kind:
        _remember(_for_writing, kind, data)
    return data


def read(data: Any, general: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if type(data) is not bytes:
        if not ((data := memoryview(data)).c_contiguous and data.nbytes):
            return general()
        data = data.cast("B")
    before, checksum, after = _split(data)
    plan = _for_reading.get((before, after))
    try:
        fields = plan and plan.read(data, checksum)
    except DAMAGE:  # the general way says what is wrong
        fields = None
    if fields:
        return fields
    fields = general()
    if not plan:
        _remember(_for_reading, (before, after), data)
    return fields
