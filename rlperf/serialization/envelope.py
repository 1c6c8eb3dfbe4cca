"""What a step, trajectory or nested dict has around its tensors: a version, a description and a checksum."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import xxhash

from rlperf._files import PathLike, check_header, write_atomically
from rlperf._text import bytes_text
from rlperf.arrays.dtypes import NAMES, Schema, raw_bytes, schema_of
from rlperf.serialization import formats, text
from rlperf.serialization.formats import DecodeError, Tensors

T = TypeVar("T")
Build = Callable[[dict[str, Any], Tensors], T]  # from the layouts and the leaves

_NEWEST = {"step": 2, "trajectory": 2, "nested": 1}


@functools.lru_cache(16)
def preamble(description: str, schema: Schema) -> bytes:
    return json.dumps([description, [(name, NAMES[dtype], shape) for name, dtype, shape in schema]]).encode()


def _checksum(description: str, tensors: Tensors) -> str:
    # Over the values and not the bytes of the file, so that JSON may be reformatted on its way.
    schema = schema_of(tensors)
    digest = xxhash.xxh3_64(preamble(description, schema))
    for name, _, _ in schema:
        digest.update(raw_bytes(tensors[name]))
    return digest.hexdigest()


def seal(kind: str, version: int, layouts: dict[str, Any], leaves: Tensors, format: str) -> bytes:
    description = json.dumps({"format": f"rlperf.{kind}", "version": version, "layouts": layouts})
    tensors = text.pack(leaves)
    return formats.dump(tensors, format, {"rlperf": description, "xxh3": _checksum(description, tensors)})


def unseal(kind: str, tensors: Tensors, metadata: dict[str, str], build: Build[T]) -> T:
    try:
        if "rlperf" not in metadata:
            plain = f"these are plain tensors, not a {kind}; use decode"
            raise ValueError("the metadata that holds the nesting is missing" if kind == "nested" else plain)
        description = json.loads(metadata["rlperf"])
        check_header(description, kind, _NEWEST[kind])
        if metadata["xxh3"] != _checksum(metadata["rlperf"], tensors):
            raise ValueError("the checksum does not match, so the data is damaged")
        return build(description["layouts"], text.unpack(tensors))
    except formats.DAMAGE as error:
        raise formats.decode_error(error) from None


def read(kind: str, data: Any, build: Build[T], copy: bool) -> T:
    """`build` gets views of `data`; with `copy`, of a copy wherever `data` could change."""
    return unseal(kind, *formats.view(formats.as_bytes(data) if copy else data), build)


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
