"""The batch APIs of Anthropic and OpenAI. money/batching.py decides what is sent, and money/batch.py records it."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol, runtime_checkable
from urllib.parse import quote

from evalkit.drivers.model.endpoint import Endpoint
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.reservation import Reservation
from evalkit.drivers.model.settings import ModelSettings
from evalkit.support.json_data import Json, to_json

BatchResults = dict[str, Json | ProviderFault]  # by custom id. The providers bill none of the faults.

_ANTHROPIC_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class ListedBatch(NamedTuple):
    id: str
    created: float
    size: int | None = None
    name: str | None = None  # None where the provider keeps no names


class BatchFailed(Exception):
    """The provider turned down a whole batch after it had taken it. Nothing is billed."""

    def __init__(self, fault: ProviderFault, *, is_too_large: bool) -> None:
        self.fault, self.is_too_large = fault, is_too_large


class BatchApi(ABC):
    """One model's batches. A call that fails raises a ProviderFault."""

    def __init__(self, model: ModelSettings, endpoint: Endpoint, cost: Callable[[Json], float | None]) -> None:
        self.cost = cost  # of a reply in a batch
        # The settings with which another process can collect or cancel a batch.
        self.route = model.model_dump(include={"provider", "name", "base_url", "api_key_env", "prices"})
        self._endpoint, self._client = endpoint, endpoint.api
        self._options = {"extra_headers": endpoint.headers, "timeout": 600}

    @abstractmethod
    async def create(self, requests: dict[str, Json], name: str) -> str:
        """Send the requests, which are keyed by custom id. Returns the provider's id for the batch."""

    @abstractmethod
    def listed(self) -> AsyncIterator[ListedBatch]:
        """The account's batches, the newest first."""

    @abstractmethod
    async def results(self, id_: str) -> BatchResults | None:
        """The batch's results, or None until it has ended. May raise BatchFailed."""

    @abstractmethod
    async def cancel(self, id_: str) -> None: ...

    @contextmanager
    def _as_faults(self) -> Iterator[None]:
        try:
            yield
        except BatchFailed:
            raise
        except Exception as error:
            fault = self._endpoint.fault(error)
            fault.message = self._endpoint.key.redact_error(fault.message)
            raise fault from None


@runtime_checkable
class BatchMeter(Protocol):
    """A meter that can also pay for a request as part of a batch."""

    def has_batched(self, reservation: Reservation) -> bool:
        """Whether an earlier run sent this request in a batch, whose reply has not been used."""

    async def batched(self, api: BatchApi, reservation: Reservation) -> Json:
        """The reply's body. Raises a ProviderFault or OverBudget if there is none."""


def unanswered(why: str) -> ProviderFault:
    """The fault for a request that a batch did not get to. It is free, and never the agent's doing."""
    return ProviderFault.from_response(529, why, {})


class AnthropicBatches(BatchApi):
    async def create(self, requests: dict[str, Json], name: str) -> str:
        lines = [{"custom_id": key, "params": request} for key, request in requests.items()]
        with self._as_faults():  # as the extra body, no layer of the SDK touches the schemas
            batches = self._client.messages.batches
            return str((await batches.create(requests=[], extra_body={"requests": lines}, **self._options)).id)

    async def listed(self) -> AsyncIterator[ListedBatch]:
        with self._as_faults():
            async for batch in self._client.messages.batches.list(**self._options):
                yield ListedBatch(batch.id, batch.created_at.timestamp(), sum(batch.request_counts.to_dict().values()))

    async def results(self, id_: str) -> BatchResults | None:
        with self._as_faults():
            if (await self._client.messages.batches.retrieve(id_, **self._options)).processing_status != "ended":
                return None
            # Not through the SDK's `results`, which sends the key to whatever address the batch names.
            response = await self._client.get(
                f"/v1/messages/batches/{quote(id_, safe='')}/results",
                cast_to=self._endpoint.http.Response,
                options={"headers": self._endpoint.headers, "timeout": 600},
            )
            return {line["custom_id"]: _anthropic_result(line["result"]) for line in _lines(response.content)}

    async def cancel(self, id_: str) -> None:
        with self._as_faults():
            await self._client.messages.batches.cancel(id_, **self._options)


def _anthropic_result(result: Json) -> Json | ProviderFault:
    match result:
        case {"type": "succeeded", "message": dict(message)}:
            return message
        case {"type": "errored", "error": {"error": dict(error)} | dict(error)}:
            return ProviderFault.from_response(_ANTHROPIC_STATUSES.get(error.get("type", ""), 500), error, {})
    return unanswered(f"the batch ended, and the request was {result['type']}")


class OpenAIBatches(BatchApi):
    async def create(self, requests: dict[str, Json], name: str) -> str:
        url = "/v1/responses"
        lines = (
            to_json({"custom_id": key, "method": "POST", "url": url, "body": body}) for key, body in requests.items()
        )
        content = "\n".join(lines).encode(errors="replace")
        try:
            with self._as_faults():
                file = await self._client.files.create(
                    file=(f"{name}.jsonl", content), purpose="batch", **self._options
                )
        except ProviderFault as fault:
            fault.is_free = True  # uploading the file costs nothing
            raise
        about = {"endpoint": url, "completion_window": "24h", "metadata": {"evalkit": name}}
        with self._as_faults():
            return str((await self._client.batches.create(input_file_id=file.id, **about, **self._options)).id)

    async def listed(self) -> AsyncIterator[ListedBatch]:
        with self._as_faults():
            async for batch in self._client.batches.list(**self._options):
                yield ListedBatch(batch.id, batch.created_at, name=(batch.metadata or {}).get("evalkit", ""))

    async def results(self, id_: str) -> BatchResults | None:
        with self._as_faults():
            batch = await self._client.batches.retrieve(id_, **self._options)
            if batch.status == "failed":
                raise _openai_failure(batch.to_dict(warnings=False))
            if batch.status not in ("completed", "expired", "cancelled"):
                return None
            results: BatchResults = {}
            for file in filter(None, (batch.output_file_id, batch.error_file_id)):
                content = (await self._client.files.content(file, **self._options)).content
                results |= {line["custom_id"]: _openai_result(line) for line in _lines(content)}
            return results

    async def cancel(self, id_: str) -> None:
        with self._as_faults():
            await self._client.batches.cancel(id_, **self._options)


def _openai_failure(batch: Json) -> BatchFailed:
    errors = (batch.get("errors") or {}).get("data") or []
    said = f"the batch failed: {'; '.join(dict.fromkeys(str(each.get('message')) for each in errors))}"
    if any(each.get("code") in ("token_limit_exceeded", "request_limit_exceeded") for each in errors):
        return BatchFailed(unanswered(said), is_too_large=True)
    return BatchFailed(ProviderFault(FaultKind.REJECTED, said, is_free=True), is_too_large=False)


def _openai_result(line: Json) -> Json | ProviderFault:
    match line.get("response"):
        case {"status_code": 200, "body": dict(body)}:
            return body
        case {"status_code": int(status), "body": body}:
            return ProviderFault.from_response(status, body, {})
    return unanswered(f"the batch ended, and {line.get('error')}")


def _lines(content: bytes) -> list[Json]:
    return [json.loads(line) for line in content.splitlines() if line.strip()]


BATCH_APIS: dict[str, type[BatchApi]] = {"anthropic": AnthropicBatches, "openai": OpenAIBatches}
