"""The demo's parts that need no model."""

import json
import shutil
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest

import demo
from demo.__main__ import main
from evalkit.servers import helpdesk
from evalkit.tasks.loading import load_tasks
from evalkit.tasks.selection import Selection


@pytest.mark.parametrize("split", ["tune", "holdout"])
def test_each_half_of_the_suite_has_every_tool_and_no_request_names_one(split):
    tasks = load_tasks(["helpdesk"], Selection(split=split))
    assert Counter(task.tags[0] for task in tasks) == dict.fromkeys(helpdesk.DESCRIPTIONS, 4) | {"no-tool": 2}
    assert [task.id for task in tasks if any(name in task.prompt.lower() for name in helpdesk.DESCRIPTIONS)] == []


def test_the_tools_do_different_things(monkeypatch):
    monkeypatch.setattr(helpdesk, "tickets", {7: {"status": "open", "priority": "normal"}})
    helpdesk.call("bump", 7)
    helpdesk.call("park", 7)
    assert json.loads(helpdesk.call("peek", 7)["content"][0]["text"]) == {"status": "on hold", "priority": "urgent"}
    helpdesk.call("purge", 7)
    assert helpdesk.call("close", 7)["isError"]


@pytest.mark.parametrize(
    ("lacking", "message"),
    [("memory", "GB of memory"), ("ollama", "install micromamba"), ("disk", "GB of disk")],
)
def test_the_demo_says_what_the_machine_lacks(lacking, message, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "TOOLS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=0 if lacking == "memory" else 1e11))
    monkeypatch.setattr(shutil, "which", lambda name: None if lacking == "ollama" else str(name))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert main(demo.COMPARISON) == 2
    assert message in capsys.readouterr().err
