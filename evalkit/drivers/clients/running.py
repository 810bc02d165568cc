"""One run of a client's command line, from one prompt to its exit."""

import json
from contextlib import suppress
from secrets import token_hex

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from evalkit.blame import Event, Incident
from evalkit.drivers.clients.base import RealClient
from evalkit.drivers.clients.gateway import Counterpart, Gateway
from evalkit.drivers.clients.program import Place, Program
from evalkit.errors import first_cause
from evalkit.json_data import Json
from evalkit.redaction import redact
from evalkit.servers.process import last_words

START_SECONDS = 120
_LONGEST_EVENT = 2**30
_KILLED = (-9, 128 + 9)  # the sandbox itself, or the client in it


async def run_client(
    client: RealClient,
    program: Program,
    place: Place,
    counterpart: Counterpart,
    *,
    system: str,
    prompt: str,
    resumes: bool = False,
) -> None:
    """Raises what the counterpart raises, or an Incident if the client fails. `resumes` goes on from the last run."""
    key = token_hex(16)
    launch = client.launch(place.home, key, system, resumes=resumes)
    try:
        async with anyio.create_task_group() as tasks:
            gateway = Gateway(client, counterpart, key, tasks)
            tasks.start_soon(_expect_request, client, gateway)
            async with program.started(launch, place) as (process, port), gateway.serving(port):
                tasks.start_soon(_write_prompt, process, client.typed(prompt))
                events = await _read_events(process, counterpart)
                status = await process.wait()
            tasks.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise first_cause(errors) from None
    if status in _KILLED:
        raise Incident(Event.HOST_FAULT, f"{client.title} was killed from outside")
    event, problem = client.failure(events) or (Event.UNKNOWN, "")
    if problem or status:
        said = "; ".join(filter(None, [redact(problem)[:600], last_words(place.log)]))
        raise Incident(event, f"{client.title} failed with exit status {status}: {said}")


async def _expect_request(client: RealClient, gateway: Gateway) -> None:
    with anyio.move_on_after(START_SECONDS):
        await gateway.was_asked.wait()
        return
    raise Incident(Event.HOST_FAULT, f"{client.title} sent no request within {START_SECONDS} s of its start")


async def _write_prompt(process: Process, prompt: str) -> None:
    assert process.stdin
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):  # its exit tells more
        await process.stdin.send(prompt.encode())
        await process.stdin.aclose()


async def _read_events(process: Process, counterpart: Counterpart) -> list[Json]:
    assert process.stdout
    lines, events = BufferedByteReceiveStream(process.stdout), list[Json]()
    while True:
        try:
            event = json.loads(await lines.receive_until(b"\n", _LONGEST_EVENT))
        except anyio.IncompleteRead:
            return events
        except ValueError:  # a warning
            continue
        if isinstance(event, dict):
            events.append(event)
            counterpart.hear(event)
