"""Gathers the requests that come together into batches that the budget covers, and collects their results."""

import time
import uuid
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from evalkit.drivers.base import OverBudget, Quote
from evalkit.drivers.model.batches import BatchApi
from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.provider import Provider
from evalkit.drivers.model.reservation import Reservation
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.money.batch import Batch, BatchRecord, open_batches, recorded_batches
from evalkit.money.cap import ROUNDING, Cap, Room
from evalkit.store.spending import Unbilled
from evalkit.support.json_data import Json

QUIET_SECONDS = 1.0  # without a further request, before a batch is sent
_MOST_BYTES = 100_000_000  # of one batch; the providers take 200 MB or more
_LONGEST_PAUSE = 60
_MOST_REFUSALS, _MOST_FAILURES = 3, 30  # failed polls in a row, before collecting a batch is given up


@dataclass(eq=False)
class _Waiting:
    """A request that is in no batch yet."""

    key: str
    reservation: Reservation
    placed: anyio.Event = field(default_factory=anyio.Event)
    error: Exception | None = None


@dataclass
class _Queue:
    """One model's waiting requests, and the batches that were sent."""

    waiting: list[_Waiting] = field(default_factory=list)
    sent: list[Batch] = field(default_factory=list)
    is_served: bool = False
    largest: float = inf  # the most requests that the provider lets wait at once


@dataclass
class _Collection:
    ended: anyio.Event = field(default_factory=anyio.Event)
    error: EvalkitError | None = None


