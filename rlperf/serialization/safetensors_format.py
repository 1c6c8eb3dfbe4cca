"""Named tensors as safetensors."""

import json

import numpy as np
import safetensors

from rlperf.serialization.dtypes import BY_CODE, NAMES, from_buffer


def recognises(data: bytes) -> bool:
    # The header's length comes first, as 64 bits; no text has four zero bytes there.
    return data[4:8] == b"\0\0\0\0"


def dump(tensors: dict[str, np.ndarray], metadata: dict[str, str] | None) -> bytes:
    """The tensors must be row-major: the library reads their memory as it lies."""
    specs = {
        name: safetensors.TensorSpec(
            dtype=NAMES[array.dtype], shape=array.shape, data_ptr=array.ctypes.data, data_len=array.nbytes
        )
        for name, array in tensors.items()
    }
    return safetensors.serialize(specs, metadata=metadata)


def load(data: bytes, with_metadata: bool) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    # The library checks each size against the bytes that are really there before it allocates.
    try:
        entries = sorted(safetensors.deserialize(data), key=lambda entry: entry[0])
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    tensors = {name: from_buffer(e["data"], BY_CODE[e["dtype"]], e["shape"]) for name, e in entries}
    if not with_metadata:
        return tensors, {}
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return tensors, header.get("__metadata__") or {}
