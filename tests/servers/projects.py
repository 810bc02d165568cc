"""A user's repository with a small server, and one trial's worth of calls to it."""

import json
import subprocess
from pathlib import Path

import anyio

from evalkit.config.sweep import compose
from evalkit.sandbox.workspace import new_workspace
from evalkit.servers.opening import open_session
from evalkit.study.plan import make_plan

DESK = "server=stdio", "server.command=[python,-m,desk]", "tasks=tasks.yaml"
PRICE_TASK = {"id": "price", "prompt": "What does it cost?", "check": {"number": 42}, "scripts": [[{"price": {}}]]}


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message", "Change")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def plan_of(*settings):
    return make_plan(compose(settings).spec, Path("results").absolute(), "s")


def replies(subject, *steps):
    """The output of each call, in one session. A step is a tool's name and its arguments."""

    async def session():
        with new_workspace() as workspace:
            async with open_session(subject.server, subject.variant, workspace, compose([]).spec.limits) as opened:
                return [(await opened.call(tool, arguments)).output for tool, arguments in steps]

    return anyio.run(session)


def reads(subject, *paths):
    return replies(subject, *(("read", {"path": str(path)}) for path in paths))


def how_started(subject):
    return json.loads(replies(subject, ("started", {}))[0])
