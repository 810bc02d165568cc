"""The providers' batch APIs, as an endpoint: requests that come together wait together.

A batch is recorded before it is sent. So a run that was stopped or killed finds it again, and sends nothing twice.
"""

import json
import time
import uuid
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio

from evalkit.drivers.model.endpoint import Endpoint
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.errors import EvalkitError
from evalkit.support.disk import delete, publish
from evalkit.support.json_data import Json, to_json

QUIET_SECONDS = 1.0  # without a further request, before a batch is sent
_MOST_BYTES = 100_000_000  # of one batch; the providers take 200 MB or more
_LONGEST_PAUSE = 60
_CLOCK_SKEW = 300


@dataclass
class _Batch:
    file: Path
    record: Json  # `keys` and `size`; once it is about to be sent, `at`; once the provider has it, `id`
    requests: dict[str, Json] = field(default_factory=dict)
    size_bytes: int = 0
    results: dict[str, Json | ProviderFault] | None = None
    turn: anyio.Lock = field(default_factory=anyio.Lock)

    def save(self, **changes: Any) -> None:
        self.record |= changes
        publish(self.file, json.dumps(self.record).encode())


class Batches:
    def __init__(self, endpoint: Endpoint, sdk: str) -> None:
        self._endpoint = endpoint
        self._api = _Anthropic(endpoint) if sdk == "anthropic" else _OpenAI(endpoint)
        self._by_key: dict[str, _Batch] = {}
        self._read_folders: set[Path] = set()
        self._filling: _Batch | None = None
        self._delivered: set[str] = set()

    async def post(self, request: Json, ticket: Path) -> Json:
        """The reply's body. `ticket` names the request in every run, and its folder holds the records."""
        self._read(ticket.parent)
        batch = self._by_key.get(key := ticket.name) or self._add(request, ticket)
        async with batch.turn:  # whoever comes first does the work for all
            if batch.results is None:
                batch.results = await self._results_of(batch)
        self._delivered.add(key)
        result = batch.results.get(key, _unanswered("it was not answered"))
        if isinstance(result, ProviderFault):
            raise result
        return result

    def forget_delivered(self) -> None:
        for batch in {id(batch): batch for batch in self._by_key.values() if batch.results is not None}.values():
            if keys := [key for key in batch.record["keys"] if key not in self._delivered]:
                batch.save(keys=keys)
            else:
                delete(batch.file)

    def _read(self, folder: Path) -> None:
        for file in folder.glob("*.json") if folder not in self._read_folders else ():
            batch = _Batch(file, json.loads(file.read_bytes()))
            self._by_key |= dict.fromkeys(batch.record["keys"], batch)
        self._read_folders.add(folder)

    def _add(self, request: Json, ticket: Path) -> _Batch:
        if self._filling is None or "at" in self._filling.record or self._filling.size_bytes > _MOST_BYTES:
            self._filling = _Batch(ticket.with_name(f"{uuid.uuid4().hex}.json"), {})
        batch = self._by_key[ticket.name] = self._filling
        batch.requests[ticket.name] = {key: value for key, value in request.items() if key != "stream"}
        batch.size_bytes += len(to_json(request))
        return batch

    async def _results_of(self, batch: _Batch) -> dict[str, Json | ProviderFault]:
        if "at" not in batch.record:
            waiting = 0
            while waiting < (waiting := len(batch.requests)):
                await anyio.sleep(QUIET_SECONDS)
            batch.save(keys=list(batch.requests), size=waiting, at=time.time())
            try:
                batch.save(id=await self._api.create(batch.requests, batch.file.stem))
            except Exception as error:
                if (fault := self._endpoint.fault(error)).is_free:  # otherwise it may have arrived all the same
                    return dict.fromkeys(batch.requests, fault)
        pause = QUIET_SECONDS / 4
        while True:
            try:
                if "id" not in batch.record:
                    if (found := await self._find(batch)) is None:
                        return {}
                    batch.save(id=found)
                if (results := await self._api.results(batch.record["id"])) is not None:
                    return results
            except Exception as error:
                if (fault := self._endpoint.fault(error)).kind in (FaultKind.KEY, FaultKind.NOT_FOUND):
                    said = self._endpoint.key.redact_error(fault.message)
                    raise EvalkitError(f"Cannot collect a batch: {said}. To give it up, delete {batch.file}.") from None
            await anyio.sleep(pause := min(1.5 * pause, _LONGEST_PAUSE))

    async def _find(self, batch: _Batch) -> str | None:
        """The id of a batch whose sending was cut short, if it arrived."""
        taken = {each.record.get("id") for each in self._by_key.values()}
        async for id_, created, size, name in self._api.listed():
            if created < batch.record["at"] - _CLOCK_SKEW:
                break
            if name == batch.file.stem or (name is None and size == batch.record["size"] and id_ not in taken):
                while (results := await self._api.results(id_)) is None:  # only its results show whose it is
                    await anyio.sleep(10 * QUIET_SECONDS)
                if not results.keys().isdisjoint(batch.record["keys"]):
                    return id_
        return None


