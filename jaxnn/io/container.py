"""The envelope of every jaxnn file: safetensors arrays, with a version and a JSON description."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from jaxnn.io.atomic import PathLike, write_atomically

FORMAT_VERSION = 2
Arrays = dict[str, np.ndarray]


def write(path: PathLike, description: dict[str, Any], arrays: Arrays) -> None:
    metadata = {
        "format": "jaxnn",
        "format_version": str(FORMAT_VERSION),
        "description": json.dumps(description),
    }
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
            description = json.loads(metadata["description"])
            description["format_version"] = int(metadata["format_version"])
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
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


def _require_known_format(metadata: dict[str, str]) -> None:
    if metadata.get("format") != "jaxnn":
        raise ValueError("it is a safetensors file, but jaxnn did not write it")
    version = int(metadata["format_version"])
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"its format version is {version}, and this jaxnn reads up to {FORMAT_VERSION}; "
            "use a newer jaxnn"
        )
