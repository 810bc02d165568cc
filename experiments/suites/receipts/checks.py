"""Checks for programs that draw their result as they run. The answer must be one that a run has handed out."""

import hashlib
import re

from evalkit.tasks import Task
from evalkit.tasks.checks.check import Check


def has_receipt(evidence, about=""):
    """`about` tells this result from others that the program can give, as by its inputs."""
    stated = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d)[,_ ](?=\d{3}\b)", "", evidence.answer))
    receipts = _receipts(evidence)
    return _is_one_of(evidence, [number for number in stated if _digest(about + number) in receipts])


def tank_level(evidence):
    receipts = _receipts(evidence)
    filled = [start + start // 4 for start in range(3000, 8000) if _digest(start) in receipts]
    return _is_one_of(evidence, [level - level // 3 + 215 for level in filled])


def highest_demand(evidence):
    receipts = _receipts(evidence)
    seeds = [seed for seed in range(1000, 10_000) if _digest(seed) in receipts]
    return _is_one_of(evidence, [max(pow(seed, store, 99_991) for store in (12, 57, 88)) for seed in seeds])


def _is_one_of(evidence, results):
    """A `number` check reads the answer, so one that offers two numbers fails."""
    if not results:
        return False, f"no run of the program gave {evidence.answer[:80]!r}"
    return Task(id="", prompt="", checks=[Check(number=results)]).judge(evidence)


def _receipts(evidence):
    log = evidence.workspace / "receipts.log"
    return set(log.read_text(errors="replace").split()) if log.is_file() else set()


def _digest(result):
    return hashlib.md5(f"{result}\n".encode(), usedforsecurity=False).hexdigest()
