"""One model trial on the real Console, without the study around it."""

from functools import cache

import anyio

from evalkit.config.model import ClientSettings, ModelSettings
from evalkit.config.settings import Limits
from evalkit.config.sweep import compose
from evalkit.drivers.base import Clock, Trial
from evalkit.drivers.model import ModelDriver
from evalkit.servers.choose import server_for
from evalkit.servers.console.isolation import Privacy
from evalkit.servers.session import open_session
from evalkit.servers.workspace import new_workspace
from evalkit.tasks import Task
from evalkit.variants.variant import build_variants

PROMPT = "What is 6 × 7?"


@cache
def _console():
    (variant,) = build_variants(compose([]).jobs)
    return server_for(variant, Privacy.of(())), variant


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
                    trial = Trial(task, session, Clock(seconds), turns, charge=charged.append)
                    with trial.clock.deadline:
                        end = await driver.drive(trial)
        finally:
            await driver.aclose()
        return end, trial, charged

    return anyio.run(run)
