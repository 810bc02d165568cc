"""Single trials without a study around them, for tests of sessions and of blame."""

import sys
from pathlib import Path
from types import SimpleNamespace

import anyio

from evalkit.drivers.base import Answer, Driver, Unmetered
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.sandbox.workspace import new_workspace
from evalkit.servers.base import Server
from evalkit.servers.opening import open_session
from evalkit.servers.process import child_server
from evalkit.servers.settings import variables
from evalkit.tasks import Task
from evalkit.trial.arm import ArmSpec, Slot, Subject
from evalkit.trial.attempt import Attempt
from evalkit.variants.settings import ResponseHandling
from evalkit.variants.variant import Variant

ODD = Path(__file__).with_name("odd_server.py")
PLAIN = Variant("baseline", "odd", {}, {}, None, {}, ResponseHandling())


class OddServer(Server):
    def __init__(self, mode="plain", env=()):
        self.mode, self.env = mode, env

    def connect(self, workspace):
        command = [sys.executable, "-S", str(ODD), self.mode]
        return child_server(command, workspace, variables(self.env, "server.env"), sandboxed=False)


class Calling(Driver):
    """Makes its calls whatever comes of them, as a model might, and answers with the last reply.

    A step is a tool's name, a name with arguments, or an async function of the trial.
    """

    def __init__(self, steps):
        self.steps = steps

    async def drive(self, trial):
        for step in self.steps:
            if callable(step):
                await step(trial)
            else:
                await trial.session.call(*((step, {}) if isinstance(step, str) else step))
        return Answer(trial.session.calls[-1].printed, printed=True)


def make_task(**fields):
    return Task.build({"id": "t", "prompt": "Go.", "check": {"number": 42}} | fields, "test", (), Path(), Path())


def observed(server, variant=PLAIN):
    async def observe():
        with new_workspace() as workspace:
            async with open_session(server, variant, workspace, Limits()) as session:
                advertised = session.overlay.advertised.redacted()
                subject = Subject(variant, server, ArmSpec(), variant.name)
                subject.advertised, subject.version = advertised, session.version
                return subject

    return anyio.run(observe)


def new_attempt(subject, task=None, **limits):
    arm = SimpleNamespace(subject=subject, driver="calling")
    return Attempt(Slot("id", arm, task or make_task(), 0), Limits(**limits), Privacy(frozenset(), frozenset()))


async def run_attempt(attempt, *steps):
    await attempt.run(Calling(steps), lambda clock: Unmetered())
    return attempt


def attempt(subject, *steps, task=None, **limits):
    return anyio.run(run_attempt, new_attempt(subject, task, **limits), *steps)
