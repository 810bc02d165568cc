"""Calls in a task's history that have no result, and are really made."""

import json
import sys

import pytest

import evalkit
from evalkit.errors import EvalkitError
from tests.support.model_servers import ModelServer, Say, answer_with_last_result, call
from tests.support.trials import column, task

pytestmark = pytest.mark.suite

ASKED = {"user": "Start the job."}
JOB = "import time; time.sleep(2); 42"
LOADED = {"call": "send", "arguments": {"python": "import time; time.sleep(1); x = 42"}}
RUNNING = {"call": "send", "arguments": {"python": JOB, "timeout_ms": 50}, "expect": {"outcome": "running"}}
COUNTER = """
from mcp.server import MCPServer

server, added = MCPServer("counter"), []

@server.tool()
def add(amount: int, note: str = "") -> str:
    added.append(amount)
    return f"total {sum(added)} {note}"

server.run()
"""


@pytest.fixture
def counter(project):
    (project / "counter.py").write_text(COUNTER)
    return "server=stdio", f"server.command=[{sys.executable},counter.py]"


def test_the_model_takes_over_a_running_cell_and_is_charged_for_its_own_calls_alone(run, write_tasks):
    moves = [call("send", python=JOB), call("send"), answer_with_last_result]

    def policy(request):
        move = moves[len(request.results) - 1]
        return move(request) if callable(move) else move

    tasks = write_tasks({"id": "job", "history": [ASKED, RUNNING], "check": {"number": 42, "max_calls": 2}})
    with ModelServer("anthropic", policy) as model:
        (trial,) = run(tasks, *model.settings).rows("FROM trials")
    assert "[running; poll with an empty send]" in model.requests[0].results[0]
    assert [trial[name] for name in ("status", "turns", "calls", "resubmissions", "python_calls")] == [
        "passed",
        3,
        2,
        1,
        1,
    ]


def test_the_calls_are_off_the_clock(run, write_tasks):
    results = run(write_tasks(task("x", "x", history=[ASKED, LOADED])), "limits.seconds=0.9")
    assert column(results, "status") == ["passed"]
    assert column(results, "arguments", "calls") == ['{"python":"x"}']


def test_a_hidden_parameter_is_left_out_and_the_situation_may_then_not_arise(run, write_tasks):
    patient = {"call": "send", "arguments": {"python": "x = 42", "timeout_ms": 30_000}}
    tasks = write_tasks(task("gone", {}, history=[ASKED, RUNNING]), task("stays", "x", history=[ASKED, patient]))
    results = run(tasks, "hide=none,timeout_ms")
    gone, stays = results.rows("FROM trials WHERE variant != 'baseline' ORDER BY task")
    codes = {each.code: each.blocks for each in results.decision.findings}
    assert codes["no_situation"] and "broken_scripts" not in codes  # no loss, and no Ship either
    assert (gone["status"], stays["status"]) == ("unsupported", "passed")
    assert "changes timeout_ms in call 1, and the situation does not arise: expected the outcome" in gone["reason"]


def test_a_call_that_fails_as_it_was_written_is_no_fault_of_the_agent_or_the_variant(run, write_tasks):
    broken = {"call": "send", "arguments": {"python": "1 / 0"}}
    (trial,) = run(write_tasks(task("broken", history=[ASKED, broken]))).rows("FROM trials")
    assert (trial["status"], trial["calls"]) == ("error", 0)
    assert "history: call 1 (send): exception: ZeroDivisionError" in trial["reason"]


def test_on_any_server_the_calls_look_as_the_variant_shows_them(run, write_tasks, counter):
    added = {"call": "add", "arguments": {"amount": "{n}", "note": "mine"}, "expect": {"number": "{n}"}}
    given = {"id": "t", "setup": "echo n=7 >> $EVALKIT_VALUES", "history": [ASKED, added]}
    tasks = write_tasks(given | {"check": {"first_call": {"tool": "add", "arguments": {"amount": 1}}}})
    variant = ["overrides.add.name=plus", "overrides.add.parameters.note.enabled=false", "output.replace={total: sum}"]
    with ModelServer("compatible", lambda request: call("plus", amount=1)) as model:
        results = run(tasks, *counter, *variant, *model.settings)
    (request,) = model.requests
    (made,) = request.body["messages"][-2]["tool_calls"]
    assert (made["function"]["name"], json.loads(made["function"]["arguments"])) == ("plus", {"amount": 7})
    assert request.results == ["sum 7 "]
    assert column(results, "status") == ["passed"]
    assert column(results, "outcome", "calls") == ["not_executed"]


