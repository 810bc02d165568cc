"""What a client sends of a presentation, recorded with no server, no provider and no key."""

import re
from pathlib import Path

from evalkit.blame import Incident
from evalkit.drivers.clients.base import RealClient
from evalkit.drivers.clients.program import Confinement, Program, run_client
from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.sandbox.workspace import new_workspace
from evalkit.support.json_data import Json
from evalkit.tasks.task import INSTRUCTION
from evalkit.variants.presentation import Presentation

_PROMPT = "Look at the tools."
# What the clients say of the day and the host. It must not make a resumed study look changed.
_VOLATILE = {
    r"(?<=<current_date>)[\d-]+|(?<=Today's date is )[\d-]+": "{date}",
    r"(?<=OS Version: ).*": "{system}",
}


class _Seen(Exception):
    """Raised to stop the client once its last needed request has been recorded."""


class _Recorder:
    """A model that searches for all the tools, if it has to, and does nothing else."""

    def __init__(self, client: RealClient, presentation: Presentation) -> None:
        self._client, self.presentation = client, presentation
        self.requests: list[Json] = []

    async def reply(self, request: Json, headers: dict[str, str]) -> Json:
        self.requests.append(request)
        if len(self.requests) == 1 and (search := self._client.search(request, self.presentation)):
            return search
        raise _Seen

    async def call(self, tool: str, arguments: Json, call_id: str | None) -> Json:
        raise EvalkitError(f"{self._client.title} called {tool} though no model asked it to.")

    async def resources(self, uri: str | None) -> Json:
        return {}

    def hear(self, event: Json) -> None:
        return None


async def preview(client: RealClient, program: Program, presentation: Presentation, folder: Path) -> Json:
    """Run the client against a recorder, and return what it sent. docs/clients.md describes the fields."""
    recorder, name = _Recorder(client, presentation), f"{client.title} {program.version()}"
    with new_workspace() as workspace, new_workspace() as home:
        confinement = Confinement(workspace, home, Privacy.of((), folder))
        try:
            await run_client(client, program, confinement, recorder, system=INSTRUCTION, prompt=_PROMPT)
            raise EvalkitError(f"{name} ended before it had shown the tools to the model.")
        except Incident as incident:
            raise EvalkitError(f"The preview failed: {incident}") from None
        except _Seen:
            first = recorder.requests[0]
    try:
        view = client.view(recorder.requests, presentation)
    except (LookupError, TypeError, ValueError) as error:
        raise EvalkitError(f"evalkit cannot read the requests of {name}: {type(error).__name__}: {error}") from error
    system = client.system_text(first, _PROMPT).replace(str(workspace), "{workspace}").replace(str(home), "{home}")
    for pattern, placeholder in _VOLATILE.items():
        system = re.sub(pattern, placeholder, system)
    return {
        "client": name,
        "model": first["model"],
        "max_tokens": first.get("max_tokens"),
        "mode": view.mode,
        "system": system,
        "tools": client.offered(first),
        "found": view.found,
        "first": view.first.to_dict(),
        "received": view.received.to_dict(),
    }
