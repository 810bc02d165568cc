import json
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from pydantic import BaseModel

from evalkit.cli.variants import observed_variants
from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.study.plan import variants_of
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from tests.support.mcp_server import Address
from tests.support.model_servers import ModelServer, Say, answer_with_last_result, call, script
from tests.support.trials import column, presentations, running, wait_until

pytestmark = pytest.mark.suite

SHOP = Path(__file__).parents[1] / "support" / "mcp_server.py"
STDIO = "server=stdio", f"server.command=[{sys.executable},{SHOP}]"
ORDER = {"item": "tea", "to": {"city": "Oslo"}}
OVERRIDES = [
    "overrides.order.name=buy",
    "overrides.order.title=Buy",
    "overrides.order.description=Buy, at once.",
    "overrides.order.instructions=Ask first.",
    "overrides.order.display_hint=card",
    "overrides.order.parameters.account.value=house",
    "overrides.order.parameters.to.parameters.note.enabled=false",
    "overrides.order.parameters.to.parameters.city.description=Where to.",
    "overrides.refund.visible=false",
    "server.defaults.response_scheduling=when_idle",
    "instructions=empty",
]


def shop_task(*steps, check=None):
    return {"id": "shop", "prompt": "Order tea.", "check": check or {"contains": "tea"}, "scripts": [list(steps)]}


@pytest.fixture(scope="module")
def http():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, SHOP, str(port)]) as process:
        try:
            wait_until(listening)
            yield "server=http", f"server.url=http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def test_overrides_change_the_presentation_and_map_calls_back(run, write_tasks, http):
    check = {"called": {"tool": "order", "arguments": {"item": "tea"}}, "contains": '"account": "house"'}
    results = run(write_tasks(shop_task({"order": ORDER}, check=check)), *http, *OVERRIDES, "label=new")
    assert column(results, "status") == ["passed"]
    assert column(results, "tool", "calls") == ["buy"]
    assert column(results, "hidden") == [["order.account", "order.to.note"]]
    shown = presentations(results)["new"]
    assert shown["instructions"] == ""
    assert [tool["name"] for tool in shown["tools"]] == ["buy", "token", "spawn", "grow"]
    buy, token = shown["tools"][:2]
    assert (buy["title"], buy["description"]) == ("Buy", "Ask first.\n\nBuy, at once.")
    assert buy["_meta"] == {"display_hint": "card", "response_scheduling": "when_idle"}
    assert token == {"name": "token", "inputSchema": {"type": "object", "properties": {}}, "_meta": token["_meta"]}
    schema = buy["inputSchema"]
    assert schema["required"] == ["item", "to"]
    assert schema["properties"]["to"]["properties"] == {
        "city": {"description": "Where to.", "title": "City", "type": "string"}
    }
    assert "note" in schema["$defs"]["Address"]["properties"]  # `bill` shares the definition, and keeps it
    assert "refund" in column(results, "advertised", "variants", "variant")[0]


def test_what_is_hidden_is_rejected_even_as_null(run, write_tasks, http):
    steps = [
        {"buy": ORDER | {"to": {"city": "Oslo", "note": None}}},
        {"buy": ORDER | {"account": "mine"}},
        {"refund": {}},
        {"order": ORDER},
        {"sell": {}},
        {"buy": {"item": "tea"}},
        {"buy": ORDER | {"bill": {"city": "Oslo", "note": "kept"}}},
    ]
    results = run(write_tasks(shop_task(*steps)), *http, *OVERRIDES, "driver=replay")
    assert column(results, "outcome", "calls", "step") == ["rejected_hidden"] * 4 + ["rejected_invalid"] * 2 + ["ok"]


def test_a_definition_that_nothing_uses_any_more_goes(project, http):
    hide = (
        "overrides.order.parameters.to.parameters.note.enabled=false",
        "overrides.order.parameters.bill.enabled=false",
    )
    assert "courier" not in observed_variants([*http, *hide])[0].presentation.to_json()


