"""The seeded data of the shipped suites, and each task's answer.

Every public function of a topic's module makes the data of one cluster and returns `{task id: answer}`. It works the
answers out from the clean values in plain Python, so they owe nothing to the tasks' scripts or to parsing the files.
A task whose program draws its result as it runs (see ../receipts/) is here only if it needs data.
"""

import csv
import inspect
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from importlib import import_module
from pathlib import Path
from random import Random
from typing import Any

TOPICS = "core computing formats inference messy output packages products recovery relational running state"


@dataclass(frozen=True)
class Written:
    """An answer that is a file in the workspace."""

    name: str
    content: str | bytes


@dataclass(frozen=True)
class Receipt:
    """An answer that a program draws. It counts if this function handed it out, for these inputs."""

    by: str


Answers = dict[str, Any]


class Data(Random):
    """One cluster's random numbers, and the folder for its files."""

    def __init__(self, seed: str, folder: Path) -> None:
        super().__init__(seed)
        self.folder = folder

    def path(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def lines(self, name: str, lines: Iterable[object], encoding: str = "utf-8") -> None:
        self.path(name).write_bytes("".join(f"{line}\n" for line in lines).encode(encoding))

    def csv(self, name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
        self.path(name).write_bytes(as_csv(header, rows).encode())

    def shuffled(self, items: Iterable[Any]) -> list[Any]:
        return self.sample(pool := list(items), len(pool))

    def money(self, low: int, high: int) -> float:
        return self.randint(low * 100, high * 100) / 100

    def code(self, length: int = 6) -> str:
        return self.choice("BCDFGHJKLM") + "".join(self.choices("BCDFGHJKLMNPQRSTVWXZ23456789", k=length - 1))


def as_csv(header: str, rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(","), *rows])
    return text.getvalue()


def day(offset: int) -> date:
    return date(2025, 1, 1) + timedelta(offset)


def totals(pairs: Iterable[tuple[Any, float]]) -> dict[Any, float]:
    sums: dict[Any, float] = defaultdict(int)
    for key, value in pairs:
        sums[key] += value
    return dict(sums)


def top(scores: dict[Any, float], count: int = 1) -> Any:
    """The key with the highest score, or a list of the `count` highest. A tie would leave a task two answers."""
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    leaders = [round(scores[key], 6) for key in ranked[: count + 1]]
    if len(set(leaders)) < len(leaders):
        raise ValueError(f"a tie among {ranked[: count + 1]}")
    return ranked[0] if count == 1 else ranked[:count]


def generate(root: Path) -> Answers:
    """Write every suite's data below `root`, and return every answer."""
    answers: Answers = {}
    for topic in TOPICS.split():
        module = import_module(f"{__name__}.{topic}")
        folder = root / "core" if topic == "core" else root / "console" / topic
        clusters: list[tuple[str, Callable[[Data], Answers]]] = inspect.getmembers(module, inspect.isfunction)
        for name, cluster in clusters:
            if cluster.__module__ == module.__name__ and not name.startswith("_"):
                answers |= cluster(Data(name, folder))
    return answers
