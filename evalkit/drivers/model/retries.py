"""Back-off, kept off the trial's clock. The SDKs' own retries are off: their waiting could not be told from work."""

import random
from collections.abc import Awaitable, Callable
from itertools import count
from typing import TypeVar

import anyio

from evalkit.drivers.base import Clock
from evalkit.drivers.model.faults import FaultKind, ProviderFault

FIRST_WAIT, LONGEST_WAIT = 0.5, 60.0
LONGEST_RETRY_AFTER = 600.0  # past this, a resumed study serves better than a silent one
UNREACHABLE_RETRIES = 2

T = TypeVar("T")


async def with_retries(request: Callable[[], Awaitable[T]], retries: int, clock: Clock) -> T:
    allowed = {FaultKind.TRANSIENT: retries, FaultKind.UNREACHABLE: min(retries, UNREACHABLE_RETRIES)}
    for failures in count():
        began = clock.seconds
        try:
            return await request()
        except ProviderFault as fault:
            if fault.kind not in allowed:
                raise
            clock.refund(clock.seconds - began)  # waiting for the budget was off the clock already
            asked = max(0.0, fault.retry_after or 0.0)
            if asked > LONGEST_RETRY_AFTER:
                raise ProviderFault(fault.kind, f"{fault.message} (it asks for a wait of {asked:.0f} s)") from None
            if failures >= allowed[fault.kind]:
                raise ProviderFault(fault.kind, f"{fault.message} (after {failures} retries)") from None
        # Jitter only adds, so that Retry-After is honoured and trials that failed together do not return together.
        wait = max(asked, min(FIRST_WAIT * 2 ** min(failures, 16), LONGEST_WAIT))
        with clock.paused():
            await anyio.sleep(wait * random.uniform(1, 1.25))
    raise AssertionError("count() does not end")
