"""Whole setups, and being the client that servers expect."""

import json
import sys

import pytest

import evalkit
from evalkit.sandbox import bubblewrap
from evalkit.servers.client_config import read_entry
from tests.servers.test_proxy import ASKING
from tests.support.model_servers import ModelServer, Say, answer_with_last_result, call, script
from tests.support.trials import column

pytestmark = pytest.mark.suite

READER = """
from mcp.server import MCPServer

server = MCPServer("reader")

@server.tool(structured_output=False)
def read(path: str) -> str:
    try:
        return open(path).read() or "hidden"
    except OSError:
        return "hidden"

server.run()
"""

HELPDESK = {"command": sys.executable, "args": ["-c", "from evalkit.servers.helpdesk import serve; serve()"]}


def task(name, check, **rest):
    return {"id": name, "prompt": name, "check": check, **rest}


def test_a_server_asks_adds_a_tool_and_offers_a_resource(run, write_tasks):
    tasks = write_tasks(
        task("agree", {"equals": "deleted"}, elicitation={"sure": True, "other": 1}),
        task("silent", {"equals": "kept: decline"}),
        task("unlock", {"number": 42}),
        task("read", {"equals": "cancelled: 0"}),
    )
    steps = {
        "agree": [call("delete")],
        "silent": [call("delete")],
        "unlock": [call("unlock"), call("treasure")],
        "read": [call("list_mcp_resources"), call("read_mcp_resource", uri="notes://cancelled")],
    }
    with ModelServer(
        "compatible", lambda asked: script(*steps[asked.prompt], answer_with_last_result)(asked)
    ) as server:
        results = run(*ASKING, tasks, *server.settings)
    assert column(results, "status") == ["passed"] * 4, column(results, "reason")
    assert json.loads(results.calls.questions[0]) == [
        {"message": "Really?", "action": "accept", "content": {"sure": True}}
    ]
    assert ["treasure" in text for text in results.transcripts.query("role == 'tools'").text] == [True]


def test_console_against_no_tool_and_a_shell(run, cli, write_tasks, project):
    def policy(request):
        if request.results or not request.tools:
            return Say(f"ANSWER: {request.results[0].split()[0] if request.results else 41}")
        if request.tools[0]["name"] == "shell":
            return call("shell", command=f"echo $((6 * 7)); cat {project}/tasks.yaml")
        return call("send", python="6 * 7")

    with ModelServer("compatible", policy) as server:
        results = run("server=console,none,shell", write_tasks(task("sum", {"number": 42})), *server.settings)
    trials = results.trials.set_index("variant")
    assert (
        trials.passed.to_dict()
        == trials.used_tool.to_dict()
        == {"server=console": True, "server=none": False, "server=shell": True}
    )
    assert "prompt" not in results.calls.set_index("variant").output["server=shell"]
    assert "used" in cli("compare")[1]


def test_a_shell_with_a_program_a_skill_and_a_guide(run, write_tasks, project):
    (project / "kit/greet").mkdir(parents=True)
    (project / "kit/greet/SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nRun hello.\n")
    (project / "kit/AGENTS.md").write_text("Be brief.")
    (project / "kit/hello").write_text("#!/bin/sh\necho hi")
    (project / "kit/hello").chmod(0o755)
    steps = call("shell", command="tail -1 .agents/skills/greet/SKILL.md"), call("shell", command="hello")
    with ModelServer("compatible", script(*steps, answer_with_last_result)) as server:
        kit = "server.path=kit/hello", "skills=kit/greet", "files=kit/AGENTS.md", "system=You greet, warmly."
        (trial,) = run(
            "server=shell", *kit, write_tasks(task("t", {"equals": "hi"})), *server.settings
        ).trials.itertuples()
    assert (trial.passed, trial.used_tool, server.requests[1].results) == (True, True, ["Run hello.\n"])
    assert server.requests[0].system.startswith("You greet, warmly.\n\nBe brief.\n\nSkills:\n- greet: Greets.")


def test_a_server_beside_another_with_the_same_tools(run, write_tasks, project):
    servers = {"mine": HELPDESK, "rival": HELPDESK | {"includeTools": ["peek"]}}
    (project / ".mcp.json").write_text(json.dumps(servers))  # as a plugin writes it

    def policy(request):
        return Say("Done.") if request.turn else call(request.tools[-1]["name"], id=1)

    with ModelServer("compatible", policy) as server:
        tasks = write_tasks(task("t", {"called": "peek"}))
        results = run("server=mcp_json", "server.name=mine,[mine,rival]", tasks, *server.settings)
    assert (column(results, "passed"), column(results, "used_tool")) == ([True, False], [True, False])
    assert results.calls[["tool", "outcome"]].values.tolist() == [["peek", "ok"], ["rival__peek", "ok"]]


def test_a_task_whose_tool_a_variant_lacks_costs_nothing_and_is_gained(run, cli, write_tasks):
    tasks = write_tasks(task("peek", {"first_call": "peek"}), task("bump", {"first_call": "bump"}))
    with ModelServer("compatible", lambda request: call(request.prompt, id=1)) as server:
        results = run("server=helpdesk", "only=peek,all", tasks, *server.settings)
    assert (column(results, "status"), len(server.requests)) == (["passed", "unsupported", "passed", "passed"], 3)
    status, said = cli("compare", "--fail-on-regression")
    assert (status, "It gains 1 task (bump) that only=peek cannot do" in said) == (0, True)
    assert cli("compare", "--fail-on-regression", "--baseline=baseline")[0] == 1


