"""The budget of one `evalkit draft`, which has no store to keep its accounts in."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from evalkit.blame import Event, Incident
from evalkit.drivers.base import Bill


class Spending:
    """A meter. The most that a request can cost is reserved before it is sent."""

    def __init__(self, cap: float | None) -> None:
        self._cap = cap
        self._reserved: list[float] = []
        self.usd = 0.0

    @asynccontextmanager
    async def request(self, most_usd: float, least_usd: float | None = None) -> AsyncIterator[Bill]:
        while self._cap and self.usd + sum(self._reserved) + most_usd > self._cap:
            if not self._reserved:
                reason = f"budget_usd={self._cap:g} does not cover the next request, which can cost ${most_usd:.4f}"
                raise Incident(Event.OUT_OF_BUDGET, reason)
            await anyio.sleep(0.05)  # those under way usually cost less than they reserved
        bill = Bill()
        self._reserved.append(most_usd)
        try:
            yield bill
        finally:
            self._reserved.remove(most_usd)
            self.usd += most_usd if bill.usd is None else bill.usd
