"""Notes that say which trials are under way, so that two runs of a study share the work and the budget.

They are not locks, and nothing that is stored depends on them. If a claim is lost, one trial runs twice, and readers
count the first to finish.
"""

import os
import socket
import time
import uuid
from contextlib import suppress
from pathlib import Path

from evalkit.errors import EvalkitError

_HEARTBEAT_SECONDS = 5
_STALE_SECONDS = 45


class Claims:
    def __init__(self, study_folder: Path, kind: str = "running") -> None:
        self._folder = study_folder / kind
        self.holder = uuid.uuid4().hex[:12]  # a process id alone can recur, as it does in containers
        self._owner = f"{self.holder}@{socket.gethostname()} {os.getpid()}"
        self._held: set[str] = set()
        self._watched: dict[str, tuple[float, float]] = {}  # claim → its last heartbeat, and when we first saw that

    def take(self, trial_id: str) -> bool:
        path = self._folder / trial_id
        # One process at a time removes a dead claim. Otherwise the second would remove the first one's new claim.
        if self._is_live(path) is False and self.take(removing := f"{trial_id}.removing"):
            if self._is_live(path) is False:
                path.unlink(missing_ok=True)
            self.release(removing)
        try:
            self._folder.mkdir(exist_ok=True)
            path.symlink_to(self._owner)  # a link is created with its content in one step, on NFS too
        except FileExistsError:
            return False
        except OSError as error:
            raise EvalkitError(f"Cannot write to {self._folder}: {error.strerror}.") from error
        self._held.add(trial_id)
        return True

    def release(self, trial_id: str) -> None:
        self._held.discard(trial_id)
        (self._folder / trial_id).unlink(missing_ok=True)

    async def keep_alive(self) -> None:
        import anyio  # commands that only read a store never need it

        while True:
            await anyio.sleep(_HEARTBEAT_SECONDS)
            for trial_id in self._held:
                with suppress(OSError):
                    os.utime(self._folder / trial_id, follow_symlinks=False)

    def is_held(self, name: str) -> bool:
        """Whether any process that is alive has this claim."""
        return name in self._held or bool(self._is_live(self._folder / name))

    def live(self) -> list[str]:
        """The holder of each trial that is under way, in all runs and jobs."""
        holders = []
        for path in self._folder.iterdir():
            with suppress(OSError):  # released meanwhile
                if path.name in self._held or self._is_live(path):
                    holders.append(str(path.readlink()).partition("@")[0])
        return holders

    def _is_live(self, path: Path) -> bool | None:
        """None if there is no such claim."""
        try:
            host, _, pid = str(path.readlink()).rpartition(" ")
            heartbeat = path.lstat().st_mtime
        except OSError:
            return None
        if host.rpartition("@")[2] == socket.gethostname() and not is_running(int(pid)):
            return False
        # Silence is timed on this host's clock, since another's may differ. An hour's age is beyond any such skew.
        if self._watched.get(path.name, (None, 0))[0] != heartbeat:
            self._watched[path.name] = (heartbeat, time.monotonic())
        return time.monotonic() - self._watched[path.name][1] < _STALE_SECONDS and time.time() - heartbeat < 3600


def is_running(pid: int) -> bool:
    import psutil  # a command that reads a finished study never needs it

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
