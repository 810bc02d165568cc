import signal

import pytest

from tests.money.runs import SHORT_WAITS


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    for module, name, value in SHORT_WAITS:
        monkeypatch.setattr(module, name, value)


@pytest.fixture(autouse=True)
def _deadline():
    """A request that waits for money or for a batch without end must fail its test."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("It waits without end."))
    signal.alarm(600)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)