class Batching:
    """One process's batches, and those that earlier runs left."""

    def __init__(self, cap: Cap, background: TaskGroup) -> None:
        self._cap, self._background, self._root, self._study = cap, background, cap.writer.root, cap.writer.study
        self._batches: dict[str, Batch] = {}
        self._unused: defaultdict[str, list[Batch]] = defaultdict(list)  # those with a result for each key
        self._queues: defaultdict[BatchApi, _Queue] = defaultdict(_Queue)
        self._collections: dict[str, _Collection] = {}
        cap.on_shortage = self._collect_open_batches

    def holds(self, key: str) -> bool:
        for batch in recorded_batches(self._root, self._study, known=self._batches):
            batch.account.open()  # its sender may have been killed before it could
            self._add(batch)
        return bool(self._unused.get(key))

    async def result(self, api: BatchApi, reservation: Reservation, key: str) -> tuple[Batch, Json]:
        """The reply from the batch that has this request, or from a new one. Each result is handed out once."""
        queue = self._queues[api]
        while True:
            while not self.holds(key):
                await self._join(api, _Waiting(key, reservation))
            batch = self._unused[key].pop(0)
            collection = self._collect(batch, api)
            await collection.ended.wait()
            if collection.error or batch.results is None:
                raise collection.error or EvalkitError("A batch was not collected.")
            if not (batch.was_too_large and batch.record.size > 1):
                break
            queue.largest = min(queue.largest, batch.record.size // 2)
        if isinstance(result := batch.results[key], ProviderFault):
            raise result.copy()
        if not self._cap.account.balance.serial:  # without an account, this run's trial costs would be counted again
            await self._cap.write(self._cap.account.settle)
        reservation.imposed_limit = batch.record.limits.get(key)
        return batch, result

    def _add(self, batch: Batch) -> None:
        self._batches[batch.name] = batch
        for key in batch.needed_keys():
            self._unused[key].append(batch)

    async def _join(self, api: BatchApi, waiting: _Waiting) -> None:
        queue = self._queues[api]
        queue.waiting.append(waiting)
        if not queue.is_served:
            queue.is_served = True
            self._background.start_soon(self._serve, api, queue)
        try:
            await waiting.placed.wait()
        finally:
            if not waiting.placed.is_set():
                queue.waiting.remove(waiting)
        if waiting.error:
            raise waiting.error

    async def _serve(self, api: BatchApi, queue: _Queue) -> None:
        while queue.waiting:
            for batch in list(queue.sent) if queue.largest < inf else ():  # the provider's limit is on all together
                await self._collections[batch.name].ended.wait()
            count = -1
            while count < (count := len(queue.waiting)):
                await anyio.sleep(QUIET_SECONDS)
            try:
                await self._send_next(api, queue)
            except (OverBudget, EvalkitError) as error:
                self._release(queue, list(queue.waiting), error)
        queue.is_served = False

    async def _send_next(self, api: BatchApi, queue: _Queue) -> None:
        """Send as many of the waiting requests as fit, or wait until money may have come back."""
        quotes, size_bytes = dict[_Waiting, Quote](), 0
        for waiting in queue.waiting:
            if len(quotes) < queue.largest and size_bytes < _MOST_BYTES:
                quotes[waiting] = waiting.reservation.quote(in_batch=True)
                size_bytes += waiting.reservation.text_bytes
        allowed, rooms = dict[_Waiting, float](), list[Room | None]()

        def choose(room: Room | None) -> Unbilled | None:
            rooms.append(room)
            if room:
                self._cap.refuse_beyond(room, min(quote.least_usd for quote in quotes.values()))
            allowed.update(_allot(quotes, room))
            likely = sum(min(usd, quotes[each].likely_usd) for each, usd in allowed.items())
            return Unbilled(sum(allowed.values()), likely) if allowed else None

        if not quotes:
            return
        if (reserved := await self._cap.try_to_reserve(choose, for_batch=True)) is None:
            while not allowed and (room := rooms[0]) and self._cap.spending().reserved_usd == room.under_way_usd:
                await self._cap.wait_for_money()
            return await self._cap.wait_for_money()
        requests = {
            each.key: _unstreamed(each.reservation.request_within(usd if self._cap.budget_usd else None))
            for each, usd in allowed.items()
        }
        name, limits = uuid.uuid4().hex, {each.key: each.reservation.imposed_limit for each in allowed}
        record = BatchRecord(list(requests), len(requests), time.time(), route=api.route, limits=limits)
        record.suffix, record.run_id, record.sender = f"-{name[:12]}", self._cap.run_id, self._cap.payers.holder
        record.most_usd, record.likely_usd = reserved
        batch = self._batches[name] = Batch(self._root, self._study, name, record)
        await self._cap.write(partial(self._record, batch, reserved))
        self._add(batch)
        queue.sent.append(batch)
        self._collect(batch, api, requests)
        self._release(queue, list(allowed))

    def _record(self, batch: Batch, reserved: Unbilled) -> None:
        """Move the reservation to the batch's own account. In this order, a kill never leaves too little reserved."""
        try:
            batch.save()
            batch.account.open()
        finally:
            self._cap.unsent.settle(reserved)

    def _release(self, queue: _Queue, released: list[_Waiting], error: Exception | None = None) -> None:
        for waiting in released:
            waiting.error = error
            waiting.placed.set()
        queue.waiting[:] = [each for each in queue.waiting if not each.placed.is_set()]

    def _collect(self, batch: Batch, api: BatchApi | None, requests: dict[str, Json] | None = None) -> _Collection:
        """Start to collect a batch, once. Given its requests, send it first."""

        async def run() -> None:
            try:
                async with AsyncExitStack() as cleanup:
                    own_api = api or _api_for(batch, cleanup)
                    if requests:
                        await batch.send(own_api, requests)
                    await _until_ended(batch, own_api, self._batches)
            except EvalkitError as error:
                collection.error = error
            collection.ended.set()

        if batch.name not in self._collections:
            self._background.start_soon(run)
        collection = self._collections.setdefault(batch.name, _Collection())
        return collection

    def _collect_open_batches(self) -> None:
        """Start collecting every open batch, since each keeps its money reserved until it is collected."""
        self.holds("")
        for batch in self._batches.values():
            if collection := self._collections.get(batch.name):
                if collection.error:
                    raise collection.error
            elif batch.record.most_usd and batch.file.exists():
                alike = (api for api in self._queues if api.route["name"] == batch.record.route["name"])
                self._collect(batch, next(alike, None))


def _allot(quotes: dict[_Waiting, Quote], room: Room | None) -> dict[_Waiting, float]:
    """What each request of the next batch may cost. An empty result means to wait for the requests under way.

    A batch may take a day, so it takes as many requests as the budget can give an ample output limit.
    """
    if room is None:
        return {each: quote.most_usd for each, quote in quotes.items()}
    left = room.left_usd - ROUNDING / 2
    ample, most = (sum(usd) for usd in zip(*((each.ample_usd, each.most_usd) for each in quotes.values()), strict=True))
    if ample <= left:
        spare = min(1, (left - ample) / (most - ample)) if most > ample else 0
        return {each: quote.ample_usd + spare * (quote.most_usd - quote.ample_usd) for each, quote in quotes.items()}
    if room.under_way_usd:
        return {}
    allowed = {}
    for each, quote in quotes.items():
        if quote.ample_usd <= left:
            allowed[each] = quote.ample_usd
            left -= quote.ample_usd
    return allowed or {min(quotes, key=lambda each: quotes[each].least_usd): left}


def _unstreamed(request: Json) -> Json:
    return {key: value for key, value in request.items() if key != "stream"}


def _api_for(batch: Batch, cleanup: AsyncExitStack) -> BatchApi:
    if not batch.record.route:
        raise EvalkitError(f"{batch.file} does not say where its batch is. Resume the study to collect it.")
    provider = Provider(ModelSettings(**batch.record.route), Path())
    cleanup.push_async_callback(provider.aclose)
    return provider.batches


async def _until_ended(batch: Batch, api: BatchApi, others: dict[str, Batch]) -> None:
    pause, failures = QUIET_SECONDS / 4, 0
    while batch.results is None:
        try:
            await batch.look(api, {other.record.id for other in others.values()})
            failures = 0
        except ProviderFault as fault:
            failures += 1
            if failures >= (_MOST_FAILURES if fault.kind is FaultKind.TRANSIENT else _MOST_REFUSALS):
                advice = f"A resumed run tries again. To give the batch up, delete {batch.file}."
                raise EvalkitError(f"Cannot collect a batch ({fault.message}). {advice}") from None
        if batch.results is None:
            await anyio.sleep(pause := min(1.5 * pause, _LONGEST_PAUSE))


async def cancel_batches(root: Path, study: str, seconds: float) -> list[str]:
    """Cancel the study's open batches, and wait up to `seconds` for them to end. Returns a line on each.

    What a batch has finished is billed, and a resumed run collects it.
    """
    lines: list[str] = []

    async def cancel(batch: Batch) -> None:
        what, is_cancelled = f"batch of {batch.record.size:,} requests", False
        try:
            async with AsyncExitStack() as cleanup:
                api = _api_for(batch, cleanup)
                with anyio.move_on_after(seconds):
                    while batch.results is None:
                        await batch.look(api)
                        if batch.results is None and batch.record.id and not is_cancelled:
                            is_cancelled = await _cancel(batch, api)
                        elif batch.results is None:
                            await anyio.sleep(QUIET_SECONDS)
        except (ProviderFault, EvalkitError) as error:
            problems.append(f"Cannot cancel a {what}: {error.message if isinstance(error, ProviderFault) else error}")
            return
        if batch.results is not None:
            kept = sum(isinstance(result, dict) for result in batch.results.values())
            lines.append(f"A {what} {'was cancelled' if is_cancelled else 'had ended'}, with {kept:,} answered.")
        elif is_cancelled:
            lines.append(f"A {what} is being cancelled.")
        else:
            problems.append(f"A {what} may be open, but its receipt was lost. Look for it in the provider's console.")

    problems: list[str] = []
    async with anyio.create_task_group() as group:
        for batch in open_batches(root, study):
            group.start_soon(cancel, batch)
    if problems:
        raise EvalkitError("\n".join([*problems, *lines]))
    return lines


async def _cancel(batch: Batch, api: BatchApi) -> bool:
    try:
        await api.cancel(str(batch.record.id))
    except ProviderFault:
        with suppress(ProviderFault):
            await batch.look(api)  # a batch that has just ended cannot be cancelled
        if batch.results is None:
            raise
        return False
    return True
