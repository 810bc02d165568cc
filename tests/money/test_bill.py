"""The bill: a stand-in keeps its own ledger, under seeded faults and kills, and evalkit's record must agree with it.

Every feature that pays for requests joins this test: see `PAYERS`.
"""

import os
import random
import signal
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

import evalkit
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import Spending, current_balances
from tests.money.runs import run_study, start_study
from tests.optimize.worlds import PLANTED
from tests.support.drafts import writes_requests
from tests.support.model_servers import Say, call
from tests.support.model_servers_ledger import LedgerServer

CENT_OF_A_CENT = 1e-6  # accounts round each amount up
TOOLS = [{"name": "peek", "description": "Shows a ticket.", "inputSchema": {"type": "object"}}]
CHECKS = {"turns": {"number": 42}, "first": {"first_call": "peek"}, "judged": {"rubric": "It is polite."}}


@dataclass(frozen=True)
class Case:
    provider: str
    kind: str  # "turns": three requests a trial; "first": one; "judged": one, and one to a judge
    batch: bool = False
    fault_rate: float = 0.06
    kills: int = 0
    runs: int = 1  # at once
    seed: int = 0
    tasks: int = 60

    def __str__(self):
        how = ["batch"] * self.batch + ["faults"] * bool(self.fault_rate) + [f"{self.kills} kills"] * bool(self.kills)
        return ", ".join([self.provider, self.kind, *how, *["two runs"] * (self.runs > 1), f"seed {self.seed}"])


SHORT = [
    Case("compatible", "turns", tasks=20),
    Case("anthropic", "first", batch=True, kills=1, runs=2, tasks=30),
]
LONG = [
    Case("openai", "turns", fault_rate=0, runs=2),
    Case("anthropic", "turns", kills=2, seed=1),
    Case("compatible", "first", kills=2, runs=2, seed=2, tasks=150),
    Case("openai", "judged", kills=2, seed=3),
    Case("anthropic", "first", batch=True, kills=3, seed=5),
    Case("openai", "first", batch=True, kills=2, runs=2, seed=6),
    Case("anthropic", "judged", batch=True, fault_rate=0, runs=2, seed=7),
    Case("openai", "judged", batch=True, kills=2, runs=2, seed=9),
]
# Each module that opens a budget, and the test here that covers it.
PAYERS = {
    "study/pool.py": "test_the_bill",
    "study/regrade.py": "test_the_bill",
    "draft/drafter.py": "test_the_bill_of_a_draft",
    "optimize/writer.py": "test_the_bill_of_a_search",
}


