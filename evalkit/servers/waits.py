"""Waits for a server's rate limit. Nobody is to blame for those, so they extend the deadlines around them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import anyio

Refund = Callable[[float], None]

_refunds: ContextVar[tuple[Refund, ...]] = ContextVar("refunds", default=())


@contextmanager
def refunding(refund: Refund) -> Iterator[None]:
    """Within this block, call `refund` with the length of each wait before it begins."""
    token = _refunds.set((*_refunds.get(), refund))
    try:
        yield
    finally:
        _refunds.reset(token)


@contextmanager
def deadline_in(seconds: float) -> Iterator[anyio.CancelScope]:
    """As `anyio.move_on_after`, not counting waits."""

    def postpone(waited: float) -> None:
        scope.deadline += waited

    with anyio.move_on_after(seconds) as scope, refunding(postpone):
        yield scope


async def wait(seconds: float) -> None:
    for refund in _refunds.get():
        refund(seconds)
    await anyio.sleep(seconds)