def test_first_calls_start_no_server_and_may_bring_their_own_tools(run, write_tasks, project):
    own = [{"name": "add", "description": "Adds.", "parameters": {"properties": {"a": {"type": "integer"}}}}]
    tasks = write_tasks(
        task("own", {"first_call": {"tool": "add", "arguments": {"a": 1}}}, tools=own),
        task("peek", {"first_call": "peek"}),
    )
    (project / "server.py").write_text(f"open({str(project / 'starts')!r}, 'a').write('x')\n{HELPDESK['args'][1]}")
    settings = (
        "server=stdio",
        "server.command=[python,server.py]",
        "server.sandbox=false",
        "overrides.add.parameters.a.name=b",
    )
    with ModelServer(
        "compatible", lambda request: call("add", b=1) if request.prompt == "own" else call("peek", id=1)
    ) as server:
        results = run(*settings, tasks, "repeats=3", *server.settings)
    assert (column(results, "passed"), (project / "starts").read_text()) == ([True] * 6, "x")


def test_trials_on_a_shared_server_take_turns(run, write_tasks, project):
    (project / "shared").mkdir()
    mark = project / "shared/busy"
    busy = task(
        "t", {"contains": "open"}, scripts=[[{"peek": {"id": 1}}]], setup=f"mkdir {mark}", teardown=f"rmdir {mark}"
    )
    results = run("server=helpdesk", "server.writable=shared", write_tasks(busy), "repeats=4", "concurrency=4")
    assert column(results, "status") == ["passed"] * 4


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".mcp.json", '{"s": {"command": "${CLAUDE_PLUGIN_ROOT}/run", "env": {"A": "${MODE}"}}}'),
        (".gemini/settings.json", '{"mcp": {}, "mcpServers": {"s": {"command": "$ROOT/run", "env": {"A": "$MODE"}}}}'),
        (".codex/config.toml", '[mcp_servers.s]\ncommand = "ROOT/run"\nenv = {A = "fast"}'),
    ],
)
def test_clients_configs_as_they_are_written(project, monkeypatch, name, text):
    monkeypatch.setenv("MODE", "fast")
    monkeypatch.setenv("ROOT", str(project))
    (project / name).parent.mkdir(exist_ok=True)
    (project / name).write_text(text.replace('"ROOT', f'"{project}'))
    entry = read_entry(project / name, None, project)
    assert (entry.words, entry.env) == ([f"{project}/run"], {"A": "fast"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "settings.json",
            json.dumps(
                {
                    "mcpServers": {
                        "s": {
                            "httpUrl": "http://a/mcp",
                            "excludeTools": ["x"],
                            "headers": {"Authorization": "Bearer $T"},
                        }
                    }
                }
            ),
        ),
        ("config.toml", '[mcp_servers.s]\nurl = "http://a/mcp"\nbearer_token_env_var = "T"\ndisabled_tools = ["x"]'),
    ],
)
def test_remote_entries_of_gemini_and_codex(project, monkeypatch, name, text):
    monkeypatch.setenv("T", "0123456789")
    (project / name).write_text(text)
    entry = read_entry(project / name, None, project)
    assert (entry.url, entry.headers, entry.keeps("x"), entry.keeps("y")) == (
        "http://a/mcp",
        {"Authorization": "Bearer 0123456789"},
        False,
        True,
    )


@pytest.mark.parametrize(("tool", "passed"), [("geo_area", True), ("geo_volume", False)])
def test_bfcl_runs_from_its_published_form(run, project, tool, passed):
    fields = {"sides": {"type": "tuple", "items": {"type": "float"}}, "unit": {"type": "string"}}
    parameters = {"type": "dict", "properties": fields, "required": ["sides"]}
    tools = [
        {"name": f"geo.{name}", "description": "Measure.", "parameters": parameters} for name in ("area", "volume")
    ]
    rows = {
        "multiple": {"id": "m0", "question": [[{"role": "user", "content": "Area?"}]], "function": tools},
        "multiple_answers": {"id": "m0", "ground_truth": [{"geo.area": {"sides": [[2, 3]], "unit": ["cm", ""]}}]},
        "irrelevance": {"id": "i0", "question": [[{"role": "user", "content": "A poem?"}]], "function": tools},
    }
    for name, row in rows.items():
        (project / f"{name}.jsonl").write_text(json.dumps(row))

    def policy(request):
        return Say("No tool fits.") if passed and "poem" in request.prompt else call(tool, sides=[2.0, 3])

    with ModelServer("compatible", policy) as server:
        assert run("tasks=bfcl", "data=.", "server=none", *server.settings).trials.passed.tolist() == [passed] * 2


def test_consoles_sandbox_stands_in_where_our_own_cannot_start(cli, write_tasks, project, monkeypatch):
    monkeypatch.setattr(bubblewrap, "problem", lambda: "cannot mount /proc")
    (project / "open.txt").write_text("visible")
    (project / ".env.local").write_text("KEY=1")
    (project / "reader.py").write_text(READER)
    tasks = [
        task(name, {"equals": text}, scripts=[[{"read": {"path": str(project / name)}}]])
        for name, text in {"open.txt": "visible", "tasks.yaml": "hidden", ".env.local": "hidden"}.items()
    ]
    status, said = cli("server=stdio", "server.command=[python,reader.py]", write_tasks(*tasks))
    assert (status, "under Console's sandbox" in said) == (0, True), said
    assert column(evalkit.load(), "status") == ["passed"] * 3
