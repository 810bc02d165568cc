import pytest

from evalkit.drivers.model import retries
from tests.support.model_servers import PROVIDERS


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.001)


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param
