"""The new files of one `evalkit draft`. They grow with each reply, so that a fault loses nothing that was paid for."""

import json
import os
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.json_data import Json
from evalkit.yaml_text import to_yaml


class Output:
    """A file is made when there is something to put in it, since a suite may hold no empty one."""

    def __init__(self, path: Path, writer: str) -> None:
        self.path, self.rejected_path = path, _rejected_path(path)
        if not _is_free(path):
            raise EvalkitError(f"{path} or {self.rejected_path.name} exists already. Name a new file.")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise EvalkitError(f"Cannot write {path}: {nearest} is no folder that you may write to.")
        self._heading = f"# Model-written, by {json.dumps(writer)}. Read each task: is its tool the one right choice?\n"
        self._made: set[Path] = set()
        self.tasks: list[Json] = []
        self.reasons: Counter[str] = Counter()

    def add(self, task: Json) -> None:
        heading = "" if self.tasks else self._heading
        self._append(self.path, f"{heading}\n{to_yaml([task])}")
        self.tasks.append(task)

    def reject(self, draft: Any, reason: str) -> None:
        self._append(self.rejected_path, json.dumps({"reason": reason, "draft": draft}) + "\n")
        self.reasons[reason.partition(":")[0]] += 1

    def _append(self, path: Path, text: str) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a" if path in self._made else "x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise EvalkitError(f"Cannot write {path}: {error.strerror}. This was not saved:\n{text}") from None
        self._made.add(path)


def new_path(folder: Path) -> Path:
    """drafted.yaml, then drafted-2.yaml, and so on."""
    names = ("drafted.yaml" if number == 1 else f"drafted-{number}.yaml" for number in count(1))
    return next(folder / name for name in names if _is_free(folder / name))


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and not os.path.lexists(_rejected_path(path))


def _rejected_path(path: Path) -> Path:
    return path.with_suffix(".rejected.jsonl")
