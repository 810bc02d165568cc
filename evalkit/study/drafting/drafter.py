"""Asking the writer for each brief, and keeping what passes the review."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import anyio

from evalkit.blame import Event, Incident
from evalkit.drivers.model.assistant import Assistant
from evalkit.errors import EvalkitError, first_cause
from evalkit.redaction import redact, redacted
from evalkit.study.drafting.briefs import SYSTEM, Brief
from evalkit.study.drafting.output import Output
from evalkit.study.drafting.review import Rejected, Review, drafts_in
from evalkit.study.drafting.spending import Spending
from evalkit.tasks import Task
from evalkit.variants.presentation import Presentation


def prompts_for(briefs: Sequence[Brief], server: Presentation, existing: Sequence[Task]) -> dict[Brief, str]:
    """Each brief is cut to what an earlier draft left missing, so that nothing is paid for twice."""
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
    output: Output
    spending: Spending
    on_reply: Callable[[Brief, int], None]  # given the number of tasks that were kept
    fault: Incident | EvalkitError | None = field(default=None, init=False)  # why it stopped early

    async def run(self, prompts: dict[Brief, str], at_once: int) -> None:
        """After a fault no request is started, and those under way are still awaited."""
        waiting = iter(prompts.items())
        try:
            async with anyio.create_task_group() as group:
                for _ in range(at_once):
                    group.start_soon(self._work, waiting)
        except ExceptionGroup as failures:
            raise first_cause(failures) from None
        finally:
            with anyio.CancelScope(shield=True):
                await self.writer.aclose()

    async def _work(self, waiting: Iterator[tuple[Brief, str]]) -> None:
        for brief, prompt in waiting:
            if self.fault:
                return
            try:
                response = await self.writer.ask(SYSTEM, prompt, self.spending)
                self.on_reply(brief, self._keep(response.text, brief))
            except Incident as incident:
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
