"""The model that `writer=` names. It pays from the tuning study's budget, and each of its replies is stored."""

import uuid
from functools import partial
from math import inf
from pathlib import Path

import anyio

from evalkit.background import run_async, stopping_on_signals
from evalkit.blame import Event, Incident
from evalkit.drivers.base import Clock
from evalkit.drivers.model.assistant import Assistant
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.optimize.prompts import SYSTEM
from evalkit.optimize.search import Unfinished
from evalkit.redaction import redact
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.writer import Row, StudyWriter
from evalkit.study.briefing import no_output_limit
from evalkit.study.budget import Budget, TrialMeter
from evalkit.study.claims import Claims


class Writer:
    """Making one sends nothing. A resumed search asks the same in the same order, and gets the stored replies."""

    def __init__(self, model: ModelSettings, folder: Path, store: StudyWriter, budget_usd: float | None) -> None:
        self._model, self._store, self._budget_usd = model, store, budget_usd
        self._new_assistant = partial(Assistant, model, folder, "writer")
        if budget_usd and self._new_assistant().price(1, 1) is None:
            raise EvalkitError(
                f"budget_usd cannot be kept: the prices of the writer {model.name} are unknown. "
                "Give writer.prices.input and writer.prices.output, in US dollars per million tokens."
            )
        self._drafts: dict[int, Row] = {row["draft"]: row for row in stored_rows(store.root, store.study, "drafts")}
        self._run_id = uuid.uuid4().hex[:12]
        self._asked = 0

    def notes(self) -> list[str]:
        if self._budget_usd and self._new_assistant().output_limit is None:
            return [no_output_limit(self._model.name, "writer")]
        return []

    def check_ready(self) -> None:
        self._new_assistant().check_ready()

    @property
    def is_replaying(self) -> bool:
        return self._asked + 1 in self._drafts

    def ask(self, name: str, prompt: str) -> str | None:
        """None when the writer refused, or did not come to an end."""
        prompt = redact(prompt)
        self._asked += 1
        if self._asked not in self._drafts:
            with stopping_on_signals():
                run_async(partial(self._draft, name, prompt))
        draft = self._drafts[self._asked]
        if draft["prompt"] != prompt:
            raise EvalkitError(
                f"The search cannot go on as it began: the trials of {self._store.study} no longer give the same "
                "failures, perhaps after a regrade. Start a new search under another name."
            )
        reply: str | None = draft["reply"]
        return reply

    async def _draft(self, name: str, prompt: str) -> None:
        row = {"draft": self._asked, "name": name, "writer": self._model.name, "prompt": prompt}
        assistant, claims = self._new_assistant(), Claims(self._store.folder)
        progress = StoredProgress(self._store.root, self._store.study)
        meter = TrialMeter(Budget(self._budget_usd, self._store, self._run_id, progress, claims), Clock(inf))
        claims.take(self._run_id)  # it tells other runs that this one's reservation will be settled
        try:
            try:
                response = await assistant.ask(SYSTEM, prompt, meter)
                row |= {"reply": redact(response.text), "cost_usd": response.cost_usd}
            except Incident as incident:
                if incident.event not in (Event.LIMIT, Event.REFUSAL):
                    raise Unfinished(f"The writer gave no reply: {incident}.") from incident
                row |= {"problem": str(incident)}
            self._drafts[self._asked] = self._store.add_once("drafts", str(self._asked), row)
        finally:
            claims.release(self._run_id)
            with anyio.CancelScope(shield=True):
                await assistant.aclose()
