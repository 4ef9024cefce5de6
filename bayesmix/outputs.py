"""Writing any file so that a failure leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from .errors import DataError


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """A draft beside `path` that takes its place only if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        reason = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise DataError(f"Cannot write {path}: {reason}.")
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: str | PathLike[str], content: bytes | memoryview) -> None:
    """Write `content` as the file `path`."""
    with replacing(path) as draft:
        draft.write_bytes(content)
