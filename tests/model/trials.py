"""One model trial on the real Console, without the study around it."""

from contextlib import asynccontextmanager
from functools import cache

import anyio

from evalkit.config.sweep import compose
from evalkit.drivers.base import Answer, Bill, Clock, Trial
from evalkit.drivers.model.driver import ModelDriver
from evalkit.drivers.model.settings import ClientSettings, ModelSettings
from evalkit.limits import Limits
from evalkit.paths import SHIPPED
from evalkit.servers.privacy import Privacy
from evalkit.servers.session import open_session
from evalkit.servers.workspace import new_workspace
from evalkit.study.arms import make_subjects
from evalkit.tasks import Task

PROMPT = "What is 6 × 7?"


@cache
def _console():
    spec = compose([], SHIPPED).spec
    (subject,) = make_subjects(spec, Privacy.of((), spec.folder))
    return subject.server, subject.variant


class _Meter:
    def __init__(self, charged):
        self.charged = charged

    @asynccontextmanager
    async def request(self, most_usd):
        yield (bill := Bill())
        if bill.usd is not None:
            self.charged.append(bill.usd)


def build_driver(server, client=None, **model):
    return ModelDriver(ModelSettings(**server.model | model), ClientSettings(**client or {}))


def drive(server, *, client=None, presentation=None, turns=10, seconds=60, **model):
    """The trial's end (None at its deadline), the trial, and what was charged."""
    console = _console()

    async def run():
        driver, end, charged = build_driver(server, client, **model), None, []
        try:
            with new_workspace() as workspace:
                async with open_session(*console, workspace, Limits()) as session:
                    session.presentation = presentation or session.presentation
                    task = Task(id="product", prompt=PROMPT)
                    trial = Trial(task, session, Clock(seconds), turns, meter=_Meter(charged))
                    with trial.clock.deadline:
                        end = await driver.drive(trial)
                    if isinstance(end, Answer):
                        end = Answer(end.text.rpartition("ANSWER:")[2].strip())
        finally:
            await driver.aclose()
        return end, trial, charged

    return anyio.run(run)
