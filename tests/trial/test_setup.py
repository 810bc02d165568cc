"""A task's `setup` and `teardown`."""

import uuid

import anyio
import pytest

from tests.support.attempts import OddServer, attempt, make_task, new_attempt, observed, run_attempt
from tests.support.trials import running, wait_until


@pytest.fixture(scope="module")
def odd():
    return observed(OddServer())


def test_setup_and_teardown_surround_the_trial_and_leave_nothing(odd, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SECRET", "hunter2")
    marker = f"600.{uuid.uuid4().int % 10**9}"
    task = make_task(
        setup=["env > made", f"setsid sleep {marker} & env -i sleep {marker} & echo $! > pid"],
        check={"file": "made", "contains": "PATH="},
        teardown=["test -e touched; kill -0 $(cat pid)", f"mv made {tmp_path}"],
    )
    assert attempt(odd, "touch", task=task).result.status == "passed"
    assert "hunter2" not in (tmp_path / "made").read_text()
    wait_until(lambda: not running(marker), 10)


@pytest.mark.parametrize(
    ("setup", "teardown", "reason"),
    [
        ("echo no disk >&2; exit 3", "exit 4", "exited with status 3: no disk"),
        ("sleep 600", "true", "setup: `sleep 600` outlasted limits.call_seconds"),
    ],
)
def test_a_failing_setup_is_an_error_and_teardown_still_runs(odd, tmp_path, setup, teardown, reason):
    task = make_task(setup=setup, teardown=[teardown, f"touch {tmp_path}/done"])
    result = attempt(odd, "get", task=task, call_seconds=1 if "sleep" in setup else 60).result
    assert result.status == "error"
    assert reason in result.reason
    assert (tmp_path / "done").exists()


@pytest.mark.parametrize(("check", "status"), [({"file": "out.txt"}, "failed"), ({"number": 42}, "passed")])
def test_a_grade_survives_a_failing_teardown(odd, tmp_path, check, status):
    task = make_task(check=check, teardown=["rm out.txt; true", f"touch {tmp_path}/done"])
    done = attempt(odd, "get", task=task)
    assert done.result.status == status
    assert done.remarks[0].startswith("Its teardown failed: `rm out.txt; true` exited with status 1")
    assert (tmp_path / "done").exists()


def test_teardown_runs_when_the_run_is_stopped(odd, tmp_path):
    stopped = new_attempt(odd, make_task(teardown=f"touch {tmp_path}/done"))

    async def run():
        async def stop(trial):
            scope.cancel()
            await anyio.sleep_forever()

        with anyio.CancelScope() as scope:
            await run_attempt(stopped, stop)

    anyio.run(run)
    assert stopped.result is None
    assert (tmp_path / "done").exists()
