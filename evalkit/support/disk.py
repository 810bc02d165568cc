"""File operations that are safe with other processes at work, on NFS too."""

import errno
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

from evalkit.errors import EvalkitError

T = TypeVar("T")

_TRIES = 20


@contextmanager
def publishing(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Write `path` atomically and durably. Without `replace`, the first writer wins."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)  # both are atomic on NFS too
        sync_folder(path.parent)
    except OSError as error:
        if not (isinstance(error, FileExistsError) and path.is_file()):
            raise EvalkitError(f"Cannot write to {path.parent}: {error.strerror or error}.") from error
    finally:
        if os.path.lexists(draft):
            delete(draft)


def publish(path: Path, content: bytes, *, replace: bool = True) -> Path:
    with publishing(path, replace=replace) as file:
        file.write(content)
    return path


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def delete(path: Path) -> None:
    try:
        path.unlink()
    except OSError as error:
        if not has_vanished(error):
            raise EvalkitError(f"Cannot remove {path}: {error.strerror}.") from error


def has_vanished(error: OSError) -> bool:
    """On NFS, a file that another host has removed or replaced is "stale" rather than missing."""
    return error.errno in (errno.ENOENT, errno.ESTALE)


def despite_vanishing(read: Callable[[], T]) -> T:
    """Call `read` again while the files that it lists are gone before it reads them, as during a compaction."""
    tries = 0
    while True:
        try:
            return read()
        except OSError as error:
            tries += 1
            if not has_vanished(error) or tries == _TRIES:
                raise EvalkitError(f"Cannot read {error.filename or 'the store'}: {error.strerror}.") from error
            time.sleep(0.01 * tries)


def names_in(folder: Path) -> list[str]:
    """The names in a folder; none if it is missing. Unlike a glob, this raises if the folder cannot be read."""

    def list_once() -> list[str]:
        try:
            return os.listdir(folder)  # noqa: PTH208 (much faster, and hot)
        except (FileNotFoundError, NotADirectoryError):
            return []

    return despite_vanishing(list_once)