def test_a_nested_fixed_value_holds_when_its_parent_is_left_out(project):
    class Options(BaseModel):
        dry_run: bool = False
        copies: int = 1

    class Job(BaseModel):
        options: Options = Options(copies=2)
        bill: Address | None = None

    fixed = "parameters.options.parameters.dry_run.value=true", "parameters.bill.parameters.note.value=x"
    (variant,) = variants_of(compose([*STDIO, *(f"overrides.run.{setting}" for setting in fixed)]).spec)
    overlay = Overlay(Presentation(None, [{"name": "run", "inputSchema": Job.model_json_schema()}]), variant)
    assert overlay.route("run", {}).sent == {"options": {"dry_run": True, "copies": 2}}  # a bill needs a city
    assert overlay.route("run", {"options": None}).sent == {"options": None}  # a mistake is not repaired
    required = Job.model_json_schema() | {"required": ["options"]}
    assert Overlay(Presentation(None, [{"name": "run", "inputSchema": required}]), variant).route("run", {}).sent == {}
    assert "dry_run" not in overlay.presentation.to_json()


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("refnud", "Did you mean refund"), ({"tool": "order", "arguments": {"itme": "tea"}}, "Did you mean item")],
)
def test_a_check_on_a_call_that_cannot_be_made_is_refused(run, write_tasks, http, pattern, message):
    with pytest.raises(EvalkitError, match=message):
        run(write_tasks(shop_task({"refund": {}}, check={"not_called": pattern})), *http)


def test_one_variant_is_diffed_against_its_own_server(cli, project, http):
    (project / "conf" / "experiment").mkdir(parents=True)
    (project / "conf" / "experiment" / "shop.yaml").write_text("defaults: [override /server: http]")
    printed = cli("diff", "+experiment=shop", http[1], "server.defaults.display_hint=card")[1]
    assert ("card" in printed, "send" in printed) == (True, False)


def test_a_displayed_result_is_stored_but_not_given_to_the_model(run, write_tasks, http):
    turns = call("order", **ORDER, account="a"), call("refund"), Say("ANSWER: done")
    with ModelServer("compatible", script(*turns)) as model:
        task = shop_task({"order": ORDER}, check={"called": "order"})
        results = run(write_tasks(task), *http, *model.settings, "server.defaults.response_target=display")
        told = json.dumps([message for message in model.requests[-1].body["messages"] if message["role"] == "tool"])
    assert "Oslo" not in told
    assert "displayed" in told
    assert "The till is empty." in told
    assert column(results, "status") == ["passed"]
    assert column(results, "display_only", "calls", "step") == [True, False]
    assert column(results, "outcome", "calls", "step") == ["ok", "exception"]
    assert "Oslo" in column(results, "output", "calls", "step")[0]


def test_headers_come_from_named_variables_and_are_not_stored(run, project, write_tasks, http, monkeypatch):
    arguments = (
        write_tasks(shop_task({"token": {}}, check={"number": 14})),
        *http,
        "server.headers.Authorization=SHOP_TOKEN",
    )
    with pytest.raises(EvalkitError, match="SHOP_TOKEN, which is not set"):
        run(*arguments)
    monkeypatch.setenv("SHOP_TOKEN", "Bearer hunter2")
    results = run(*arguments)
    assert column(results, "status") == ["passed"]
    assert "hunter2" not in str([results.rows(f"FROM {view}") for view in ("variants", "runs", "definitions")])


