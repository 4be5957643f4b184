"""IDX files, the format of MNIST."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np

from jaxnn.runtime.atomic import PathLike

MAX_BYTES = 4 << 30
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: PathLike) -> np.ndarray:
    """The array in an IDX file, such as MNIST's, plain or gzipped, in its own shape and type.

    >>> from pathlib import Path
    >>> header = bytes([0, 0, 8, 1, 0, 0, 0, 3])  # Unsigned bytes, one axis, of length 3
    >>> _ = Path("labels.idx").write_bytes(header + bytes([5, 0, 4]))
    >>> jn.io.read_idx("labels.idx")
    array([5, 0, 4], dtype=uint8)
    """
    with Path(path).open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        try:
            magic = file.read(4)
            has_type = len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _TYPES
            if not has_type or not 0 < magic[3] <= 32:
                raise ValueError(f"{path} is not an IDX file: it starts with {magic!r}")
            sizes = file.read(4 * magic[3])
            if len(sizes) < 4 * magic[3]:
                raise ValueError(f"{path} is truncated within its header")
            dtype, shape = np.dtype(_TYPES[magic[2]]), np.frombuffer(sizes, ">u4").tolist()
            if math.prod(max(size, 1) for size in shape) * dtype.itemsize > MAX_BYTES:
                raise ValueError(f"{path} claims the shape {shape}, over the limit of 4 GiB")
            # In pieces, so that memory follows what the file holds and not what it claims.
            claimed, body = math.prod(shape) * dtype.itemsize, bytearray()
            while len(body) <= claimed and (piece := file.read(1 << 22)):
                body += piece
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a truncated or damaged gzip file: {error}") from None
    if len(body) != claimed:
        state = f"is truncated at {len(body):,}" if len(body) < claimed else "holds more"
        raise ValueError(f"{path} claims {claimed:,} bytes for the shape {shape}, but {state}")
    return np.frombuffer(body, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
