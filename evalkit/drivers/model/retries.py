"""Retries, with waits that are kept off the trial's clock. The SDKs' own retries are off, as theirs would not be."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio

from evalkit.blame import RULES, Failure
from evalkit.drivers.base import Clock
from evalkit.drivers.model.faults import FaultKind, ProviderFault

FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
LONGEST_RETRY_AFTER = 600.0  # rather than wait longer, fail the trial and let a resume run it
UNREACHABLE_RETRIES = 2
_WIDEST_GAP = 1.0  # seconds between requests after a rate limit. Each reply then narrows it.

T = TypeVar("T")


class Backoff:
    """Retries the requests to one model. A rate limit that one of them meets holds back all."""

    def __init__(self, retries: int) -> None:
        self._allowed = {FaultKind.TRANSIENT: retries, FaultKind.UNREACHABLE: min(retries, UNREACHABLE_RETRIES)}
        self._next_start = self._gap = 0.0
        self._replies = 0

    async def retrying(self, request: Callable[[], Awaitable[T]], clock: Clock, redraws: list[Failure]) -> T:
        """Send `request` until it succeeds or the retries run out. Each retry's cause is added to `redraws`."""
        failures, retries, replies = 0, 0, self._replies
        while True:
            with clock.paused():
                await self._wait_for_turn()
            began = clock.seconds
            try:
                reply = await request()
            except ProviderFault as fault:
                if fault.kind not in self._allowed:
                    raise
                clock.refund(clock.seconds - began)  # waiting for the budget was off the clock already
                asked = max(0.0, fault.retry_after or 0.0)
                if asked > LONGEST_RETRY_AFTER:
                    fault.message += f" (it asks for a wait of {asked:.0f} s)"
                    raise
                if fault.is_rate_limit:
                    self._slow_down(max(asked, FIRST_WAIT))
                    if replies < self._replies:  # others are served, so its turn will come
                        retries, replies = 0, self._replies
                if retries >= self._allowed[fault.kind]:
                    fault.message += f" (after {failures} retries)"
                    raise
                redraws.append(RULES[fault.event].failure)
            else:
                self._replies += 1
                self._gap *= 0.8
                return reply
            with clock.paused():
                await _sleep_at_least(max(asked, min(FIRST_WAIT * 2 ** min(failures, 16), LONGEST_WAIT)))
            failures, retries = failures + 1, retries + 1

    def _slow_down(self, seconds: float) -> None:
        self._next_start = max(self._next_start, anyio.current_time() + seconds)
        self._gap = min(seconds, _WIDEST_GAP)

    async def _wait_for_turn(self) -> None:
        while (wait := self._next_start - anyio.current_time()) > 0:
            await _sleep_at_least(wait)
        self._next_start = anyio.current_time() + self._gap


async def _sleep_at_least(seconds: float) -> None:
    """Sleep a random bit longer, so that trials that failed together do not retry together."""
    await anyio.sleep(seconds * random.uniform(1, 1.25))
