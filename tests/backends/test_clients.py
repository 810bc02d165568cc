"""Mocks under the real clients."""

import pytest

from tests.drivers.clients.support import CLAUDE_CODE, TOOL_SEARCH, Provider, last_result
from tests.support.trials import column

pytestmark = pytest.mark.real_clients


@pytest.mark.parametrize("setup", [TOOL_SEARCH, CLAUDE_CODE], ids=lambda setup: setup.driver)
def test_a_client_gets_a_planted_failure_as_the_variant_words_it(run, write_tasks, setup):
    task = {"id": "t", "prompt": "Go.", "check": {"contains": "Done"}, "mocks": {"send": {"error": "429", "times": 1}}}
    with Provider(
        setup, setup.search(), setup.call(python="6 * 7007"), setup.call(python="6 * 7007"), "Done."
    ) as provider:
        results = run(*provider.settings, write_tasks(task), "output.replace={'429': Too busy.}")
    planted, real = map(last_result, provider.requests[-2:])
    assert ("Too busy." in planted, "42042" in real) == (True, True)
    assert column(results, "mocked", "calls", "step") == [True, False]
