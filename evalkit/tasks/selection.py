"""The config key `select`: which of the loaded tasks a study runs."""

import hashlib
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field

from evalkit.errors import EvalkitError, suggest
from evalkit.support.strict import Names, Strict
from evalkit.tasks.task import Task


class Selection(Strict):
    """A task must meet every key that is given."""

    tags: Names = Field([])  # any of them
    without: Names = Field([])  # none of these tags
    ids: Names = Field([])  # ids, or patterns such as `sales-*`
    slow: bool = False  # also run tasks tagged `slow`; asking for that tag or for the exact id does so too
    split: Literal["tune", "holdout"] | None = None
    holdout_share: float = Field(0.5, gt=0, lt=1)
    limit: int | None = Field(None, ge=1)

    def apply(self, tasks: list[Task]) -> list[Task]:
        self._refuse_unknown_names(tasks)
        chosen = [task for task in tasks if self._wants(task)]
        if not chosen:
            given = [f"select.{key}={value}" for key, value in self.model_dump(exclude_defaults=True).items()]
            slow = any("slow" in task.tags for task in tasks) and not self.slow
            mend = "Tasks tagged slow need select.slow=true." if slow else "Select more widely."
            raise EvalkitError(f"None of the {len(tasks)} tasks is selected by {' '.join(given) or 'default'}. {mend}")
        # A sample, since the first tasks of a file are often alike. A higher limit keeps those of a lower one.
        sample = set(sorted((task.id for task in chosen), key=lambda name: _position("limit", name))[: self.limit])
        return [task for task in chosen if task.id in sample]

    def _wants(self, task: Task) -> bool:
        held_out = _position("split", task.cluster or task.id) < self.holdout_share
        return (
            (not self.tags or any(tag in task.tags for tag in self.tags))
            and not any(tag in task.tags for tag in self.without)
            and (not self.ids or any(_matches(task, pattern) for pattern in self.ids))
            and ("slow" not in task.tags or self.slow or "slow" in self.tags or task.id in self.ids)
            and (self.split is None or held_out == (self.split == "holdout"))
        )

    def _refuse_unknown_names(self, tasks: list[Task]) -> None:
        known = {tag for task in tasks for tag in task.tags}
        for key, tags in (("tags", self.tags), ("without", self.without)):
            for tag in tags:
                if tag not in known:
                    raise EvalkitError(f"select.{key}: no task has the tag {tag!r}. {suggest(tag, known)}")
        for pattern in self.ids:
            if not any(_matches(task, pattern) for task in tasks):
                raise EvalkitError(
                    f"select.ids: no task matches {pattern!r}. {suggest(pattern, (t.id for t in tasks))}"
                )


def _matches(task: Task, pattern: str) -> bool:
    return task.id == pattern or fnmatchcase(task.id, pattern)


def _position(purpose: str, name: str) -> float:
    """A place in [0, 1) that depends on the name alone, so that adding tasks moves no other."""
    return int.from_bytes(hashlib.sha256(f"{purpose}:{name}".encode()).digest()[:6]) / 2**48
