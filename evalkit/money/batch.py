"""The life of one batch: recorded, reserved, sent, answered, and forgotten only when its results are stored.

Its record is written before it is sent, so any later run finds it again, and sends nothing twice. The results
stay with the provider, which keeps them for about a month.
"""

import json
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from evalkit.drivers.model.batches import BatchApi, BatchFailed, BatchResults, unanswered
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.errors import EvalkitError
from evalkit.store.spending import BatchAccount, Unbilled, batch_folder, payers
from evalkit.support.disk import delete, names_in, publish
from evalkit.support.json_data import Json

LISTING_SECONDS = 60.0  # a batch that the provider has not listed after this long did not arrive
_EARLIER_SECONDS = 1800  # for a slow upload, and for a provider's clock that differs


@dataclass
class BatchRecord:
    keys: list[str]  # each names a request, in the same way in every run
    size: int
    at: float  # when it was last known to be on its way to the provider
    id: str | None = None  # the provider's
    suffix: str = ""  # of each custom id, which tells this batch from another with the same requests
    run_id: str = "earlier"
    sender: str = ""  # the process
    route: Json = field(default_factory=dict)  # see `BatchApi.route`
    limits: dict[str, int | None] = field(default_factory=dict)  # the output limit that the budget gave each request
    most_usd: float = 0
    likely_usd: float = 0


class Batch:
    def __init__(self, root: Path, study: str, name: str, record: BatchRecord) -> None:
        self.name, self.record = name, record
        self.file = batch_folder(root, study) / f"{name}.json"
        self.account = BatchAccount(root, study, record.run_id, name, Unbilled(record.most_usd, record.likely_usd))
        self.results: BatchResults | None = None  # by key, once it has ended
        self.was_too_large = False
        self._known_since = time.time()
        self._payers, self._done_file = payers(root, study), self.file.with_suffix(".done")

    def save(self) -> None:
        publish(self.file, json.dumps(asdict(self.record)).encode())

    def needed_keys(self) -> set[str]:
        """The keys of the requests whose results are not yet stored."""
        with suppress(FileNotFoundError):
            return set(self.record.keys).difference(self._done_file.read_text().split())
        return set(self.record.keys)

    def forget(self, keys: Iterable[str]) -> None:
        """Note that these results are no longer needed. Once none is, the record is deleted."""
        if self.file.exists():
            # If this fails, the record only stays longer. Appending is safe with other processes.
            with suppress(OSError), self._done_file.open("a") as done:
                done.write("".join(f"{key}\n" for key in keys))
            if not self.needed_keys():
                delete(self.file)
                delete(self._done_file)

    async def send(self, api: BatchApi, requests: dict[str, Json]) -> None:
        lines = {key + self.record.suffix: request for key, request in requests.items()}
        try:
            self.record.id = await api.create(lines, self.name)
        except ProviderFault as fault:
            if fault.is_free:
                return self._end(api, dict.fromkeys(requests, fault))
            self.record.at = time.time()  # it may have arrived all the same
        self.record.sender = ""
        return self.save()

    async def look(self, api: BatchApi, other_ids: Collection[str | None] = ()) -> None:
        """Ask the provider once. If the batch has ended, this sets `results` and settles its account."""
        if not (self.record.id or await self._find(api, other_ids)):
            return
        try:
            results = await api.results(str(self.record.id))
        except BatchFailed as failure:
            self.was_too_large = failure.is_too_large
            return self._end(api, dict.fromkeys(self.record.keys, failure.fault))
        except ProviderFault as fault:
            if fault.kind is not FaultKind.NOT_FOUND or not self.account.is_settled:
                raise
            return self._end(api, {}, "the provider no longer keeps the batch's results")
        if results is not None:
            self._end(api, {key.removesuffix(self.record.suffix): result for key, result in results.items()})

    async def _find(self, api: BatchApi, other_ids: Collection[str | None]) -> str | None:
        """Look for a batch whose receipt was lost, and return its id. One that cannot have arrived ends unanswered."""
        is_being_sent = bool(self.record.sender) and self._payers.is_held(self.record.sender)
        record = self.record = _read(self.file) or self.record  # its sender may have got the receipt by now
        if record.id or is_being_sent:
            return record.id
        # A sender that was killed could not note when its upload ended, so always look for a little while.
        is_unsure = time.time() < max(record.at + LISTING_SECONDS, self._known_since + LISTING_SECONDS / 6)
        custom_ids = {key + record.suffix for key in record.keys}
        async for listed in api.listed():
            if listed.created < record.at - _EARLIER_SECONDS:
                break
            is_ours = listed.name == self.name
            if listed.name is None and listed.size == record.size and listed.id not in other_ids:
                results = await api.results(listed.id)  # without a name, only its results show whose it is
                is_unsure |= results is None
                is_ours = not custom_ids.isdisjoint(results or ())
            if is_ours:
                record.id = listed.id
                self.save()
                return record.id
        if not is_unsure:
            self._end(api, {}, "the batch did not reach the provider")
        return None

    def _end(self, api: BatchApi, results: BatchResults, why: str = "the batch ended without an answer") -> None:
        record = self.record
        results = {key: results.get(key) or unanswered(why) for key in record.keys}
        costs = {key: api.cost(result) for key, result in results.items() if isinstance(result, dict)}
        failed = {key for key, result in results.items() if isinstance(result, ProviderFault) or result.get("error")}
        unknown = sum(cost is None for key, cost in costs.items() if key not in failed) / record.size
        assumed = Unbilled(unknown * record.most_usd, unknown * record.likely_usd)
        self.account.settle(sum(cost or 0 for cost in costs.values()), assumed)
        self.forget(failed)
        self.results = results


def recorded_batches(root: Path, study: str, known: Collection[str] = ()) -> list[Batch]:
    """The study's batches that are open or whose results are still needed, the oldest first."""
    folder = batch_folder(root, study)
    names = [name.removesuffix(".json") for name in names_in(folder) if name.endswith(".json")]
    records = {name: _read(folder / f"{name}.json") for name in names if name not in known}
    found = [Batch(root, study, name, record) for name, record in records.items() if record]
    return sorted(found, key=lambda batch: batch.record.at)


def open_batches(root: Path, study: str) -> list[Batch]:
    """The batches that the provider may still be working on, and billing for."""
    return [batch for batch in recorded_batches(root, study) if not batch.account.is_settled]


def _read(file: Path) -> BatchRecord | None:
    try:
        return BatchRecord(**json.loads(file.read_bytes()))
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError) as error:
        raise EvalkitError(
            f"Cannot read the record of a batch: {error}. To give the batch up, delete {file}."
        ) from None
