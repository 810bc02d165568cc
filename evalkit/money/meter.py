"""The meter, through which every paid request goes: directly under cap.py, or in a batch under batching.py."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from math import inf

import anyio

from evalkit.blame import Failure
from evalkit.drivers.base import Bill, Clock, OverBudget, Quote
from evalkit.drivers.model.batches import BatchApi
from evalkit.drivers.model.reservation import Reservation
from evalkit.errors import first_cause
from evalkit.money.batch import Batch
from evalkit.money.batching import Batching
from evalkit.money.cap import ROUNDING, Cap
from evalkit.store.claims import Claims
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import Spending, current_balances
from evalkit.store.writer import StudyWriter
from evalkit.support.json_data import Json, digest

_OVERSIZED = 4  # times what a trial's first request needed
_DUE_TO_A_REPLY = (Failure.PROVIDER_ERROR, Failure.RATE_LIMIT, Failure.CHECK_ERROR)


def study_spending(writer: StudyWriter, progress: StoredProgress) -> Spending:
    return Spending.of(current_balances(writer.root, writer.study), progress.cost_by_run)


def spent_usd(writer: StudyWriter, progress: StoredProgress) -> float:
    """What the whole study is known to have been billed."""
    return study_spending(writer, progress).spent_usd


def used_usd(writer: StudyWriter, progress: StoredProgress, budget_usd: float | None) -> float:
    """What the study has taken of a budget: what it has spent, and what is set aside for costs that are assumed."""
    return study_spending(writer, progress).used_usd(budget_usd or 0)


class Budget:
    """One process's use of a study's budget."""

    def __init__(self, cap: Cap, batching: Batching, progress: StoredProgress) -> None:
        self.cap, self.batching, self._progress = cap, batching, progress
        self.is_spent = False  # a request of the usual size was refused

    def meter(self, work: str = "") -> "TrialMeter":
        """The meter of one trial, grading or question, which `work` names."""
        return TrialMeter(self, work)

    def covers_another_trial(self, running: int) -> bool:
        """Guess whether another trial can finish within the budget, since one that the cap cuts short is wasted."""
        if (budget_usd := self.cap.budget_usd) is None:
            return True
        progress, spending = self._progress, self.cap.spending()
        left = spending.left_usd(budget_usd) + ROUNDING
        if not running:  # what is reserved now is for batches, and the trial's first request waits for those
            return progress.priced_usd / (progress.priced_trials or 1) <= left + spending.reserved_usd
        return progress.priced_trials > 0 and (running + 1) * progress.costliest <= left


@dataclass
class TrialMeter:
    """The `Meter` and `BatchMeter` of one piece of work. If only this work is too dear, other work goes on."""

    budget: Budget
    work: str = ""
    clock: Clock = field(default_factory=lambda: Clock(inf))
    _first_usd: float = field(default=0.0, init=False)
    _batches: dict[str, list[Batch]] = field(default_factory=dict, init=False)  # that answered, by key
    _keys: dict[str, str] = field(default_factory=dict, init=False)  # by the request's identity

    def with_clock(self, clock: Clock) -> "TrialMeter":
        """From now on, waiting for money is kept off this clock."""
        self.clock = clock
        return self

    @property
    def is_capped(self) -> bool:
        return self.budget.cap.budget_usd is not None

    @property
    def has_used_batches(self) -> bool:
        return any(self._batches.values())

    @asynccontextmanager
    async def request(self, most_usd: float | Quote, least_usd: float | None = None) -> AsyncIterator[Bill]:
        quote = Quote.of(most_usd, least_usd)
        with self._noting_refusal(quote):
            async with self.budget.cap.request(quote, self.clock) as bill:
                yield bill

    def has_batched(self, reservation: Reservation) -> bool:
        return self.budget.batching.holds(self._key(reservation))

    async def batched(self, api: BatchApi, reservation: Reservation) -> Json:
        answered = self._batches.setdefault(key := self._key(reservation), [])
        with self._noting_refusal(reservation.quote(in_batch=True)):
            batch, body = await self.budget.batching.result(api, reservation, key)
        answered.append(batch)
        return body

    def note_stored(self, status: str = "finished", failure: str | None = None) -> None:
        """Call this once the work's outcome is stored. Until then, a later run gets its batches' results for free.

        After an error the results are kept for the next attempt, except for a last reply that caused the error.
        """
        keys = list(self._batches)
        if status == "error":
            keys = keys[-1:] if failure in _DUE_TO_A_REPLY else []
        for key in keys:
            for batch in self._batches[key]:
                batch.forget([key])

    def _key(self, reservation: Reservation) -> str:
        identity = reservation.identity
        return self._keys.setdefault(identity, digest([self.work, identity, len(self._keys)])[:40])

    @contextmanager
    def _noting_refusal(self, quote: Quote) -> Iterator[None]:
        self._first_usd = self._first_usd or quote.least_usd
        try:
            yield
        except OverBudget:
            self.budget.is_spent |= quote.least_usd <= _OVERSIZED * self._first_usd
            raise


@asynccontextmanager
async def open_budget(
    budget_usd: float | None,
    writer: StudyWriter,
    run_id: str,
    progress: StoredProgress | None = None,
    claims: Claims | None = None,
) -> AsyncIterator[Budget]:
    """Open the budget for some work, and keep the work's `claims` alive meanwhile."""
    if progress is None:
        progress = StoredProgress(writer.root, writer.study)
    cap = Cap(budget_usd, writer, run_id, progress)
    try:
        async with anyio.create_task_group() as background:
            for each in filter(None, (cap.payers, claims)):
                background.start_soon(each.keep_alive)
            yield Budget(cap, Batching(cap, background), progress)
            background.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise first_cause(group) from None
    finally:
        cap.payers.release(cap.payers.holder)