def test_a_split_tool_makes_the_calls_and_an_image_reaches_the_model(run, write_tasks):
    plot = {"call": "send", "arguments": {"python": "import matplotlib.pyplot as p; p.plot([1])"}}
    tasks = write_tasks({"id": "t", "history": [ASKED, plot], "check": {"number": 1}})
    with ModelServer("anthropic", lambda request: Say(f"ANSWER: {request.images}")) as model:
        assert column(run(tasks, "variant=split_send", *model.settings), "status") == ["passed"]


def test_a_tool_that_the_server_lacks_is_refused_before_any_trial(run, write_tasks):
    with pytest.raises(EvalkitError, match="history: the server has no tool 'sned'"):
        run(write_tasks(task("t", history=[ASKED, {"call": "sned"}])))


def test_a_recorded_call_without_its_result_is_never_made(project):
    made = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "send", "arguments": "{}"}}]}
    (project / "t.jsonl").write_text(json.dumps({"chat": [{"role": "user", "content": "Go."}, made]}))
    (project / "t.yaml").write_text("task: {history: '{{chat}}', prompt: And?, check: {first_call: none}}")
    with pytest.raises(EvalkitError, match="the call to send needs its result"):
        evalkit.run("tasks=t.yaml", "data=t.jsonl")


def test_a_call_that_fails_without_the_hidden_parameter_loses_the_task(run, write_tasks):
    first, afresh = {"python": "x = 1"}, {"control": "restart", "python": "assert 'x' not in dir()"}
    history = [ASKED, *({"call": "send", "arguments": each} for each in (first, afresh))]
    results = run(write_tasks(task("t", "42", history=history)), "hide=none,control")
    assert "broken_scripts" in {each.code for each in results.decision.findings}
    assert "changes control in call 2, and call 2 (send) fails" in "".join(results.trials.reason)


def test_a_mistyped_argument_is_refused_before_any_trial(run, write_tasks, counter):
    added = {"call": "add", "arguments": {"amount": 1, "nte": "mine"}}
    with pytest.raises(EvalkitError, match=r"history: 'nte' is not a parameter of add\. Did you mean note"):
        run(write_tasks({"id": "t", "history": [ASKED, added], "check": {"number": 1}}), *counter, dry_run=True)


@pytest.mark.parametrize("given", [{}, {"result": "total 1"}])
def test_a_result_of_the_history_that_the_variant_reshapes_counts_as_changed(run, write_tasks, counter, given):
    added = {"call": "add", "arguments": {"amount": 1}} | given
    tasks = write_tasks({"id": "t", "history": [ASKED, added], "check": {"number": 1}})
    with ModelServer("compatible", lambda request: Say("ANSWER: 1")) as model:
        results = run(tasks, *counter, "output.max_chars=3", *model.settings)
    assert column(results, "changed_results") == [1]


def test_a_failed_call_keeps_the_lines_that_name_its_cause(run, write_tasks, counter):
    added = {"call": "add", "arguments": {"amount": "many"}}
    tasks = write_tasks({"id": "t", "history": [ASKED, added], "check": {"number": 1}})
    with ModelServer("compatible", lambda request: Say("ANSWER: 1")) as model:
        (reason,) = column(run(tasks, *counter, *model.settings), "reason")
    assert "amount Input should be a valid integer" in reason


def test_explain_does_not_advise_dropping_a_tool_that_the_history_calls(cli, write_tasks):
    bumped = {"call": "bump", "arguments": {"id": 1}}
    tasks = write_tasks({"id": "t", "history": [ASKED, bumped], "check": {"number": 1}})

    def policy(request):
        return Say("ANSWER: 1") if request.results[1:] else call("peek", id=1)

    with ModelServer("compatible", policy) as model:
        status, said = cli("server=helpdesk", tasks, "overrides.close.description=" + "long" * 500, *model.settings)
    assert status == 0, said
    assert "only=[bump,peek]" in cli("explain")[1]
