"""The envelope of every jaxnn file: safetensors arrays, with a version and a JSON description."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jaxnn.runtime.atomic import PathLike, write_atomically

FORMAT_VERSION = 2
Arrays = dict[str, np.ndarray]
_MOST_HEADER_BYTES = 10_000_000  # safetensors refuses ten times this.
_HEADER_BYTES_PER_ARRAY = 100


def write(path: PathLike, description: dict[str, Any], arrays: Arrays) -> None:
    metadata = {"format": "jaxnn", "format_version": str(FORMAT_VERSION)}
    text = json.dumps(description)
    if len(text) + _HEADER_BYTES_PER_ARRAY * len(arrays) <= _MOST_HEADER_BYTES:
        metadata["description"] = text
    else:
        arrays = _packed(text, arrays)
    # safetensors writes an array's memory as it lies, whatever its strides.
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(ordered, metadata))


@contextmanager
def reading(path: PathLike) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """A file's description and arrays. Whatever goes wrong in using them is blamed on the file."""
    name = os.fspath(path)
    open(name, "rb").close()  # For Python's own errors about a missing file or a folder.
    try:
        # safetensors checks the header against the file's size before it allocates.
        with safetensors.safe_open(name, "numpy") as file:
            metadata = file.metadata() or {}
            _require_known_format(metadata)
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        text = metadata.get("description")
        if text is None:
            text, arrays = _unpacked(arrays)
        description = json.loads(text) | {"format_version": int(metadata["format_version"])}
        yield description, arrays
    except safetensors.SafetensorError as error:
        raise ValueError(f"{name} is truncated or is not a jaxnn file ({error})") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        ArithmeticError,
    ) as error:
        cause = error if type(error) is ValueError else f"it is damaged ({error!r})"
        raise ValueError(f"cannot load {name}: {cause}") from None


def _packed(description: str, arrays: Arrays) -> Arrays:
    """Three arrays of bytes, for a sweep whose settings would overfill the header."""
    index = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    parts = {
        "description": description.encode(),
        "index": json.dumps(index).encode(),
        "values": b"".join(array.tobytes() for array in arrays.values()),
    }
    return {name: np.frombuffer(part, np.uint8) for name, part in parts.items()}


def _unpacked(packed: Arrays) -> tuple[str, Arrays]:
    arrays, offset = {}, 0
    for name, dtype, shape in json.loads(packed["index"].tobytes()):
        array = np.frombuffer(packed["values"], dtype, math.prod(shape), offset)
        arrays[name], offset = array.reshape(shape).copy(), offset + array.nbytes
    return packed["description"].tobytes().decode(), arrays


def _require_known_format(metadata: dict[str, str]) -> None:
    if metadata.get("format") != "jaxnn":
        raise ValueError("it is a safetensors file, but jaxnn did not write it")
    version = int(metadata["format_version"])
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"its format version is {version}, and this jaxnn reads up to {FORMAT_VERSION}; "
            "use a newer jaxnn"
        )
