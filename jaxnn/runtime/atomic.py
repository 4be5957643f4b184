"""Writes that either replace a file whole or leave it as it was."""

import os
import shutil
import uuid
from functools import partial
from pathlib import Path

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes, mode: int | None = None) -> None:
    """The file gets `mode`, less the umask. Without one, an old file keeps its own."""
    target = Path(path).resolve()  # Through a link, to the file that it names.
    draft = target.with_name(f".{target.name[:64]}.{uuid.uuid4().hex[:8]}.part")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode or 0o666)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if mode is None and target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