def test_a_configs_entry_with_a_url_gets_its_headers(run, project, write_tasks, http, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2")
    entry = {"type": "http", "url": http[1].partition("=")[2], "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}}
    (project / ".mcp.json").write_text(json.dumps({"mcpServers": {"shop": entry}}))
    results = run(write_tasks(shop_task({"token": {}}, check={"number": 14})), "server=mcp_json")
    assert column(results, "status") == ["passed"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("overrides.ordr.visible=false", "Did you mean order?"),
        ("overrides.order.parameters.to.parameters.cty.enabled=false", "Did you mean city?"),
        ("overrides.order.parameters.item.enabled=false", "needs a fixed value"),
        ("overrides.order.parameters.item.value=3", "does not fit"),
        ("overrides.order.name=refund", "two tools would be named 'refund'"),
        ("overrides.order.visble=false", "Did you mean visible?"),
    ],
)
def test_bad_overrides_are_refused_before_any_trial(cli, project, http, setting, message):
    status, printed = cli(*http, "tasks=time", setting)
    assert (status, list(project.iterdir())) == (2, [])
    assert message in printed


def test_a_changed_tool_list_is_reported_not_averaged(run, write_tasks, tmp_path, monkeypatch):
    (state := tmp_path / "state").mkdir()
    monkeypatch.setenv("SHOP_STATE", str(state / "grown"))
    shared = "server.env=SHOP_STATE", f"server.writable={state}"
    arguments = write_tasks(shop_task({"grow": {}})), *STDIO, *shared, "study=s"
    results = run(*arguments, "repeats=2", "concurrency=1")
    assert column(results, "status") == ["error", "error"]
    assert all("tool list or instructions changed" in reason for reason in column(results, "reason"))
    with pytest.raises(EvalkitError, match="the server's tool list"):
        run(*arguments)


def test_a_stdio_server_gets_copies_of_files_and_may_not_change(run, project, write_tasks, monkeypatch):
    monkeypatch.setenv("WORD", "hunter2")
    (project / "log.txt").write_text("")
    start = f'echo "$2" >> "$1"; exec {sys.executable} {SHOP}'
    (project / "start.sh").write_text(start)
    once = shop_task({"order": ORDER | {"account": "a"}}, check={"file": "log.txt", "equals": "hunter2"})
    arguments = write_tasks(once), "server=stdio", "server.command=[sh,start.sh,./log.txt,env:WORD]", "study=s"
    assert column(run(*arguments), "status") == ["passed"]
    assert (project / "log.txt").read_text() == ""
    (project / "start.sh").write_text(f"{start} # edited")
    with pytest.raises(EvalkitError, match=r"server stdio: file start\.sh"):
        run(*arguments, "repeats=2")


def test_a_server_keeps_its_label_and_another_cannot_take_it(run, write_tasks, http):
    tasks, (kind, url) = write_tasks(shop_task({"order": ORDER | {"account": "a"}})), http
    run(tasks, kind, f"{url},{url.partition('=')[2]}?b", "study=swept")
    assert len(run(tasks, kind, f"{url}?b", "study=swept").attempts) == 2
    run(tasks, *http, "study=single")
    with pytest.raises(EvalkitError, match="server http: url"):
        run(tasks, kind, f"{url}?b", "study=single")
    with pytest.raises(EvalkitError, match="recorded calls are to order"):
        run("driver=replay", "replay.study=single")


def test_a_stdio_servers_children_end_with_the_trial(run, write_tasks):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    results = run(write_tasks(shop_task({"spawn": {"seconds": marker}}, check={"called": "spawn"})), *STDIO)
    assert column(results, "status") == ["passed"]
    wait_until(lambda: not running(marker), 10)


def test_the_public_time_server_runs_under_scripts_and_a_model(run):
    settings = "+experiment=time_server", "select.ids=kolkata-to-tokyo"
    assert column(run(*settings), "status") == ["passed", "passed"]

    def policy(request):
        name = "convert_time" if "convert_time" in json.dumps(request.body["tools"]) else "time_in_other_zone"
        convert = call(name, source_timezone="Asia/Kolkata", time="09:15", target_timezone="Asia/Tokyo")
        return script(convert, answer_with_last_result)(request)

    with ModelServer("compatible", policy) as model:
        results = run(*settings, *model.settings)
    assert column(results, "status") == ["passed", "passed"]
    assert column(results, "tool", "calls") == ["convert_time", "time_in_other_zone"]


@pytest.mark.parametrize("text", ["NO", "01234", "12:30"])
def test_a_fixed_text_keeps_its_spelling(project, text):
    (project / "conf/variant").mkdir(parents=True)
    (project / "conf/variant/v.yaml").write_text(
        f"overrides:\n  run:\n    parameters:\n      to:\n        value: {text}"
    )
    for setting in ("variant=v", f"overrides.run.parameters.to.value={text}"):
        (variant,) = variants_of(compose([*STDIO, setting]).spec)
        assert variant.overrides["run"].parameters["to"].value == text
