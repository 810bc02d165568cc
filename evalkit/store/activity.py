"""Which studies are running. A command keeps a note in the store up to date, and stops when it is asked to."""

import _thread
import json
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.store.claims import is_running

_FAILED = "last-run-failed.json"
_LOOK_SECONDS = 0.5
_STALE_SECONDS = 300  # for a note from another host, whose clock may differ


@dataclass
class Activity:
    """One command at work on a study. The counts are of the trials that it has under way now, such as one round."""

    study: str
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    started: float = field(default_factory=time.time)
    counting_since: float = field(default_factory=time.time)
    attempted: int = 0
    total: int = 0

    def note(self, attempted: int, total: int) -> None:
        if attempted < self.attempted or total != self.total:
            self.counting_since = time.time()
        self.attempted, self.total = attempted, total

    @property
    def is_this_process(self) -> bool:
        return (self.host, self.pid) == (socket.gethostname(), os.getpid())

    @property
    def seconds_left(self) -> float | None:
        """An estimate from the pace so far."""
        elapsed = time.time() - self.counting_since
        return elapsed * max(self.total - self.attempted, 0) / self.attempted if self.attempted else None

    def cancel(self, root: Path) -> None:
        _file(root, self).with_suffix(".cancel").touch()


@contextmanager
def announcing(root: Path, study: str) -> Iterator[Activity]:
    """Mark the study as running for the length of the context. `Activity.cancel` then acts as SIGTERM."""
    activity, ended = Activity(study), threading.Event()
    file = _file(root, activity)

    def write() -> None:
        with suppress(OSError):  # a full disk must not stop the trials under way
            file.parent.mkdir(exist_ok=True)
            file.with_suffix(".new").write_text(json.dumps(asdict(activity)))
            file.with_suffix(".new").replace(file)

    def keep_up() -> None:
        while not ended.wait(_LOOK_SECONDS):
            write()
            with suppress(OSError):
                file.with_suffix(".cancel").unlink()
                _thread.interrupt_main(signal.SIGTERM)

    write()
    forget_failed_run(root)
    (thread := threading.Thread(target=keep_up, daemon=True)).start()
    try:
        yield activity
    finally:
        ended.set()
        thread.join()
        with suppress(OSError):
            file.unlink()
            file.parent.rmdir()


def activities(root: Path, study: str | None = None) -> list[Activity]:
    """The activities of other live processes, the oldest first."""
    found = []
    for file in (root / "live").glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            activity = Activity(**json.loads(file.read_bytes()))
            is_dead = activity.host == socket.gethostname() and not is_running(activity.pid)
            if not is_dead and time.time() - file.stat().st_mtime < _STALE_SECONDS and not activity.is_this_process:
                found.append(activity)
    return sorted((each for each in found if study in (None, each.study)), key=lambda each: each.started)


def _file(root: Path, activity: Activity) -> Path:
    return root / "live" / f"{activity.name}.json"


def note_failed_run(root: Path, study: str | None) -> None:
    """Record that a run was refused before it began, so that a gate does not pass on an earlier study instead."""
    with suppress(OSError):
        if (root / "studies").is_dir():
            (root / _FAILED).write_text(json.dumps(study))


def forget_failed_run(root: Path) -> None:
    with suppress(OSError):
        (root / _FAILED).unlink()


def refuse_after_failed_run(root: Path, study: str | None) -> None:
    with suppress(OSError, ValueError):
        if study in (None, json.loads((root / _FAILED).read_text())):
            raise EvalkitError(
                "The last run was refused before it began, so this gate would judge earlier trials. "
                "Fix that run, or name an earlier study with --study."
            )
