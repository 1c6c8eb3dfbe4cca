"""Named tensors as safetensors."""

import functools
import json
import math
from typing import Any

import numpy as np
import safetensors

from rlperf.arrays.conversion import row_major
from rlperf.arrays.dtypes import BY_CODE, CODES, Schema, from_buffer, raw_bytes, schema_of

_MAX_HEADER_BYTES = 100_000_000
_compact_json = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode


def recognises(data: bytes | memoryview) -> bool:
    # The header's length comes first, as 64 bits; no text has four zero bytes there.
    return data[4:8] == b"\0\0\0\0"


@functools.lru_cache(16)
def _entries(schema: Schema) -> tuple[list[str], list[str]]:
    """The order of the tensors, and each one's member of the header."""
    names, members, end = [], [], 0
    # The widest first, after a header of whole words, so that every tensor is aligned.
    for name, dtype, shape in sorted(schema, key=lambda tensor: -tensor[1].itemsize):
        start, end = end, end + dtype.itemsize * math.prod(shape)
        names.append(name)
        members.append(_member(name, {"dtype": CODES[dtype], "shape": shape, "data_offsets": (start, end)}))
    return names, members


def _member(name: str, value: Any) -> str:
    return _compact_json({name: value})[1:-1]


def dump(tensors: dict[str, np.ndarray], metadata: dict[str, str] | None) -> bytes:
    """The tensors must be row-major. They are copied once; the library's writer would copy them twice."""
    names, members = _entries(schema_of(tensors))
    if metadata:
        members = [_member("__metadata__", metadata), *members]
    header = ("{" + ",".join(members) + "}").encode()
    header += b" " * (-len(header) % 8)
    if len(header) > _MAX_HEADER_BYTES:
        raise ValueError("the tensors' names and shapes take more than the 100 MB that safetensors allows")
    return b"".join([len(header).to_bytes(8, "little"), header, *[raw_bytes(tensors[n]) for n in names]])


def load(data: bytes) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    # The library checks each size against the bytes that are really there before it allocates.
    try:
        entries = sorted(safetensors.deserialize(data), key=lambda entry: entry[0])
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    tensors = {name: from_buffer(e["data"], BY_CODE[e["dtype"]], e["shape"]) for name, e in entries}
    has_metadata = data.find(b'"__metadata__"', 8, header_end(data)) >= 0
    return tensors, (header_of(data).get("__metadata__") or {}) if has_metadata else {}


def header_end(data: bytes | memoryview) -> int:
    return 8 + int.from_bytes(data[:8], "little")


def header_of(data: bytes | memoryview) -> dict[str, Any]:
    end = header_end(data)
    if end > min(len(data), 8 + _MAX_HEADER_BYTES):
        raise ValueError("the header is cut short, or too large")
    return json.loads(str(data[8:end], "utf-8"))


def view(data: memoryview) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """As `load`, without a copy, which the library offers only for files."""
    header, body = header_of(data), data[header_end(data) :]
    metadata = header.pop("__metadata__", None) or {}
    tensors, position = {}, 0
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, end = entry["data_offsets"]
        if start != position or not start <= end <= len(body):
            raise ValueError(f"the tensor {name!r} is cut short or out of place")
        tensors[name] = row_major(from_buffer(body[start:end], BY_CODE[entry["dtype"]], entry["shape"]))
        position = end
    if position != len(body):
        raise ValueError("there are bytes after the last tensor")
    return tensors, metadata
