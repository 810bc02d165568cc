"""The budget as a cap: the most that a request can cost is reserved, durably, before the request is sent.

A process first writes its reservation and then reads everyone's. So of two that race, at least one sees the other.
"""

import random
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from evalkit.blame import Event, Incident
from evalkit.drivers.base import Bill, Clock, Driver
from evalkit.errors import EvalkitError
from evalkit.store.claims import Claims
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import Account, balances, total_usd
from evalkit.store.writer import StudyWriter
from evalkit.trial.arm import Arm

_ROUNDING = 1e-9


def refuse_unpriced(budget_usd: float | None, drivers: Mapping[Arm, Driver]) -> None:
    for arm, driver in drivers.items():
        if budget_usd and driver.spends and driver.price(1, 1) is None:
            raise EvalkitError(
                f"budget_usd cannot be kept: the prices of {arm.model or arm.driver} are unknown. "
                "Give model.prices.input and model.prices.output, in US dollars per million tokens."
            )


def spent_usd(writer: StudyWriter, progress: StoredProgress) -> float:
    """By the whole study. Requests that are under way, or were when a run was killed, count at their most."""
    return total_usd(balances(writer.root, writer.study), progress.cost_by_run)


class Budget:
    """One process's hold on the study's budget. Without a cap it only keeps the record."""

    def __init__(
        self, cap: float | None, writer: StudyWriter, run_id: str, progress: StoredProgress, claims: Claims
    ) -> None:
        self._cap, self._writer, self._progress, self._claims = cap, writer, progress, claims
        self._account = Account(writer.root, writer.study, run_id, claims.holder)
        self._writing, self._queue = anyio.Lock(), anyio.Lock()
        self._dearest_request = 0.0
        self._dearest_overrun = 0.0  # of the requests that cost more than their driver thought possible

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
    async def request(self, most_usd: float, clock: Clock) -> AsyncIterator[Bill]:
        bill, reserved = Bill(), max(most_usd, self._dearest_overrun)
        if reserved:
            with clock.paused():
                await self._reserve(reserved)
        try:
            yield bill
        finally:
            billed = max(reserved, self._dearest_request) if bill.usd is None else bill.usd
            self._dearest_request = max(self._dearest_request, bill.usd or 0)
            if bill.usd and bill.usd > most_usd:
                self._dearest_overrun = max(self._dearest_overrun, bill.usd)
            if reserved or billed:
                with anyio.CancelScope(shield=True):
                    async with self._writing:
                        await anyio.to_thread.run_sync(self._account.settle, reserved, billed)

    async def _reserve(self, usd: float) -> None:
        async with self._queue:  # in turn, so that small requests cannot starve a large one
            while True:
                with anyio.CancelScope(shield=True):
                    async with self._writing:
                        if await anyio.to_thread.run_sync(self._try_to_reserve, usd):
                            return
                await anyio.sleep(random.uniform(0.02, 0.2))  # jobs that backed off together must not meet again

    def _try_to_reserve(self, usd: float) -> bool:
        """False when it may fit later, since requests under way usually cost less than they reserved."""
        if self._cap is None:
            self._account.reserve(usd)
            return True
        accounts = balances(self._writer.root, self._writer.study)
        if total_usd(accounts, self._progress.cost_by_run) + usd <= self._cap + _ROUNDING:
            self._account.reserve(usd)
            if spent_usd(self._writer, self._progress) <= self._cap + _ROUNDING:
                return True
            self._account.settle(usd, 0)
            return False
        live = set(self._claims.live())
        if any(account.reserved and account.holder in live for account in accounts):
            return False
        if spent_usd(self._writer, self._progress) + usd <= self._cap + _ROUNDING:  # another job has just settled
            return False
        reason = f"budget_usd={self._cap:g} does not cover its next request, which can cost ${usd:.4f}"
        raise Incident(Event.OUT_OF_BUDGET, reason)


@dataclass(frozen=True)
class TrialMeter:
    budget: Budget
    clock: Clock

    @asynccontextmanager
    async def request(self, most_usd: float, least_usd: float | None = None) -> AsyncIterator[Bill]:
        async with self.budget.request(most_usd, self.clock) as bill:
            yield bill
