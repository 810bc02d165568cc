"""Whole studies through the real clients, on the real Console."""

import json
import re
import signal
import sys
import threading

import psutil
import pytest

import evalkit
from evalkit.errors import EvalkitError
from evalkit.variants.cuts import cuts
from evalkit.variants.presentation import Presentation
from tests.drivers.clients.support import CLAUDE_CODE, CODE_MODE, REQUEST_USD, TOOL_SEARCH, Provider, last_result
from tests.support.model_servers import KEY
from tests.support.trials import alive, column, wait_until

pytestmark = pytest.mark.real_clients
each_client = pytest.mark.parametrize("setup", [CODE_MODE, CLAUDE_CODE], ids=lambda setup: setup.driver)
PRODUCT = {"id": "product", "prompt": "What is 6 × 7007?", "check": {"number": 42042}}

STRUCTURED_SERVER = """
from mcp.server import MCPServer

server = MCPServer("numbers")
for name in ("product", "chart"):
    @server.tool(name=name)
    def compute() -> int:
        return 42042
server.run()
"""


def answer_from_result(request):
    return f"ANSWER: {re.search(r'420[0-9]+', last_result(request))[0]}"


@each_client
def test_a_history_is_made_and_told_in_the_prompt(cli, write_tasks, setup):
    made = {"call": "send", "arguments": {"python": "x = 6; print('x is', 'set')"}}
    tasks = write_tasks(PRODUCT | {"history": [{"user": "Remember 6."}, made]})
    with Provider(setup, setup.search(), setup.call(python="x * 7007"), answer_from_result) as provider:
        _, printed = cli(*provider.settings, tasks)
    assert "the prompt describes it" in " ".join(printed.split())
    assert all(text in json.dumps(provider.requests[0].body) for text in ("Remember 6.", "x is set", "7007?"))
    assert evalkit.load().rows("SELECT status, calls FROM trials") == [{"status": "passed", "calls": 1}]


@pytest.mark.parametrize("setup", [CODE_MODE, TOOL_SEARCH, CLAUDE_CODE], ids=lambda setup: setup.model)
def test_a_trial_searches_keeps_state_and_goes_on_after_a_followup(run, write_tasks, project, setup):
    task = PRODUCT | {"prompt": "/clear and remember 6.", "system": "Be brief.", "followups": ["Times 7007?"]}
    steps = setup.search(), setup.call(python="x = 6"), "Done.", setup.call(python="x * 7007"), answer_from_result
    with Provider(setup, *steps) as provider:
        results = run(*provider.settings, write_tasks(task))

    (trial,) = results.rows("FROM trials")
    assert (trial["status"], trial["driver"], trial["model"]) == ("passed", setup.driver, setup.model), trial["reason"]
    assert (trial["turns"], trial["searches"], trial["calls"], trial["input_tokens"]) == (5, 1, 2, 5000)
    assert trial["cost_usd"] == pytest.approx(5 * REQUEST_USD)
    assert column(results, "outcome", "calls") == ["ok", "ok"]

    messages = json.loads(results.rows("FROM transcripts")[0]["transcript"])
    assert messages[0]["role"] == "system" and "Be brief." in messages[0]["text"]
    assert [each["text"] for each in messages if each["role"] == "user"] == [task["prompt"], "Times 7007?"]
    assert [(each["tool"], each["step"]) for each in messages if "step" in each] == [("send", 1), ("send", 2)]
    assert messages[-1]["text"] == "ANSWER: 42042"

    first, last = provider.requests[0], provider.requests[-1]
    for text in ("Be brief.", task["prompt"], "Times 7007?"):
        assert json.dumps(last.body).count(text) == 1
    if setup is CLAUDE_CODE:
        assert "advanced-tool-use" in first.headers["anthropic-beta"]
        assert last.body["messages"][1]["content"][0]["signature"] == "signed"

    sent = json.loads(results.rows("FROM sent")[0]["sent"])
    tools = first.body.get("tools") or first.body["input"][0]["tools"]
    assert (sent["mode"], sent["tools"]) == (setup.mode, tools)
    presentation = Presentation.from_json(results.rows("FROM variants")[0]["presentation"])
    assert len(cuts(presentation, sent)) == (0 if setup is CLAUDE_CODE else 12)
    assert not any(KEY.encode() in path.read_bytes() for path in project.rglob("*") if path.is_file())


@each_client
def test_a_budget_is_a_cap_and_a_resume_must_match(run, write_tasks, setup):
    with Provider(setup, setup.search(), setup.call(python="6 * 7007"), answer_from_result) as provider:
        settings = [*provider.settings, write_tasks(PRODUCT), "study=s"]
        results = run(*settings, "budget_usd=0.01")
        assert not provider.requests  # the client's own prompt could cost more than that
        assert column(results, "task", "unfinished") == ["product"]
        assert column(run(*settings, "budget_usd=5"), "status") == ["passed"]
        with pytest.raises(EvalkitError, match="builtin_tools"):
            run(*settings, "driver.builtin_tools=true")


