"""A server and an agent that run inside the test, for studies of many trials."""

from contextlib import asynccontextmanager

from mcp import Client
from mcp.server import MCPServer

from evalkit.drivers.base import Answer, Driver
from evalkit.servers.base import Server

QUICK = "server._target_=tests.support.quick.Idle", "driver._target_=tests.support.quick.Obedient"


class Idle(Server):
    @asynccontextmanager
    async def connect(self, workspace):
        async with Client(MCPServer("idle", log_level="CRITICAL")) as client:
            yield client


class Obedient(Driver):
    """It passes as many of the tasks 0, 1, 2, … as the server's instructions say, and each trial costs a cent."""

    spends, output_limit = True, 1

    def price(self, input_tokens, output_tokens):
        return 0.01

    async def drive(self, trial):
        async with trial.meter.request(0.01) as bill:
            trial.usage.turns = 1
            trial.usage.cost_usd = bill.usd = 0.01
        return Answer("42" if int(trial.task.id) < int(trial.session.presentation.instructions) else "0")
