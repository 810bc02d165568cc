"""Trials through a real client's command line."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import anyio
from pydantic import ValidationError

from evalkit.blame import Event, Incident, Stop, blame
from evalkit.drivers.base import Answer, Driver, Trial
from evalkit.drivers.clients.base import RealClient, identifier
from evalkit.drivers.clients.claude_code import ClaudeCode
from evalkit.drivers.clients.codex import Codex
from evalkit.drivers.clients.preview import preview
from evalkit.drivers.clients.program import Confinement, Program, run_client
from evalkit.drivers.clients.prompts import first_prompt
from evalkit.drivers.clients.relay import Relay
from evalkit.drivers.model.messages import Tokens
from evalkit.drivers.model.provider import Provider
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError, explain
from evalkit.sandbox.workspace import new_workspace
from evalkit.support.background import run_async
from evalkit.support.json_data import Json
from evalkit.variants.presentation import Presentation

CLIENTS: tuple[type[RealClient], ...] = (Codex, ClaudeCode)
_DECIDED_BY_THE_CLIENT = ("adapt", "batch", "cache", "wire", "platform")  # of the model's settings


class RealClientDriver(Driver):
    """Runs trials through an installed client. Building it sends nothing and needs no key."""

    client_class: ClassVar[type[RealClient]]
    spends = starts_programs = True
    takes_history = False

    def __init__(self, model: ModelSettings, folder: Path = Path(), server: str = "console", **options: Any) -> None:
        _refuse_unfit(model, self.client_class)
        self._folder = folder
        self._client = make_client(self.client_class, options, server, model.name, model.settings.get("max_tokens"))
        self._program = Program.of(self._client, folder)
        self._version = self._program.version()
        self._provider = Provider(model, folder)
        self._accepted: set[str] = set()
        self._sent: dict[str, Json] = {}
        self.is_remote, self.output_limit = not model.is_local, self._provider.output_limit

    def check_ready(self) -> None:
        self._provider.check_ready()

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        return self._provider.price(Tokens(input_tokens, output_tokens))

    def least_usd(self, input_bytes: int) -> float:
        return self._provider.reserver.least_usd(input_bytes)

    def parts(self) -> dict[str, str]:
        return {"version": self._version, "server_name": self._client.server}

    def sent(self, presentation: Presentation) -> Json:
        """Start the client once, without a provider, to see what it would send."""
        if (key := presentation.to_json()) not in self._sent:
            self._sent[key] = run_async(partial(preview, self._client, self._program, presentation, self._folder))
        sent, title = self._sent[key], self._client.title
        if sent["model"] != self._client.model:  # its price, and the study's label, would be another model's
            raise EvalkitError(f"{title} treats {self._client.model} as an alias. Write model.name={sent['model']}.")
        if presentation.tools and not sent["received"]["tools"]:
            raise EvalkitError(f"{title} shows the model none of the server's tools. See evalkit preview.")
        self.output_limit = sent["max_tokens"] or self.output_limit  # the client chooses one for each model
        return sent

    async def drive(self, trial: Trial) -> Answer | Stop:
        extras, program, task = trial.session.presentation.extras, self._program, trial.task
        client = replace(self._client, reads_project="files" in extras)
        assert trial.workspace and trial.privacy
        if await anyio.to_thread.run_sync(program.version) != self._version:
            return blame(Event.BAD_SETTINGS, f"{client.title} was updated during the study. Restore {self._version}.")
        system = task.system_prompt(extras.get("system", ""))
        relay = Relay(client, self._provider, trial, self._accepted)
        with new_workspace() as home:
            run = partial(run_client, client, program, Confinement(trial.workspace, home, trial.privacy), relay)
            for number, prompt in enumerate([first_prompt(trial), *task.followups]):
                with relay.begin(prompt):
                    await run(system=system, prompt=prompt, resumes=number > 0)
                if relay.answer is None:
                    raise Incident(Event.UNKNOWN, f"{client.title} reported success, but the model had not answered")
                answer = Answer(relay.answer)
        return answer

    async def aclose(self) -> None:
        await self._provider.aclose()


class CodexDriver(RealClientDriver):
    client_class = Codex
    features = frozenset({"elicitation"})


class ClaudeCodeDriver(RealClientDriver):
    client_class = ClaudeCode


def make_client(
    kind: type[RealClient], options: Json, server: str, model: str | None, output_limit: int | None = None
) -> RealClient:
    """Check the options and build the client. `server` is the server's name, unless the options give one."""
    try:
        checked = kind.options_class.model_validate(options)
    except ValidationError as error:
        raise EvalkitError(f"Bad setting under driver: {explain(error)}") from error
    if checked.server_name is not None and not re.fullmatch(r"[A-Za-z0-9]+(_[A-Za-z0-9]+)*", checked.server_name):
        raise EvalkitError("driver.server_name takes letters and digits, with single underscores between them.")
    return kind(checked, checked.server_name or re.sub("_+", "_", identifier(server)).strip("_"), model, output_limit)


def _refuse_unfit(model: ModelSettings, client: type[RealClient]) -> None:
    if model.provider != client.provider:
        raise EvalkitError(
            f"{client.title} speaks only the API of model={client.provider}, not that of model={model.provider}. "
            "For another server with that API, add model.base_url."
        )
    for name in model.model_dump(include=set(_DECIDED_BY_THE_CLIENT), exclude_defaults=True):
        raise EvalkitError(f"model.{name} cannot take effect, since {client.title} writes the requests. Remove it.")
