"""A training run as one safetensors file: named arrays, and a JSON document with a checksum of both."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash

from rlperf._files import PathLike, check_header, document_text, write_atomically

_KIND, _VERSION = "ppo", 2

Arrays = dict[str, np.ndarray]


def _checksum(text: str, arrays: Arrays) -> str:
    digest = xxhash.xxh3_64(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def write(path: PathLike, document: dict[str, Any], arrays: Arrays) -> None:
    text = document_text(_KIND, _VERSION, document)
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    write_atomically(
        path, safetensors.numpy.save(arrays, {"rlperf": text, "checksum": _checksum(text, arrays)})
    )


def read(path: PathLike) -> tuple[dict[str, Any], Arrays]:
    source = Path(path).expanduser()
    source.open("rb").close()  # the library's errors do not name the file
    try:
        with safetensors.safe_open(source, "numpy") as file:
            metadata, arrays = (
                file.metadata() or {},
                {name: file.get_tensor(name) for name in list(file.keys())},
            )
        document = json.loads(metadata.get("rlperf", "null"))
    except (safetensors.SafetensorError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"it is damaged, cut short, or no safetensors file ({error})") from None
    if document is None:
        raise ValueError("PPO.save did not write it; for weights alone, use ActorCritic.load_weights")
    check_header(document, _KIND, _VERSION)
    if metadata.get("checksum") != _checksum(metadata["rlperf"], arrays):
        raise ValueError("it is damaged: its checksum does not match")
    return document, arrays
