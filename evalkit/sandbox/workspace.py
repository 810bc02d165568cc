"""Trials' folders. Those of all a user's runs share one parent, so one deny rule hides each from the others."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from evalkit.errors import EvalkitError

LOG = "server.log"  # the server's standard error, beside the workspace


def scratch_folder(name: str) -> Path:
    root = Path(tempfile.gettempdir()).resolve() / f"evalkit-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise EvalkitError(f"{root} is not a folder of yours. Set TMPDIR to one that is.")
    (root / name).mkdir(exist_ok=True)
    return root / name


@contextmanager
def new_workspace() -> Iterator[Path]:
    # TemporaryDirectory also removes what a cell has made read-only.
    parent = scratch_folder("trials")
    with tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-", dir=parent, ignore_cleanup_errors=True) as folder:
        workspace = Path(folder, "work")
        workspace.mkdir()
        yield workspace


def remove_abandoned() -> None:
    """Clear up after killed runs. The age guards against a live run in another process namespace."""
    for folder in scratch_folder("trials").iterdir():
        with suppress(OSError, ValueError):
            if (
                not psutil.pid_exists(int(folder.name.partition("-")[0]))
                and time.time() - folder.stat().st_mtime > 86400
            ):
                shutil.rmtree(folder, ignore_errors=True)
