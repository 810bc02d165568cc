"""A draft has no store, and its batches are found all the same."""

import pytest

from tests.support.drafts import writes_requests
from tests.support.model_servers_batches import BatchServer
from tests.support.trials import wait_until


@pytest.mark.suite
def test_cancel_cancels_the_batch_of_a_killed_draft(cli, start, project, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    with BatchServer("anthropic", writes_requests) as server:
        writer = [each.replace("model", "writer", 1) for each in server.settings if each.startswith("model")]
        draft, polls = ("draft", "server=helpdesk", *writer, "writer.batch=true"), []
        server.finishing.clear()
        server.trouble = polls.append
        process = start(*draft)
        wait_until(lambda: "poll" in polls, 120)
        process.kill()
        process.wait()
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir(project.parent)
            assert cli("cancel")[0] == 2
        status, said = cli("cancel")
        assert (status, "was cancelled" in said) == (0, True), said
        server.finishing.set()
        assert cli(*draft)[0] == 0
        first, again = server.sizes
        assert f"with {first - again} answered" in said
        assert cli("cancel")[0] == 2
