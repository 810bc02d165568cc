"""Stores written by hand, for the tests of analysis and reports."""

import json
import uuid
from datetime import datetime, timedelta
from itertools import product

from evalkit.store.results import load
from evalkit.store.writer import StudyWriter, create_store
from evalkit.variants.presentation import Presentation

SCRIPT = {"driver": "scripted", "model": None, "client": None}
REPLAY = SCRIPT | {"driver": "replay"}
MODEL = {"driver": "model", "model": "some-model", "client": "plain"}


def presentation(description="Run a cell and wait for it.", hide=()):
    parameters = {
        "python": {"type": "string", "description": "Python code."},
        "timeout_ms": {"type": "integer", "description": "How long to wait."},
    }
    schema = {"type": "object", "properties": {name: value for name, value in parameters.items() if name not in hide}}
    return Presentation("A workbench.", [{"name": "send", "description": description, "inputSchema": schema}])


def step(number=1, **fields):
    usual = {"tool": "send", "arguments": '{"python": "1 + 1"}', "output": "2", "outcome": "ok", "seconds": 0.1}
    return {"step": number, "images": [], **usual, **fields}


class Study:
    """Add variants and trials, and `save` them as one run. Planned trials that were not added are missing."""

    def __init__(self, root, name="study", scope=MODEL):
        create_store(root)
        self.root, self.name, self.scope = root, name, scope
        self.writer = StudyWriter(root, name)
        self.variants, self.pending, self.look = [], [], 1

    @property
    def now(self):
        return datetime(2026, 1, 1) + timedelta(days=self.look - 1)

    def variant(self, label, shown=None, **axes):
        shown = shown or presentation()
        row = {"variant": label, "axes": json.dumps(axes), "presentation": shown.to_json(), **shown.sizes()}
        self.writer.add_once("variants", label, row | {"server": "console", "created_at": self.now})
        self.variants.append(label)
        return self

    def trial(self, variant, task, status="passed", repeat=0, **fields):
        if variant not in self.variants:
            self.variant(variant)
        row = {"variant": variant, "task": task, "repeat": repeat, **self.scope, **fields}
        usual = {
            "trial_id": uuid.uuid4().hex,
            "attempt_id": uuid.uuid4().hex,
            "attempt": 1,
            "status": status,
            "passed": None if status in ("error", "unsupported") else status == "passed",
            "seconds": 1.0,
            "calls": 2,
            "polls": 0,
            "rejected_calls": 0,
            "look": self.look,
            "run_id": f"run-{self.look}",
            "started_at": self.now,
            "finished_at": self.now,
        }
        self.pending.append(usual | row)
        return self

    def outcomes(self, variant, letters, repeat=0, **fields):
        """A letter for each of the tasks t00, t01, …: Passed, Failed, Limit, Unsupported, Error, or - for missing."""
        statuses = {"P": "passed", "F": "failed", "L": "limit", "U": "unsupported", "E": "error"}
        for index, letter in enumerate(letters):
            if letter != "-":
                reason = {"U": "needs timeout_ms", "E": "overloaded"}.get(letter)
                self.trial(variant, f"t{index:02}", statuses[letter], repeat, **{"reason": reason, **fields})
        return self

    def save(self, question=None, **fields):
        arms = {tuple(row[key] for key in ("variant", *SCRIPT)): None for row in self.pending}
        run = {
            "run_id": f"run-{self.look}",
            "look": self.look,
            "started_at": self.now,
            "question": question,
            "baseline": self.variants[0],
            "arms": [dict(zip(("variant", *SCRIPT), arm, strict=True)) for arm in arms],
            "tasks": sorted({row["task"] for row in self.pending}),
            "repeats": 1 + max(row["repeat"] for row in self.pending),
        }
        self.writer.add("runs", [run | fields])
        self.writer.add("attempts", self.pending)
        self.pending, self.look = [], self.look + 1
        return load(self.root, self.name)


def help_desk(root, **options):
    """A server of four tools, whose baseline often takes search_articles for find_ticket."""
    study = Study(root, **options)
    for variant, find in {"baseline": "Search.", "clear": "Find a customer's ticket by its words or number."}.items():
        texts = {
            "find_ticket": find,
            "search_articles": "Search.",
            "close_ticket": "Close.",
            "delete_ticket": "Delete.",
        }
        tools = [{"name": name, "description": text, "inputSchema": {"type": "object"}} for name, text in texts.items()]
        study.variant(variant, Presentation(None, tools))
    expected = {f"find-{number}": "find_ticket" for number in range(4)}
    expected |= {"how-to": "search_articles", "close": "close_ticket", "thanks": None}
    for variant, (task, tool), repeat in product(study.variants, expected.items(), range(3)):
        is_confused = variant == "baseline" and task in ("find-1", "find-2", "find-3", "thanks")
        called = "search_articles" if is_confused else tool
        wrong = ["reason"] if task == "close" and (variant == "baseline" or repeat == 2) else []
        failure = "wrong_tool" if is_confused else "wrong_arguments" if wrong else None
        result = {"failure": failure, "reason": f"expected {tool}, got {called}"}
        choice = {"expected_tool": tool, "called_tool": called, "wrong_arguments": wrong}
        study.trial(
            variant,
            task,
            "failed" if failure else "passed",
            repeat,
            **result,
            grades=[{"number": 1, "check": "first_call", "passed": not failure, **result, **choice}],
            grader="checks",
            tags=["tickets" if tool and "ticket" in tool else "chat"],
            steps=[step(tool=called, server_tool=called, arguments='{"query": "printer"}')] if called else [],
            total_tokens=400 + 20 * (variant == "clear") + repeat,
        )
    return study
