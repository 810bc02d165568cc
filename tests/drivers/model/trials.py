"""One model trial, without the study around it."""

from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import anyio

from evalkit.calls import Call, Outcome
from evalkit.config.sweep import compose
from evalkit.drivers.base import Bill, Clock, Quote, Trial
from evalkit.drivers.model.driver import ModelDriver
from evalkit.drivers.model.settings import ClientSettings, ModelSettings
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.sandbox.workspace import new_workspace
from evalkit.servers.opening import open_session
from evalkit.study.plan import make_subjects
from evalkit.support.paths import SHIPPED
from evalkit.tasks import Task
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from tests.support.attempts import PLAIN

PROMPT = "What is 6 × 7?"


@cache
def _console():
    spec = compose([], SHIPPED).spec
    (subject,) = make_subjects(spec, Privacy.of((), spec.folder))
    return subject.server, subject.variant


@asynccontextmanager
async def _console_session():
    with new_workspace() as workspace:
        async with open_session(*_console(), workspace, Limits()) as session:
            yield session


class Tools:
    """In the place of a session, where a test is about the provider alone. Every call gets the same result."""

    def __init__(self, *names, description="Does it.", **result):
        tools = [{"name": name, "description": description, "inputSchema": {"type": "object"}} for name in names]
        self.overlay = Overlay(Presentation("", tools), PLAIN)
        self.calls, self.earlier, self._result = [], [], {"output": "ok"} | result

    @property
    def presentation(self):
        return self.overlay.presentation

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        pass

    async def call(self, tool, arguments):
        self.calls.append(Call(tool, arguments, Outcome.OK, **self._result))
        return self.calls[-1]

    def recalled(self, tool, arguments, output, *, is_error):
        return Call(tool, arguments, output=output, is_error=is_error)

    def refuse(self, tool, arguments, message):
        self.calls.append(Call(tool, arguments, Outcome.INVALID, output=message, is_error=True))
        return self.calls[-1]


class Meter:
    is_capped = False

    def __init__(self):
        self.reserved, self.bills = [], []

    @asynccontextmanager
    async def request(self, most_usd, least_usd=None):
        self.reserved.append(Quote.of(most_usd).most_usd)
        bill = Bill()
        try:
            yield bill
        finally:
            self.bills.append(bill.usd)


def build_driver(server, client=None, folder=Path(), **model):
    return ModelDriver(ModelSettings(**server.model | model), ClientSettings(**client or {}), folder)


def drive(server, *, session=None, client=None, presentation=None, task=None, turns=10, seconds=60, **model):
    """The trial's end (None at its deadline), the trial, and its known charges. The session is Console's by default."""
    if session is None:
        _console()  # outside the event loop

    async def run():
        driver, end, meter = build_driver(server, client, **model), None, Meter()
        try:
            driver.check_ready()
            async with session or _console_session() as opened:
                if presentation:
                    opened.overlay.presentation = presentation
                trial = Trial(
                    Task(id="product", prompt=PROMPT, **task or {}), opened, Clock(seconds), turns, meter=meter
                )
                with trial.clock.deadline:
                    end = await driver.drive(trial)
        finally:
            await driver.aclose()
        return end, trial, [usd for usd in meter.bills if usd]

    return anyio.run(run)


def converse(server, session=None, **options):
    """`drive`, without a server of tools."""
    return drive(server, session=session or Tools("act"), **options)
