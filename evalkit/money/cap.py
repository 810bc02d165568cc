"""The budget as a cap: what a request may cost is reserved, on disk, before the request is sent.

A process first writes its reservation and then reads everyone's. So of two that race, at least one sees the other.
"""

import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import anyio

from evalkit.drivers.base import Bill, Clock, OverBudget, Quote
from evalkit.store.advice import Outlook
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import UNSENT, Account, Spending, Unbilled, current_balances, payers
from evalkit.store.writer import StudyWriter

ROUNDING = 1e-9
_FAIR = 0.25  # a fair share lies this far between the least that a request needs and the most that it can use

T = TypeVar("T")


class Room(NamedTuple):
    """What a budget has left."""

    left_usd: float
    under_way_usd: float  # reserved by requests that will settle, usually for less


Choose = Callable[[Room | None], Unbilled | None]


class Cap:
    """One process's reservations. Without a budget it only keeps the record."""

    def __init__(self, budget_usd: float | None, writer: StudyWriter, run_id: str, progress: StoredProgress) -> None:
        self.budget_usd, self.writer, self.run_id, self._progress = budget_usd, writer, run_id, progress
        self.payers = payers(writer.root, writer.study)
        self.account = Account(writer.root, writer.study, run_id, self.payers.holder)
        self.unsent = Account(writer.root, writer.study, run_id, self.payers.holder + UNSENT)
        self.on_shortage: Callable[[], None] = lambda: None  # called while a request waits for money
        self._writing, self._queue, self._settled = anyio.Lock(), anyio.Lock(), anyio.Event()
        self._requests = 0  # waiting or under way
        self._dearest_overrun = 0.0  # the highest cost of a request that exceeded its reservation

    def spending(self) -> Spending:
        accounts = current_balances(self.writer.root, self.writer.study, self.payers)
        return Spending.of(accounts, self._progress.cost_by_run)

    @asynccontextmanager
    async def request(self, quote: Quote, clock: Clock) -> AsyncIterator[Bill]:
        """See `Meter.request`."""
        bill, reserved = Bill(), Unbilled()
        self._requests += 1
        try:
            if quote.most_usd or self._dearest_overrun:
                with clock.paused():
                    async with self._queue:  # in turn, so that small requests cannot starve a large one
                        while not (allowed := await self.try_to_reserve(partial(self._share, quote))):
                            await self.wait_for_money()
                        reserved = allowed
            bill.allowed_usd, bill.likely_usd = reserved.most_usd if self.budget_usd else None, reserved.likely_usd
            yield bill
        finally:
            self._requests -= 1
            await self._settle(reserved, bill)

    async def try_to_reserve(self, choose: Choose, *, for_batch: bool = False) -> Unbilled | None:
        """Reserve the amount that `choose` picks, given what the budget has left. A batch's goes to `unsent`.

        None means that the caller must wait.
        """
        if not self.payers.is_held(self.payers.holder):
            self.payers.take(self.payers.holder)
        self._settled = anyio.Event() if self._settled.is_set() else self._settled
        return await self.write(partial(self._try_to_reserve, choose, self.unsent if for_batch else self.account))

    async def wait_for_money(self) -> None:
        """Wait until a request of this process settles, or briefly, in case another process's has."""
        self.on_shortage()
        with anyio.move_on_after(random.uniform(0.05, 0.3)):  # random, so that waiting jobs do not retry together
            await self._settled.wait()

    async def write(self, change: Callable[[], T]) -> T:
        """Change the accounts, in a thread and one change at a time. A cancellation waits for it."""
        with anyio.CancelScope(shield=True):
            async with self._writing:
                result = await anyio.to_thread.run_sync(change)
        return result

    def refuse_beyond(self, room: Room, least_usd: float) -> None:
        """Raise OverBudget if a request would not fit even if all those under way turned out to be free."""
        if self.budget_usd and least_usd > room.left_usd + room.under_way_usd:
            Outlook.note_refusal(self.writer.folder, least_usd)
            raise OverBudget(self.budget_usd, least_usd)

    def _try_to_reserve(self, choose: Choose, account: Account) -> Unbilled | None:
        room = None
        if self.budget_usd:
            spending = self.spending()
            room = Room(spending.left_usd(self.budget_usd) + ROUNDING / 2, spending.reserved_usd)
        if (amount := choose(room)) is None:
            return None
        account.reserve(amount)
        if self.budget_usd and self.spending().left_usd(self.budget_usd) < -2 * ROUNDING:  # another process took it
            account.settle(amount)
            return None
        return amount

    def _share(self, quote: Quote, room: Room | None) -> Unbilled | None:
        """The amount to reserve for a request, or None to wait. Only a request that runs alone gets under a fair share.

        A request without an output limit needs room for its worst case, or must run alone. So at most one request can
        exceed the budget.
        """
        overrun = self._dearest_overrun
        quote = replace(quote, most_usd=max(quote.most_usd, overrun), least_usd=max(quote.least_usd, overrun))
        usd = quote.most_usd
        if room:
            self.refuse_beyond(room, quote.least_usd)
            fair = quote.least_usd + _FAIR * (usd - quote.least_usd) if quote.is_bounded else usd
            if room.under_way_usd and room.left_usd < fair:
                return None
            usd = min(usd, max(fair, room.left_usd / self._requests), room.left_usd - ROUNDING / 2)
        return Unbilled(usd, min(usd, quote.likely_usd))

    async def _settle(self, reserved: Unbilled, bill: Bill) -> None:
        if bill.usd is None:
            assumed = Unbilled(reserved.most_usd, min(reserved.most_usd, bill.likely_usd))
        else:
            assumed = Unbilled()
            if self.budget_usd and bill.usd > reserved.most_usd + ROUNDING:
                self._dearest_overrun = max(self._dearest_overrun, bill.usd)
        if reserved.most_usd or bill.usd:
            await self.write(partial(self.account.settle, reserved, bill.usd or 0, assumed))
            self._settled.set()
