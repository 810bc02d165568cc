"""The budget as a cap: what a request may cost is reserved, durably, before the request is sent.

A process first writes its reservation and then reads everyone's. So of two that race, at least one sees the other.
"""

import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

import anyio

from evalkit.drivers.base import Bill, Clock, OverBudget
from evalkit.errors import first_cause
from evalkit.store.claims import Claims
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import Account, Outlook, balances, release, total_usd
from evalkit.store.writer import StudyWriter
from evalkit.support.disk import delete, publish
from evalkit.support.json_data import digest

_ROUNDING = 1e-9
_AMPLE = 0.25  # of the way from the least that a request needs to the most that it can use
_OVERSIZED = 4  # times what a trial's first request needed


def spent_usd(writer: StudyWriter, progress: StoredProgress) -> float:
    """By the whole study. Requests that are under way, or were when a run was killed, count at what they reserved."""
    return total_usd(balances(writer.root, writer.study), progress.cost_by_run)


class Budget:
    """One process's hold on a study's budget. Without a cap it only keeps the record."""

    def __init__(
        self, cap: float | None, writer: StudyWriter, run_id: str, progress: StoredProgress, claims: Claims
    ) -> None:
        self._cap, self._writer, self._progress, self._claims = cap, writer, progress, claims
        self._account = Account(writer.root, writer.study, run_id, claims.holder)
        self._writing, self._queue, self._settled = anyio.Lock(), anyio.Lock(), anyio.Event()
        self._requests = 0  # waiting or under way
        self._dearest_overrun = 0.0  # of the requests that cost more than their driver thought possible
        self.tickets = writer.folder / "batches"
        self.is_spent = False  # a request of the usual size was refused

    def meter(self, clock: Clock | None = None, work: str = "") -> "TrialMeter":
        """The meter of one trial, grading or question, which `work` names. Waiting for money is kept off the clock."""
        return TrialMeter(self, clock or Clock(inf), work)

    def covers_another_trial(self, running: int) -> bool:
        """A guess, which keeps trials from starting that the cap would cut short and so waste."""
        if self._cap is None:
            return True
        progress = self._progress
        left = self._cap + _ROUNDING - spent_usd(self._writer, progress)
        if not running:
            return progress.priced_usd / (progress.priced_trials or 1) <= left
        return progress.priced_trials > 0 and (running + 1) * progress.costliest <= left

    @asynccontextmanager
    async def request(
        self, most_usd: float, least_usd: float, clock: Clock, name: str | None = None
    ) -> AsyncIterator[Bill]:
        """See `Meter.request`."""
        most_usd, least_usd = max(most_usd, self._dearest_overrun), max(least_usd, self._dearest_overrun)
        bill, reserved = Bill(ticket=self.tickets / name if name else None), 0.0
        note = bill.ticket and bill.ticket.with_suffix(".reserved")
        self._requests += 1
        try:
            if most_usd:
                with clock.paused():
                    reserved = await self._take_over(note) or await self._reserve(most_usd, least_usd)
                if note:
                    publish(note, f"{self._claims.holder} {reserved!r}".encode())
            bill.allowed_usd = reserved if self._cap else None
            yield bill
        finally:
            self._requests -= 1
            billed = reserved if bill.usd is None else bill.usd
            if billed > reserved + _ROUNDING and self._cap:
                self._dearest_overrun = max(self._dearest_overrun, billed)
            if (reserved or billed) and not (bill.ticket and reserved):
                if note:
                    delete(note)
                with anyio.CancelScope(shield=True):
                    async with self._writing:
                        await anyio.to_thread.run_sync(self._account.settle, reserved, billed)
                self._settled.set()

    async def _take_over(self, note: Path | None) -> float:
        """What an earlier run reserved for this very request, which waits in a batch. It is now this run's."""
        if note is None or not note.exists():
            return 0
        holder, usd = note.read_text().split()
        delete(note)  # first: a kill must leave too much reserved, and never too little
        async with self._writing:
            self._account.reserve(float(usd))
            release(self._writer.root, self._writer.study, holder, float(usd))
        return float(usd)

    async def _reserve(self, most_usd: float, least_usd: float) -> float:
        async with self._queue:  # in turn, so that small requests cannot starve a large one
            while True:
                self._settled = anyio.Event()
                with anyio.CancelScope(shield=True):
                    async with self._writing:
                        if reserved := await anyio.to_thread.run_sync(self._try_to_reserve, most_usd, least_usd):
                            return reserved
                with anyio.move_on_after(random.uniform(0.05, 0.3)):  # jobs that backed off must not meet again
                    await self._settled.wait()

    def _try_to_reserve(self, most_usd: float, least_usd: float) -> float | None:
        """None when it should wait, since requests under way usually cost less than they reserved.

        A request gets its share of what is left, but no less than is ample. Only the last one makes do with less.
        """
        if self._cap is None:
            self._account.reserve(most_usd)
            return most_usd
        live = set(self._claims.live())  # first: a request is settled before its claim is released
        accounts = balances(self._writer.root, self._writer.study)
        left = self._cap + _ROUNDING / 2 - total_usd(accounts, self._progress.cost_by_run)
        under_way = sum(account.reserved_usd for account in accounts if account.holder in live)
        if least_usd > left + under_way:
            Outlook.note_refusal(self._writer.folder, least_usd)
            raise OverBudget(self._cap, least_usd)
        ample = least_usd + _AMPLE * (most_usd - least_usd)
        if under_way and left < ample:
            return None
        usd = min(most_usd, max(ample, left / self._requests), left - _ROUNDING / 2)
        self._account.reserve(usd)
        if spent_usd(self._writer, self._progress) <= self._cap + 2 * _ROUNDING:
            return usd
        self._account.settle(usd, 0)
        return None


@dataclass
class TrialMeter:
    """The `Meter` of one piece of work. If that alone has outgrown the budget, other work goes on."""

    budget: Budget
    clock: Clock
    work: str = ""
    _first_usd: float = field(default=0.0, init=False)
    _names: list[str] = field(default_factory=list, init=False)

    def name_next(self, identity: str) -> None:
        self._names.append(digest([self.work, identity, len(self._names)])[:40])

    @asynccontextmanager
    async def request(self, most_usd: float, least_usd: float | None = None) -> AsyncIterator[Bill]:
        least_usd = most_usd if least_usd is None else least_usd
        self._first_usd = self._first_usd or least_usd
        try:
            async with self.budget.request(most_usd, least_usd, self.clock, *self._names[-1:]) as bill:
                yield bill
        except OverBudget:
            self.budget.is_spent |= least_usd <= _OVERSIZED * self._first_usd
            raise


@asynccontextmanager
async def open_budget(
    cap: float | None,
    writer: StudyWriter,
    run_id: str,
    progress: StoredProgress | None = None,
    claims: Claims | None = None,
) -> AsyncIterator[Budget]:
    """A budget for the length of some work.

    A claim tells other runs that this one's reservations will be settled. Trials have their own, in `claims`.
    """
    if claims is None:
        claims = Claims(writer.folder)
        claims.take(run_id)
    if progress is None:
        progress = StoredProgress(writer.root, writer.study)
    try:
        async with anyio.create_task_group() as background:
            background.start_soon(claims.keep_alive)
            yield Budget(cap, writer, run_id, progress, claims)
            background.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise first_cause(group) from None
    finally:
        claims.release(run_id)
