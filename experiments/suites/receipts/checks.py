"""Checks for programs that draw their result as they run. The answer must be one that a run has handed out."""

import fcntl
import hashlib
import re

from evalkit.tasks import Task
from evalkit.tasks.checks.check import Check


def has_receipt(evidence, by):
    """`by` is the function that must have handed out the answer, followed by its inputs: `collect 318 7741`."""
    stated = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d)[,_ ](?=\d{3}\b)", "", evidence.answer))
    receipts = _receipts(evidence)
    return _is_one_of(evidence, [number for number in stated if _digest(by, number) in receipts])


def tank_level(evidence):
    receipts = _receipts(evidence)
    filled = [start + start // 4 for start in range(3000, 8000) if _digest("__init__", start) in receipts]
    return _is_one_of(evidence, [level - level // 3 + 215 for level in filled])


def highest_demand(evidence):
    receipts = _receipts(evidence)
    seeds = [seed for seed in range(1000, 10_000) if _digest("__init__", seed) in receipts]
    return _is_one_of(evidence, [max(pow(seed, store, 99_991) for store in (12, 57, 88)) for seed in seeds])


def watcher_is_gone(workspace):
    """The watcher locks its file for as long as it runs."""
    with (workspace / "watcher.id").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False, "the watcher is still running"
    return True


def _is_one_of(evidence, results):
    """A `number` check reads the answer, so one that offers two numbers fails."""
    if not results:
        return False, f"no run of the program gave {evidence.answer[:80]!r}"
    return Task(id="", prompt="", checks=[Check(number=results)]).judge(evidence)


def _receipts(evidence):
    log = evidence.workspace / "receipts.log"
    return set(log.read_text(errors="replace").split()) if log.is_file() else set()


def _digest(by, result):
    return hashlib.md5(f"{by} {result}\n".encode(), usedforsecurity=False).hexdigest()
