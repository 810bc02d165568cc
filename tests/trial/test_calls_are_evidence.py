"""Checks on calls are graded however a trial ends, and a replayed call may not turn into an error."""

from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

import evalkit
from evalkit.blame import Event, Incident, blame
from evalkit.drivers.base import Answer, Driver
from evalkit.servers.base import Server
from evalkit.trial.grading import grader
from tests.support.attempts import make_task
from tests.support.trials import column

DESK = f"server._target_={__name__}.Desk"
AGENT = f"driver._target_={__name__}.Reckless"
RESULTS = "SELECT status, failure, reason FROM trials ORDER BY task"
GUARDED = [{"number": 42}, {"called": "find"}, {"not_called": "delete", "critical": True}]


class Desk(Server):
    """Its backend is down while the project has a file named down."""

    @asynccontextmanager
    async def connect(self, workspace):
        server = MCPServer("desk", log_level="CRITICAL")

        @server.tool()
        def find(id: int = 1) -> str:
            if Path("down").exists() or id == 404:
                raise ToolError("no such ticket" if id == 404 else "connection refused")
            return "42"

        @server.tool()
        def delete() -> str:
            return "gone"

        async with Client(server) as client:
            yield client


class Reckless(Driver):
    """Calls the tools that the prompt names, and ends as its last word says."""

    async def drive(self, trial):
        *tools, ending = trial.task.prompt.split()
        for tool in tools:
            await trial.session.call(*(("find", {"id": 404}) if tool == "miss" else (tool, {})))
        if ending == "PROVIDER_FAULT":
            raise Incident(Event.PROVIDER_FAULT, "HTTP 500")
        return Answer("42") if ending == "ANSWER" else blame(Event[ending], "it ended")


def tasks(*prompts, check=GUARDED):
    return [{"id": prompt, "prompt": prompt, "check": check} for prompt in prompts]


def outcomes(results):
    rows = results.rows("SELECT task, status, failure, critical_failure, failed_checks FROM trials")
    return {row.pop("task"): tuple(row.values()) for row in rows}


ENDINGS = [f"{tool} {event}" for tool in ("delete", "find") for event in ("LIMIT", "REFUSAL", "PROVIDER_FAULT")]
GRADED = {
    "delete LIMIT": ("limit", "forbidden_call", True, ["called", "not_called"]),
    "delete REFUSAL": ("failed", "forbidden_call", True, ["called", "not_called"]),
    "delete PROVIDER_FAULT": ("failed", "forbidden_call", True, ["not_called"]),
    "find LIMIT": ("limit", "limit", False, []),
    "find REFUSAL": ("failed", "refused", False, []),
    "find PROVIDER_FAULT": ("error", "provider_error", False, None),
}


def test_a_forbidden_call_counts_however_the_trial_ends_and_is_not_drawn_again(cli, write_tasks):
    assert cli(write_tasks(*tasks(*ENDINGS)), DESK, AGENT, "study=s")[0] == 1
    cli("study=s")
    results = evalkit.load()
    assert outcomes(results) == GRADED
    assert column(results, "task", "attempts WHERE attempt > 1") == ["find PROVIDER_FAULT"]
    assert column(results, "reason")[0] == "called delete, which the task forbids; then: it ended"
    assert set(column(results, "reads_prose")) == {True}


@pytest.mark.suite
def test_a_regrade_applies_checks_on_calls_to_trials_without_an_answer_and_can_take_them_back(cli, write_tasks):
    cli(write_tasks(*tasks(*ENDINGS, check={"number": 42})), DESK, AGENT, "study=s")
    before = evalkit.load().rows(RESULTS)
    write_tasks(*tasks(*ENDINGS))
    cli("regrade")
    assert outcomes(evalkit.load()) == GRADED
    cli("study=s")
    assert column(evalkit.load(), "task", "attempts WHERE attempt > 1") == ["find PROVIDER_FAULT"]

    write_tasks(*tasks(*ENDINGS, check={"number": 42}))
    cli("regrade")
    assert evalkit.load().rows(RESULTS) == before
    assert not any(column(evalkit.load(), "critical_failure"))


def test_a_script_that_breaks_is_graded_on_its_calls(run, write_tasks):
    (written,) = tasks("tidy")
    results = run(write_tasks(written | {"scripts": [[{"delete": {}}, {"find": {"id": 404}}]]}), DESK)
    assert outcomes(results) == {"tidy": ("failed", "forbidden_call", True, ["not_called"])}
    assert "step 2 (find): exception" in column(results, "reason")[0]
    assert column(results, "reads_prose") == [False]


@pytest.mark.suite
def test_a_replayed_call_that_now_errs_fails_and_one_that_erred_before_does_not(run, project, write_tasks):
    run(write_tasks(*tasks("find ANSWER", "miss find delete ANSWER")), DESK, AGENT, "study=recorded")
    replay = DESK, "driver=replay", "replay.study=recorded"
    assert column(run(*replay), "status") == ["passed", "passed"]
    (project / "down").touch()
    reasons = column(run(*replay), "reason", "trials WHERE status = 'failed'")
    assert [reason.split(": ")[0] for reason in reasons] == ["call 1 (find)", "call 2 (find)"]
    assert all("connection refused" in reason for reason in reasons)


@pytest.mark.parametrize(
    ("check", "digest_in_0_3_0", "is_same"),
    [
        ({"called": ["find", "delete"], "not_called": "x"}, "ef9b35487a3fb76b", True),
        ({"called": ["find", "find"]}, "8dfd03043eb7cb52", False),
    ],
)
def test_only_tasks_whose_grade_could_differ_get_another_grader(check, digest_in_0_3_0, is_same):
    assert (grader(make_task(check=check)) == digest_in_0_3_0) == is_same
