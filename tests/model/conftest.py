import pytest

from tests.support.model_servers import PROVIDERS


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param
