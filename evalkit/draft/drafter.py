"""Asking the writer for each brief, and keeping what passes the review."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import anyio

from evalkit.blame import RULES, Event, Incident
from evalkit.draft.accounts import batch_records, draft_accounts
from evalkit.draft.briefs import SYSTEM, Brief
from evalkit.draft.review import Rejected, Review, drafts_in
from evalkit.drivers.model.assistant import Assistant
from evalkit.errors import EvalkitError
from evalkit.money.meter import Budget, open_budget, study_spending
from evalkit.redaction import redact, redacted
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import Spending
from evalkit.support.json_data import Json
from evalkit.support.yaml_files import to_yaml
from evalkit.tasks import Task
from evalkit.variants.presentation import Presentation


class DraftFile:
    """The files of kept and rejected drafts. Each is created at its first entry: a suite may have no empty file."""

    def __init__(self, path: Path, writer: str) -> None:
        self.path, self.rejected_path = path, _rejected_path(path)
        if not _is_free(path):
            raise EvalkitError(f"{path} or {self.rejected_path.name} exists already. Name a new file.")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise EvalkitError(f"Cannot write {path}: {nearest} is not a folder that you can write to.")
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
    """The first free name of drafted.yaml, drafted-2.yaml and so on."""
    names = ("drafted.yaml" if number == 1 else f"drafted-{number}.yaml" for number in count(1))
    return next(folder / name for name in names if _is_free(folder / name))


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and not os.path.lexists(_rejected_path(path))


def _rejected_path(path: Path) -> Path:
    return path.with_suffix(".rejected.jsonl")


def prompts_for(briefs: Sequence[Brief], server: Presentation, existing: Sequence[Task]) -> dict[Brief, str]:
    """A prompt for each brief, asking only for the tasks that earlier drafts left missing."""
    prompts = {}
    for brief in briefs:
        written = [task.prompt for task in existing if re.fullmatch(rf"{re.escape(brief.name)}-[0-9a-f]{{6}}", task.id)]
        if len(written) < brief.count:
            rest = replace(brief, count=brief.count - len(written))
            prompts[rest] = rest.prompt(server, written)
    return prompts


@dataclass
class Drafter:
    writer: Assistant
    review: Review
    output: DraftFile
    budget_usd: float | None
    on_reply: Callable[[Brief, int], None]  # given the number of tasks that were kept
    fault: Incident | EvalkitError | None = field(default=None, init=False)  # why it stopped early
    spending: Spending = field(default_factory=Spending, init=False)
    answered: int = field(default=0, init=False)  # briefs

    async def run(self, prompts: dict[Brief, str], at_once: int) -> None:
        """Send the prompts, `at_once` at a time. After a fault, those under way finish and no more are sent."""
        waiting = iter(prompts.items())
        with draft_accounts(batch_records(self.output.path.parent) if self.writer.batches else None) as accounts:
            try:
                async with (
                    open_budget(self.budget_usd, accounts, "draft") as budget,
                    anyio.create_task_group() as group,
                ):
                    for _ in range(at_once):
                        group.start_soon(self._work, waiting, budget)
            finally:
                self.spending = study_spending(accounts, StoredProgress(accounts.root, accounts.study))
                with anyio.CancelScope(shield=True):
                    await self.writer.aclose()

    async def _work(self, waiting: Iterator[tuple[Brief, str]], budget: Budget) -> None:
        for brief, prompt in waiting:
            if self.fault:
                return
            meter = budget.meter()
            try:
                response = await self.writer.ask(SYSTEM, redact(prompt), meter)
                self.answered += 1
                self.on_reply(brief, self._keep(response.text, brief))
                meter.note_stored()
            except Incident as incident:
                meter.note_stored(RULES[incident.event].status, RULES[incident.event].failure)
                if incident.event in (Event.LIMIT, Event.REFUSAL):  # another brief may fare better
                    self.output.reject(None, f"{redact(str(incident))}: {brief.name}")
                    self.on_reply(brief, 0)
                else:
                    self.fault = incident
            except EvalkitError as error:
                self.fault = error

    def _keep(self, reply: str, brief: Brief) -> int:
        before = len(self.output.tasks)
        if not (drafts := redacted(drafts_in(reply))):
            self.output.reject(redact(reply), "is not the JSON that was asked for")
        for draft in drafts:
            try:
                self.output.add(self.review.task(draft, brief))
            except Rejected as reason:
                self.output.reject(draft, str(reason))
        return len(self.output.tasks) - before