class Study:
    """One study against a ledger of its own."""

    def __init__(self, case, name, write_tasks):
        self.case, self.name, self.root = case, name, Path("results").absolute()
        check = CHECKS[case.kind]
        tools = {"tools": TOOLS} if case.kind == "first" else {}
        tasks = [{"id": f"t{n}", "prompt": f"See to #{n}#.", "check": check, **tools} for n in range(case.tasks)]
        self.settings = ["server=none", write_tasks(*tasks), f"study={name}", "driver=model", "repeats=1"]
        self.server = LedgerServer(case.provider, self.answer, case.seed, case.fault_rate)
        self.settings += self.server.settings_as("model")
        self.settings += self.server.settings_as("judge") if case.kind == "judged" else []
        self.settings += [f"{'judge' if case.kind == 'judged' else 'model'}.batch=true"] * case.batch
        self.settings += [] if case.batch and case.kind == "first" else ["concurrency=4"]
        self.kills, self.was_cut = random.Random(case.seed), False

    def answer(self, request):
        if request.tools or (self.case.kind == "turns" and request.turn < 2):
            return call("peek")
        if "ANSWER:" in request.system:
            return Say(f"Gladly: {request.prompt} ANSWER: 42")
        return Say('{"reason": "It is.", "passed": true}')

    def run(self, budget_usd):
        """Run it, with its kills, until it ends by itself. Returns the number of finished trials."""
        with self.server:
            for kills_left in range(self.case.kills, -1, -1):
                done, seen = self.finished_tasks(), len(self.server.ledger)
                self._run_once([*self.settings, f"budget_usd={budget_usd:.6f}"], kills_left > 0)
                again = [entry for entry in self.server.ledger[seen:] if entry.question[1] in done]
                assert not again, "a finished trial was paid for again"
                assert self.server.billed <= budget_usd
        self._check_record()
        return len(self.finished_tasks())

    def finished_tasks(self):
        if not (self.root / "studies" / self.name).exists() or not StoredProgress(self.root, self.name).finished:
            return set()
        return {row["task"] for row in evalkit.load(study=self.name).rows("FROM trials WHERE status != 'error'")}

    def _run_once(self, settings, with_kill):
        if not with_kill and self.case.runs == 1:
            run_study(*settings)
            return
        processes = [start_study(*settings) for _ in range(self.case.runs)]
        if with_kill:
            self._plan_kill(processes)
        for process in processes:
            process.join(240)
            assert process.exitcode in ((0, -signal.SIGKILL, 128 + signal.SIGTERM) if with_kill else (0,))
        self.server.on_event = lambda step: None

    def _plan_kill(self, processes):
        """At a seeded request, or a moment after it: while a reply or a batch is on its way, or is being stored."""
        draw = self.kills
        step = draw.choice(["create", "poll", "fetch", "fetch"]) if self.case.batch else "request"
        countdown = [draw.randint(5, self.case.tasks // 3) if step == "request" else 1]
        delay, number = draw.choice([0, 0, 0.02, 0.1]), draw.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        victims = processes[: draw.randint(1, len(processes))]

        def kill():
            self.was_cut = True
            for process in victims:
                if process.exitcode is None:
                    os.kill(process.pid, number)

        def on_event(event):
            countdown[0] -= event == step
            if event == step and countdown[0] == 0:
                threading.Timer(delay, kill).start()

        self.server.on_event = on_event

    def _check_record(self):
        ledger, billed = self.server.ledger, self.server.billed
        spending = Spending.of(current_balances(self.root, self.name))
        (row,) = evalkit.load(study=self.name).rows("SELECT sum(spent_usd) s, sum(assumed_usd) a FROM spending")
        assert (row["s"], row["a"]) == pytest.approx((spending.spent_usd, spending.assumed_usd))
        assert spending.reserved_usd == 0
        assert (
            spending.spent_usd - CENT_OF_A_CENT <= billed <= spending.spent_usd + spending.assumed_usd + CENT_OF_A_CENT
        )
        direct = [entry for entry in ledger if not entry.in_batch]
        if not (direct and self.was_cut) and not {"504", "dropped", "broken"} & set(self.server.faults):
            assert spending.spent_usd == pytest.approx(billed, abs=CENT_OF_A_CENT)
        once = [entry for entry in ledger if not entry.is_lost and (entry.in_batch or not self.was_cut)]
        assert len({entry.question for entry in once}) == len(once), "a result was paid for twice"


@pytest.mark.parametrize("case", [*SHORT, *(pytest.param(case, marks=pytest.mark.suite) for case in LONG)], ids=str)
def test_the_bill(case, write_tasks):
    ample = Study(case, "ample", write_tasks)
    assert ample.run(100) == case.tasks
    assert (bool(ample.server.faults), ample.was_cut) == (bool(case.fault_rate), bool(case.kills))
    assert bool(ample.server.batches) == case.batch
    bill = ample.server.billed

    assert Study(case, "enough", write_tasks).run(1.25 * bill) == case.tasks

    if case in LONG or not case.kills:
        short = Study(case, "short", write_tasks)
        assert short.run(0.6 * bill) < case.tasks
        assert short.server.billed > 0.6 * 0.6 * bill, "most of a budget can be used"


@pytest.mark.suite
@pytest.mark.parametrize("batch", [False, True])
def test_the_bill_of_a_draft(cli, project, monkeypatch, batch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    with LedgerServer("anthropic", writes_requests, seed=1, fault_rate=0.1) as server:
        writer = *server.settings_as("writer"), f"writer.batch={batch}"
        status, said = cli("draft", "server=helpdesk", *writer, "budget_usd=0.2")
    assert (status, bool(server.faults)) == (0, True), said
    delivered = [entry for entry in server.ledger if not entry.is_lost]
    assert f"Spent ${sum(entry.usd for entry in delivered):.4f}." in said
    assert (len({entry.question for entry in delivered}), server.billed <= 0.2) == (len(delivered), True)
    assert not list(project.glob("cache/**/batches/*/*.json"))


@pytest.mark.suite
def test_the_bill_of_a_search(cli, write_tasks):
    def answer(request):
        if not request.tools:
            return Say(f"```\nShows a ticket, {PLANTED}.\n```")
        return call("peek" if PLANTED in str(request.tools) else "close", id=1)

    tasks = [{"id": f"t{n}", "prompt": f"See to #{n}#.", "check": {"first_call": "peek"}} for n in range(40)]
    with LedgerServer("openai", answer, seed=1, fault_rate=0.05) as server:
        settings = "server=helpdesk", write_tasks(*tasks), "driver=model", "study=s"
        settings += (*server.settings_as("model"), *server.settings_as("writer"))
        for budget_usd in (0.1, 0.3, 1):
            status, said = cli("optimize", *settings, f"budget_usd={budget_usd}")
            assert server.billed <= budget_usd
            assert status == 0 or budget_usd < 1, said
    (row,) = evalkit.load().rows("SELECT sum(spent_usd) s, sum(assumed_usd) a FROM spending")
    assert row["s"] == pytest.approx(sum(entry.usd for entry in server.ledger if not entry.is_lost), abs=1e-5)
    assert server.billed <= row["s"] + row["a"]
    assert any(entry.question[0] == "other" for entry in server.ledger)


def test_every_payer_has_joined():
    package = Path(evalkit.__file__).parent
    sources = {str(path.relative_to(package)): path.read_text() for path in package.rglob("*.py")}
    assert {name for name, source in sources.items() if "open_budget(" in source} == {*PAYERS, "money/meter.py"}
    assert all(test in globals() for test in PAYERS.values())
    senders = {name for name, source in sources.items() if "endpoint.post(" in source or "api.create(" in source}
    assert senders == {"drivers/model/conversation.py", "money/batch.py"}, "every request goes through the meter"
