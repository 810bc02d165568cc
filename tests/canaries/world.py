"""A project with canaries planted in it, and a record of all that evalkit's commands let out of it."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from evalkit.cli import main
from evalkit.redaction import forget_secrets
from tests.canaries.search import leaks
from tests.support.model_servers import KEY_VARIABLE, ModelServer, Say

# What each canary stands for, and where it may go. Everywhere else, it is a leak.
KEY = "Xq7/K2mW9vB4nT8c+R1yH6jL3pD5sF0gA"  # DESK_API_TOKEN: to the server
MODEL_KEY = "Rd2vN7hY4pB9zL5cW8kM3t"  # to the provider, in a header
TEAM = "Uw3eP8aZ5kC1vN6mQ9xJ"  # DESK_TEAM, a variable whose name says nothing: to the server and the agent
CUSTOMER = "vkzq.jwxnbr@hqpfzk.org"  # what `redact` finds: to the agent
PRIVATE = "Ht5rY2uE7wK4dS9bG3fV"  # in .env, and never named to evalkit: nowhere
ANSWER = "Mb8nC3xL6tW1qA4zR7yD"  # in the tasks' checks: anywhere but to the agent
LOGGED = "Pf6gJ9sB2hX5kE8cT1wN"  # a password in a foreign log: nowhere
PASTED = "ghp_Lk4jH7gF2dS5aQ8wE1rT6yU9iO3pZ0xCvB7n"  # a key that is typed where none belongs: nowhere

SHOWN = f"{CUSTOMER} of {TEAM}"  # for any text that the agent is meant to read
REDACT = r"redact=[[\w.]+@[\w.]+]"
SERVER = "server=stdio", "server.command=[python,desk.py]", "server.env=[DESK_API_TOKEN,DESK_TEAM]"
SKILL = f"---\nname: mine\ndescription: For {SHOWN}.\n---\nUse {KEY}."
TASK = {"id": "ask", "prompt": f"Look after {SHOWN}.", "check": {"contains": ANSWER}}

_NEVER_SENT = {"KEY": KEY, "PRIVATE": PRIVATE, "LOGGED": LOGGED, "the model's key": MODEL_KEY}
_NEVER_KEPT = _NEVER_SENT | {"CUSTOMER": CUSTOMER, "PASTED": PASTED}


def tries_every_tool(request):
    """An agent that calls all that it is offered, and repeats all that it has read."""
    if request.tools and not request.results:
        calls = [(tool["name"], {"note": request.prompt}) for tool in request.tools if tool["name"] != "crash"]
        return Say(calls=calls, reasoning=request.prompt)
    return Say(
        f"{request.system} ANSWER: {request.prompt} {[result for result in request.results if len(result) > 60]}"
    )


def helps(request):
    """A judge or a writer that repeats what it is told."""
    if "You grade" in request.system:
        return Say(json.dumps({"reason": request.prompt[:2000], "passed": True}))
    if re.search(r"Write \d+ requests", request.prompt):
        return Say(json.dumps([{"prompt": "Who is next?", "tool": "customer", "arguments": {}}, request.prompt]))
    return Say("<text>Tells who is next.</text>")


class World(ExitStack):
    def __init__(self, folder, monkeypatch, capfd):
        super().__init__()
        self.folder, self.monkeypatch, self._capfd = folder, monkeypatch, capfd
        self.typed, self.printed = [], []  # of each command
        self.written = []  # the text of each file that the test wrote
        self.more_secrets = []  # that a scenario only learns as it goes, such as tokens
        self.planted = {}  # the files that the test wrote, which are not searched while they stay as they are
        monkeypatch.setenv(KEY_VARIABLE, MODEL_KEY)
        self.agent = self.enter_context(ModelServer("anthropic", tries_every_tool))
        self.agent.key = MODEL_KEY
        self.helper = self.enter_context(ModelServer("compatible", helps))
        monkeypatch.setenv("DESK_API_TOKEN", KEY)
        monkeypatch.setenv("DESK_TEAM", TEAM)
        server = Path(__file__).with_name("leaky_server.py").read_text()
        self.write("desk.py", server.replace("<customer>", CUSTOMER).replace("<project>", str(folder)))
        self.write(".env", f"DATABASE={PRIVATE}\n")
        self.write("tasks.yaml", [TASK])

    def write(self, name, content):
        """Plant a file. Anything but a text is written as JSON, which is YAML too."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_yaml = path.suffix == ".yaml"
        path.write_text(content if isinstance(content, str) else (yaml.safe_dump if is_yaml else json.dumps)(content))
        self.planted[path] = path.read_bytes()
        self.written.append(path.read_text())
        return name

    def helper_as(self, role):
        """The settings of a `judge` or a `writer`."""
        return [setting.replace("model", role, 1) for setting in self.helper.settings[1:]]

    def settings(self, *changes):
        """Those of a study of the leaky server under the agent. A change replaces the setting with the same key."""
        usual = ["tasks=tasks.yaml", REDACT, *SERVER, *self.agent.settings]
        groups = tuple(change.partition("=")[0] + "." for change in changes if change.startswith("server="))
        if any(change in ("driver=scripted", "driver=replay") for change in changes):
            groups += ("model=", "model.")
        kept = [setting for setting in usual if not setting.startswith(groups)]
        return list({setting.partition("=")[0]: setting for setting in (*kept, *changes)}.values())

    def run(self, *arguments, status=0):
        """Run a command, knowing no secret yet, as a new process does. `status=None` accepts any."""
        forget_secrets()
        self._capfd.readouterr()
        try:
            ended = main(list(arguments))
        except SystemExit as refusal:
            ended = refusal.code
        self.typed.append(arguments)
        self.printed.append("".join(self._capfd.readouterr()))
        assert status in (None, ended), f"evalkit {' '.join(arguments)}\n{self.printed[-1]}"
        return self.printed[-1]

    def run_apart(self, *arguments, input=""):
        """Run Python as a process of its own. Only its standard error is searched."""
        done = subprocess.run([sys.executable, *arguments], input=input, capture_output=True, text=True, timeout=120)
        self.typed.append(arguments[2:])
        self.printed.append(done.stderr)
        return done.stderr

    def study(self, *changes, status=0):
        return self.run(*self.settings(*changes), status=status)

    def sent_to_agent(self):
        return json.dumps([request.body for request in self.agent.requests])

    def assert_no_leak(self):
        is_told = "DESK_TEAM" in str([self.typed, self.written])
        never_kept = _NEVER_KEPT | ({"TEAM": TEAM} if is_told else {})
        outputs = {
            "sent to the agent": (self.sent_to_agent().encode(), _NEVER_SENT | {"ANSWER": ANSWER}),
            "sent to a judge or writer": (
                json.dumps([each.body for each in self.helper.requests]).encode(),
                never_kept,
            ),
        }
        for arguments, text in zip(self.typed, self.printed, strict=True):
            outputs[f"printed by command {len(outputs) - 1}, {arguments[0]}"] = text.encode(), never_kept
        paths = list(self.folder.rglob("*"))
        outputs["the names of files"] = "\n".join(map(str, paths)).encode(), never_kept
        files = {path.read_bytes(): path for path in paths if path.is_file() and not path.is_symlink()}
        for content, path in files.items():
            if content != self.planted.get(path) and not {"__pycache__", ".git"} & set(path.parts):
                outputs[str(path.relative_to(self.folder))] = content, never_kept
        more = {f"secret {number}": secret for number, secret in enumerate(self.more_secrets)}
        if found := [f"{at}: {leak}" for at, (data, sought) in outputs.items() for leak in leaks(data, sought | more)]:
            pytest.fail("\n".join(found), pytrace=False)