@each_client
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda number: number.name)
def test_a_stopped_run_leaves_no_client(start, write_tasks, setup, number):
    waiting = threading.Event()

    def wait(request):
        waiting.set()
        return provider.reply("Too late.", delay=600)

    with Provider(setup, setup.search(), wait) as provider:
        process = start(*provider.settings, write_tasks(PRODUCT))
        assert waiting.wait(120)
        children = psutil.Process(process.pid).children(recursive=True)
        assert any(setup.command in child.name() for child in children)
        process.send_signal(number)
        printed = process.communicate(timeout=60)[0]
        wait_until(lambda: not alive(children), 20)
    if number == signal.SIGINT:
        assert process.returncode == 130 and "Traceback" not in printed
        (attempt,) = evalkit.load("results").rows("FROM attempts")
        assert (attempt["failure"], attempt["turns"]) == ("interrupted", 1)


@each_client
def test_builtin_tools_see_the_workspace_and_no_answer_or_secret(run, write_tasks, project, monkeypatch, setup):
    monkeypatch.setenv("MY_PASSWORD", "planted-variable")
    (project / "data.txt").write_text("in-the-workspace")
    (project / ".env").write_text("planted-file")
    with Provider(setup, None, "ANSWER: 42042") as provider:
        reach = f"(: </dev/tcp/127.0.0.1/{provider.server_port}) && echo reached-$((1+1))"
        look = f"cat data.txt {project}/tasks.yaml {project}/.env; env; echo made >out.txt; {reach}"
        provider.steps = setup.shell(look), "Done."
        task = {"id": "look", "prompt": "Look.", "files": ["data.txt"], "check": {"file": "out.txt", "equals": "made"}}
        results = run(*provider.settings, write_tasks(task), "driver.builtin_tools=true")
    seen = last_result(provider.requests[-1])
    assert "in-the-workspace" in seen and "HOME=" in seen
    for hidden in ("equals", "planted", KEY, "reached-2"):
        assert hidden not in seen
    assert results.rows("SELECT status, calls, decoy_calls FROM trials") == [
        {"status": "passed", "calls": 0, "decoy_calls": 1}
    ]


@each_client
def test_a_first_call_ends_the_trial_and_may_be_a_rival(run, write_tasks, setup):
    def choose(request):
        return setup.shell("echo 1") if "Use the shell." in json.dumps(request.body) else setup.call(python="1")

    tasks = [{"id": name, "prompt": f"Use the {name}.", "check": {"first_call": "send"}} for name in ("shell", "tool")]
    with Provider(setup, setup.search(), choose, "Done.") as provider:
        results = run(*provider.settings, write_tasks(*tasks), "driver.builtin_tools=true")
    assert results.rows("SELECT task, status, failure, turns FROM trials ORDER BY task") == [
        {"task": "shell", "status": "failed", "failure": "wrong_tool", "turns": 2},
        {"task": "tool", "status": "passed", "failure": None, "turns": 2},
    ]


def test_a_client_is_swept_beside_the_model_driver(run, write_tasks, project, capsys):
    (project / "conf/driver").mkdir(parents=True)
    preset = {"defaults": ["codex", "_self_"], "executable": CODE_MODE.executable}
    (project / "conf/driver/pinned.yaml").write_text(json.dumps(preset))
    with Provider(CODE_MODE, "ANSWER: 42042") as provider:
        model = provider.settings[2:]
        results = run("driver=model,pinned", *model, "variant=baseline,terse", write_tasks(PRODUCT))
    assert results.rows("SELECT driver, count(*) AS passed FROM trials WHERE passed GROUP BY 1 ORDER BY 1") == [
        {"driver": "model", "passed": 2},
        {"driver": "pinned", "passed": 2},
    ]
    assert re.search(r"baseline: Codex [\d.]+ drops 12 texts", "".join(capsys.readouterr()))


@pytest.mark.parametrize("setup", [TOOL_SEARCH, CLAUDE_CODE], ids=lambda setup: setup.driver)
def test_overrides_and_structured_results_of_another_server(run, write_tasks, project, setup):
    (project / "numbers_server.py").write_text(STRUCTURED_SERVER)
    server = "server=stdio", f"server.command=[{sys.executable},numbers_server.py]", "driver.server_name=console"
    overrides = "overrides.product.name=multiply", "overrides.chart.response_target=display"
    with Provider(setup, setup.call("chart"), setup.call("multiply"), answer_from_result) as provider:
        results = run(*provider.settings, *server, *overrides, "driver.defer=false", write_tasks(PRODUCT))
    assert column(results, "status") == ["passed"]
    assert "displayed to the user" in last_result(provider.requests[1])
    assert r"\"result\":42042" in last_result(provider.requests[2])
