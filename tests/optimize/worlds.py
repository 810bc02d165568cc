"""Worlds in which an agent's success depends on planted words: one for real trials, and a simulated one."""

import random
import re
from contextlib import contextmanager
from types import SimpleNamespace

import pandas as pd
import yaml

import evalkit
from evalkit.optimize.search import Search, split
from evalkit.optimize.trials import TuningTrial
from evalkit.optimize.wording import Wording
from evalkit.tasks import Task
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ResponseHandling
from evalkit.variants.variant import Variant
from tests.support.model_servers import ModelServer, Say, call

PLANTED = "zebra"
SENTENCES = [f"Remark {letter.upper()} is about {letter * 3}." for letter in "abcdefghijklmnopqrst"]
NEEDED = [SENTENCES[2], SENTENCES[9], SENTENCES[16]]

_SERVER = """
from mcp import Client
from mcp.server import MCPServer

from evalkit.servers.base import Server
from evalkit.servers.settings import ServerSettings


class Desk(Server):
    class Settings(ServerSettings):
        refund: str
        cancel: str

    def __init__(self, settings):
        self.texts = settings

    def connect(self, workspace):
        server = MCPServer("desk", log_level="WARNING")
        server.add_tool(lambda: "done", name="refund", description=self.texts.refund)
        server.add_tool(lambda: "done", name="cancel", description=self.texts.cancel)
        return Client(server)
"""


def request_of(number):
    return f"Please give me back what I paid for order #{number}#."


@contextmanager
def desk(project, passes, write=None, description="Handles an order.", other="Ends an order.", tasks=16, effort=0):
    """Yields the settings, agent and writer.

    `passes(description, order)` says whether the agent chooses well, which costs it `effort` more tokens.
    """
    (project / "desk.py").write_text(_SERVER)
    (project / "conf" / "server").mkdir(parents=True)
    preset = {"_target_": "desk.Desk", "refund": description, "cancel": other}
    (project / "conf" / "server" / "desk.yaml").write_text(yaml.safe_dump(preset))
    suite = [
        {"id": f"order-{n}", "prompt": request_of(n), "cluster": f"pair-{n // 2}", "check": {"first_call": "refund"}}
        for n in range(tasks)
    ]
    (project / "tasks.yaml").write_text(yaml.safe_dump(suite))

    def act(request):
        said = next(tool.get("description") or "" for tool in request.tools if tool["name"] == "refund")
        is_right = passes(said, int(re.search(r"#(\d+)#", request.prompt)[1]))
        reply = call("refund" if is_right else "cancel")
        reply.tokens = 100 + len(str(request.tools)) // 4, 0, 10 + effort * is_right
        return reply

    with ModelServer("compatible", act) as agent, ModelServer("compatible", write or (lambda _: Say())) as writer:
        settings = ["server=desk", "label=baseline", "tasks=tasks.yaml", *agent.settings]
        if write:
            settings += [each.replace("model", "writer", 1) for each in writer.settings[1:]]
        yield settings, agent, writer


def wording_of(description, patterns=("*",), instructions=None, parameters=None):
    tool = {"name": "refund", "description": description, "inputSchema": {"properties": parameters or {}}}
    presentation = Presentation(instructions, [tool])
    variant = Variant("baseline", "desk", {}, {}, None, {}, ResponseHandling())
    subject = SimpleNamespace(label="baseline", variant=variant, presentation=presentation, advertised=presentation)
    return Wording(subject, patterns)


class SimulatedSearch:
    """Stands in for `Search`. `chance(description, ease)` is that of a pass, on a task whose ease is from 0 to 1."""

    budget_usd = margin = None
    spares_tools = True
    held_out_trials, maybe_needed = Search.held_out_trials, Search.maybe_needed

    def __init__(self, seed, settings, description, chance, folder, tasks=40):
        self._random, self._chance, self.settings = random.Random(seed), chance, settings
        suite = [Task(f"world-{seed}-{n}", request_of(n)) for n in range(tasks)]
        self._ease = {task.id: self._random.random() for task in suite}
        self.tuning_tasks, self.held_out_tasks = split(suite, 0.5)
        self.wording, self.spec = wording_of(description), SimpleNamespace(seed=seed)
        self.store = SimpleNamespace(root=folder, study="none", add=lambda *_: None, add_once=lambda *_: None)
        self.trials = 0

    def tune(self, variants, tasks, repeats):
        assert {task.id for task in tasks} <= {task.id for task in self.tuning_tasks}
        self.trials += len(variants) * len(tasks) * repeats
        return self._trials(variants, tasks, repeats)

    def held_out_verdict(self, changes, repeats=3):
        trials = self._trials({"baseline": {}, "finalist": changes}, self.held_out_tasks, repeats)
        return evalkit.compare(pd.DataFrame(map(vars, trials))[["variant", "task", "passed"]]).suite_verdict.item()

    def _trials(self, variants, tasks, repeats):
        return [
            TuningTrial(
                label,
                task.id,
                repeat,
                self._random.random() < self._chance(text, self._ease[task.id]),
                tools=["refund"],
            )
            for label, changes in variants.items()
            for text in [(self.wording.texts | changes)["refund.description"]]
            for task in tasks
            for repeat in range(repeats)
        ]


class SimulatedWriter:
    """Every draft is new, and a share of them has the planted word."""

    is_replaying = False

    def __init__(self, seed, share):
        self._random, self._share = random.Random(seed), share

    def ask(self, name, prompt):
        word = PLANTED if self._random.random() < self._share else "horse"
        return f"Draft {self._random.random()} of a {word}."
