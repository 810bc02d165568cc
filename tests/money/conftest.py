import pytest

from tests.money.runs import SHORT_WAITS


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    for module, name, value in SHORT_WAITS:
        monkeypatch.setattr(module, name, value)
