"""What a stored step or trajectory has around its columns: a version, a description and a checksum."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import xxhash

from rlperf._files import PathLike, check_header, write_atomically
from rlperf._text import bytes_text
from rlperf.serialization import codec
from rlperf.serialization.codec import DecodeError
from rlperf.serialization.dtypes import NAMES

T = TypeVar("T")
Columns = dict[str, np.ndarray]

_VERSION = 1


def _checksum(description: str, columns: Columns) -> str:
    # Over the values and not the bytes of the file, so that JSON may be reformatted on its way.
    shapes = [(name, NAMES[array.dtype], array.shape) for name, array in sorted(columns.items())]
    digest = xxhash.xxh3_64(json.dumps([description, shapes]).encode())
    for name, _, _ in shapes:
        digest.update(columns[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def seal(kind: str, layouts: dict[str, Any], columns: Columns, format: str) -> bytes:
    description = json.dumps({"format": f"rlperf.{kind}", "version": _VERSION, "layouts": layouts})
    return codec.dump(columns, format, {"rlperf": description, "xxh3": _checksum(description, columns)})


def unseal(kind: str, data: Any, build: Callable[[dict[str, Any], Columns], T]) -> T:
    columns, metadata = codec.load(data, with_metadata=True)
    try:
        if "rlperf" not in metadata:
            raise ValueError(f"these are plain tensors, not a {kind}; use decode")
        description = json.loads(metadata["rlperf"])
        check_header(description, kind, _VERSION)
        if metadata["xxh3"] != _checksum(metadata["rlperf"], columns):
            raise ValueError("the checksum does not match, so the data is damaged")
        return build(description["layouts"], columns)
    except codec.DAMAGE as error:
        raise codec.decode_error(error) from None


class Storable:
    def to_bytes(self, format: str = "safetensors") -> bytes:
        raise NotImplementedError

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        raise NotImplementedError

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Write atomically: as JSON if the name ends in .json, and otherwise as safetensors."""
        by_name = "json" if Path(path).suffix.lower() == ".json" else "safetensors"
        write_atomically(path, self.to_bytes(format or by_name))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        import psutil

        source = Path(path).expanduser()
        size = source.stat().st_size
        if 2 * size > psutil.virtual_memory().total:
            raise DecodeError(f"{source}: {bytes_text(size)} is more than half of this machine's memory")
        try:
            return cls.from_bytes(source.read_bytes())
        except DecodeError as error:
            raise DecodeError(f"{source}: {error}") from None
