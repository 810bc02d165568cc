"""Small tasks and process checks for tests of the runner."""

import json
import time
import uuid
from contextlib import suppress

import psutil


def task(name="sum", *steps, check=None, **rest):
    """A step is a Python cell, the arguments of `send`, or a whole step."""
    script = [{"send": {"python": s}} if isinstance(s, str) else s if "send" in s else {"send": s} for s in steps]
    scripts = [script or [{"send": {"python": "6 * 7"}}]]
    return {"id": name, "prompt": f"Work out {name}.", "check": check or {"number": 42}, "scripts": scripts, **rest}


def presentations(results):
    return {row["variant"]: json.loads(row["presentation"]) for row in results.rows("FROM variants")}


def column(results, name, view="trials", order="task, variant, repeat"):
    return [row[name] for row in results.rows(f"SELECT {name} FROM {view} ORDER BY {order}")]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.is_running() and process.status() != psutil.STATUS_ZOMBIE else []
    return found


def running(marker):
    """Live processes with `marker` among their arguments."""
    return alive(p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or ()))


def reading(*paths):
    """A cell that prints which of the paths it can read."""
    return f"""
import json
def readable(path):
    try:
        open(path, "rb").read(1)
        return True
    except OSError:
        return False
print(json.dumps([path for path in {list(map(str, paths))!r} if readable(path)]))"""


def daemon():
    """A cell that starts a detached process, and the argument to find that by."""
    marker = f"600.{uuid.uuid4().int % 10**9}"
    return f"import subprocess; subprocess.Popen(['sleep', '{marker}'], start_new_session=True)", marker
