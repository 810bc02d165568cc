"""Stops a check function from reading live data while a stored trial is graded again.

The backend has changed since the trial, so a function that reads it would give a wrong grade. Sealing catches
connections, new programs and files that have changed. It guards against mistakes, not malice. It cannot be undone, so
only a worker process may use it.
"""

import ctypes
import os
import platform
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_REACHING_OUT = {
    **dict.fromkeys(["socket.connect", "socket.sendto", "socket.getaddrinfo"], "opens a connection"),
    **dict.fromkeys(["subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"], "starts a program"),
}
_ON_FILES = {"open", "os.listdir", "os.scandir", "os.mkdir", "sqlite3.connect"}
_CODE = (".py", ".pyc", ".so")
_INSTALLED = tuple(
    os.path.join(os.path.realpath(folder), "")  # noqa: PTH118
    for folder in ("/usr", "/etc", "/proc", "/sys", "/dev/null", "/dev/urandom", sys.prefix, sys.base_prefix)
)
_CONNECT = {"x86_64": 42, "aarch64": 203}  # the number of that system call on Linux
_real_stat = os.stat


@dataclass
class Watch:
    since: float  # when the trial started. Older files are unchanged, so they may be read
    own: list[str]  # the restored workspace, and what the function has made
    attempts: list[str] = field(default_factory=list)  # kept here, since the function may catch the exception

    def refuse(self, attempt: str) -> None:
        self.attempts.append(attempt)
        raise PermissionError(f"a regrade is sealed off, and the check {attempt}")

    def look_at(self, path: Any, *, creates: bool = False, lists: bool = False) -> None:
        if isinstance(path, int) or path is None:
            return
        path = os.path.realpath(os.fsdecode(path))
        if path.endswith(_CODE) or "__pycache__" in path or f"{path}/".startswith((*_INSTALLED, *self.own)):
            return
        existing = next(each for each in (Path(path), *Path(path).parents) if os.path.lexists(each))
        if creates and str(existing) != path:
            self.own.append(f"{path}/")
            return
        status = _real_stat(existing)
        is_only_passed = str(existing) == path and os.access(f"{path}/.", os.F_OK) and not lists
        if max(status.st_mtime, status.st_ctime) >= self.since and not is_only_passed:
            self.refuse(f"reads {path}, which may have changed since the trial")


_watch: list[Watch] = []


@contextmanager
def sealed(workspace: Path, since: float) -> Iterator[Watch]:
    _install()
    _watch.append(Watch(since, [f"{workspace.resolve()}/"]))
    try:
        yield _watch[-1]
    finally:
        _watch.clear()


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watch or (event not in _REACHING_OUT and event not in _ON_FILES):
        return
    if event in _REACHING_OUT:
        _watch[0].refuse(_REACHING_OUT[event])
    elif _is_importing():
        return
    elif event == "open":
        _watch[0].look_at(arguments[0], creates=bool(arguments[2] & os.O_CREAT))
    elif event in ("os.listdir", "os.scandir", "os.mkdir"):
        _watch[0].look_at(arguments[0], creates=event == "os.mkdir", lists=event != "os.mkdir")
    elif event == "sqlite3.connect" and arguments[0] not in (":memory:", ""):
        path = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
        for name in (path, *filter(os.path.lexists, [f"{path}-wal"])):
            _watch[0].look_at(name)


def _is_importing() -> bool:
    """Whether an import is under way. A library may read its settings and caches while it loads."""
    frame: Any = sys._getframe(1)
    while frame and "importlib._bootstrap" not in frame.f_code.co_filename:
        frame = frame.f_back
    return frame is not None


def _stat(path: Any, **options: Any) -> os.stat_result:
    """Replaces `os.stat`, because Python raises no audit event for `Path.exists()`."""
    if _watch and options.get("dir_fd") is None and not _is_importing():
        _watch[0].look_at(path)
    return _real_stat(path, **options)


@cache
def _install() -> None:
    sys.addaudithook(_audit)
    os.stat = _stat
    if sys.platform == "linux" and platform.machine() in _CONNECT:
        _die_on_connecting(_CONNECT[platform.machine()])


def _die_on_connecting(system_call: int) -> None:
    """Have the kernel end this process with SIGSYS if it connects. Audit hooks miss drivers written in C."""
    load_number, skip_unless, kill, allow = (0x20, 0, 0, 0), (0x15, 0, 1, system_call), 0x80000000, 0x7FFF0000
    steps = [load_number, skip_unless, (0x06, 0, 0, kill), (0x06, 0, 0, allow)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    with suppress(OSError, AttributeError):
        prctl = ctypes.CDLL(None).prctl
        prctl(4, 0, 0, 0, 0)  # PR_SET_DUMPABLE: no core file
        prctl(38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS
        prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)  # PR_SET_SECCOMP
