"""A stand-in that keeps its own ledger of what it bills, under seeded faults."""

import json
import random
import re
from collections import Counter
from typing import NamedTuple

from tests.support.model_servers import DROP, Events, Fail, Say
from tests.support.model_servers_batches import EXPIRED, BatchServer
from tests.support.model_servers_stream import EVENTS

INPUT_USD, OUTPUT_USD = 1, 10  # per million tokens
_LIMITS = ("max_tokens", "max_output_tokens", "max_completion_tokens")


class Entry(NamedTuple):
    question: tuple  # who asked, about which task, in which turn
    usd: float
    in_batch: bool
    is_lost: bool  # the client got no usable reply for it


class LedgerServer(BatchServer):
    """Prompts name their task as #N#. A question gets the same reply, and its nth try the same fault, in every run.

    `answer` gives the reply to a request, without its tokens. `fault_rate` is the share of requests that go wrong.
    """

    def __init__(self, provider, answer, seed=0, fault_rate=0.0):
        super().__init__(provider, self._reply, keep_requests=False)
        self.answer, self.seed, self.fault_rate = answer, seed, fault_rate
        self.ledger, self.faults, self.on_event = [], Counter(), lambda step: None
        self._tries, self._draws = Counter(), random.Random(seed)
        self.trouble = self._batch_trouble

    @property
    def billed(self):
        return sum(entry.usd for entry in self.ledger)

    def settings_as(self, group):
        settings = [*self.settings[1:], f"model.prices.input={INPUT_USD}", f"model.prices.output={OUTPUT_USD}"]
        return [setting.replace("model", group, 1) for setting in settings]

    def _reply(self, request):
        body, in_batch, say = request.body, request.path == "batch", self.answer(request)
        task = re.search(r"#(\d+)#", request.prompt)
        asker = "agent" if "ANSWER:" in request.system or request.tools else "other"
        question = (asker, f"t{task[1]}" if task else request.prompt, request.turn)
        with self.lock:
            self._tries[question] += 1
            draws = random.Random(f"{self.seed} {question} {self._tries[question]}")
        read, written = len(json.dumps(body)) // 4 + 200, random.Random(f"{self.seed} {question}").randint(60, 240)
        if written > (limit := min((body[field] for field in _LIMITS if field in body), default=written)):
            say, written = Say("I was about to", ending="cut_off"), limit
        say.tokens = (read, 0, written)
        faults = ["500", "expired"] if in_batch else ["500", "529", "504", "dropped", "broken"]
        fault = draws.choice(faults) if draws.random() < self.fault_rate * (3 if in_batch else 1) else None
        if fault:
            self.faults[fault] += 1
        if fault not in ("500", "529", "expired"):  # the others strike after the model has run
            usd = (read * INPUT_USD + written * OUTPUT_USD) / 1e6 / (2 if in_batch else 1)
            self.ledger.append(Entry(question, usd, in_batch, bool(fault) or say.ending == "cut_off"))
        if not in_batch:
            self.on_event("request")
        if fault == "broken":
            return Events(list(EVENTS[self.provider](self.api.reply(say, body), body))[:2])
        return {None: say, "expired": EXPIRED, "dropped": DROP}.get(fault) or Fail(int(fault))

    def _batch_trouble(self, step):
        self.on_event(step)
        if not self.fault_rate or self._draws.random() > (0.6 if step == "create" else 0.2):
            return None
        fault = self._draws.choice(["drop", "late", "late", 500]) if step == "create" else 503
        self.faults[f"{step} {fault}"] += 1
        return fault
