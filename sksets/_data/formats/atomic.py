"""Writing a file so that a reader sees the old content or the new, never a part."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    path = path.resolve()  # write through a link, not over it
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
    temporary = path.with_name(f"{_prefix(path)}{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            if path.is_file():
                with suppress(OSError):  # network drives and buckets may have no modes
                    temporary.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_partials(path: Path) -> None:
    """Delete what killed writers of this file left. No other writer of it may be at work."""
    for partial in path.parent.glob(f"{glob.escape(_prefix(path))}*.partial"):
        partial.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    return f".{path.name[:48]}."  # short, as file names have a limit