def _unanswered(why: str) -> ProviderFault:
    return ProviderFault.from_response(429, f"the batch ended, and {why}", {})  # free, and never the agent's doing


class _Anthropic:
    def __init__(self, endpoint: Endpoint) -> None:
        self._batches, self._options = (
            endpoint.api.messages.batches,
            {"extra_headers": endpoint.headers, "timeout": 600},
        )

    async def create(self, requests: dict[str, Json], name: str) -> str:
        lines = [{"custom_id": key, "params": request} for key, request in requests.items()]
        # As the extra body, no layer of the SDK touches the schemas.
        return str((await self._batches.create(requests=[], extra_body={"requests": lines}, **self._options)).id)

    async def listed(self) -> AsyncIterator[tuple[str, float, int, str | None]]:
        async for batch in self._batches.list(**self._options):
            yield batch.id, batch.created_at.timestamp(), sum(batch.request_counts.to_dict().values()), None

    async def results(self, id_: str) -> dict[str, Json | ProviderFault] | None:
        if (await self._batches.retrieve(id_, **self._options)).processing_status != "ended":
            return None
        results: dict[str, Json | ProviderFault] = {}
        async for line in await self._batches.results(id_, **self._options):
            match line.result.to_dict(mode="json", warnings=False):
                case {"type": "succeeded", "message": message}:
                    results[line.custom_id] = message
                case {"type": "errored", "error": {"error": error}}:
                    results[line.custom_id] = {"error": error}
                case other:
                    results[line.custom_id] = _unanswered(f"the request was {other['type']}")
        return results


class _OpenAI:
    def __init__(self, endpoint: Endpoint) -> None:
        self._api, self._options = endpoint.api, {"extra_headers": endpoint.headers, "timeout": 600}

    async def create(self, requests: dict[str, Json], name: str) -> str:
        url = "/v1/responses"
        lines = (
            to_json({"custom_id": key, "method": "POST", "url": url, "body": body}) for key, body in requests.items()
        )
        content = "\n".join(lines).encode(errors="replace")
        file = await self._api.files.create(file=(f"{name}.jsonl", content), purpose="batch", **self._options)
        about = {"endpoint": url, "completion_window": "24h", "metadata": {"evalkit": name}}
        return str((await self._api.batches.create(input_file_id=file.id, **about, **self._options)).id)

    async def listed(self) -> AsyncIterator[tuple[str, float, int, str | None]]:
        async for batch in self._api.batches.list(**self._options):
            yield batch.id, batch.created_at, 0, (batch.metadata or {}).get("evalkit", "")

    async def results(self, id_: str) -> dict[str, Json | ProviderFault] | None:
        batch = await self._api.batches.retrieve(id_, **self._options)
        if batch.status == "failed":
            said = "; ".join(error.message for error in batch.errors.data) if batch.errors else "no reason given"
            raise ProviderFault(FaultKind.NOT_FOUND, f"OpenAI refused it ({said})")
        if batch.status not in ("completed", "expired", "cancelled"):
            return None
        results: dict[str, Json | ProviderFault] = {}
        for file in filter(None, (batch.output_file_id, batch.error_file_id)):
            for line in map(json.loads, (await self._api.files.content(file, **self._options)).content.splitlines()):
                if not (response := line.get("response")):
                    results[line["custom_id"]] = _unanswered(str(line.get("error")))
                elif response["status_code"] == 200:
                    results[line["custom_id"]] = response["body"]
                else:
                    results[line["custom_id"]] = ProviderFault.from_response(
                        response["status_code"], response["body"], {}
                    )
        return results
