"""Each kind of study, and each command, in a world with canaries. `@covers` says what a scenario stands for."""

import json
import threading
import time
import urllib.request
import webbrowser
from http.server import ThreadingHTTPServer

import pytest

from tests.canaries import leaky_server, plantings
from tests.canaries.world import (
    ANSWER,
    CUSTOMER,
    KEY,
    LOGGED,
    MODEL_KEY,
    PASTED,
    PRIVATE,
    REDACT,
    SERVER,
    SHOWN,
    SKILL,
    TASK,
    TEAM,
    tries_every_tool,
)
from tests.drivers.clients.support import CLAUDE_CODE, TOOL_SEARCH, Provider
from tests.logs import records
from tests.support.backends import OAuthServer
from tests.support.model_servers import Fail, Say, call, script
from tests.support.model_servers_batches import BatchServer

SCENARIOS = []
_SCRIPT = [{tool: {"note": SHOWN}} for tool in ("rows", "encoded", "attachment", "snoop", "crash")]
_PLAIN = {"description": "Does one thing. Ask it once. Then wait."}
_CHECKS = f"""
def repeats(answer, calls, expected):  # {ANSWER}
    raise AssertionError(str([answer, *(call.output for call in calls)]))
"""


def covers(*names, mark=pytest.mark.suite):
    """`names` are commands, options and settings. With `mark=()` the scenario is part of the short form."""

    def register(scenario):
        scenario.covers = set(names)
        SCENARIOS.append(pytest.param(scenario, marks=mark, id=scenario.__name__))
        return scenario

    return register


@covers("run", "report", "show", "sql", "ProcessSettings.env", mark=())
def a_study_whose_variants_cut_results_and_bring_a_skill(world):
    world.write("mine/SKILL.md", SKILL)
    tasks = world.write("mine/tests/tasks.yaml", [TASK])
    world.write("conf/variant/cut.yaml", {"output": {"max_chars": 10}, "skills": ["mine"]})
    world.study(f"tasks={tasks}", "variant=baseline,cut")
    assert CUSTOMER in world.sent_to_agent() and TEAM in world.sent_to_agent()
    assert "[secret]" in world.run("show", "ask") and "[secret]" in world.run("sql", "FROM calls", "--format", "csv")
    world.run("report")


@covers("import", "import --output", mark=())
def a_log_is_imported(world):
    said = [f"--password {LOGGED}", f"curl -u a:{LOGGED}", json.dumps({"api_key": LOGGED}), KEY, PASTED, CUSTOMER]
    function = {"name": "shell", "arguments": json.dumps({"command": said})}
    messages = [
        {"role": "user", "content": " ".join(said)},
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "x" * 3990 + " " + KEY},
        {"role": "user", "content": "Thanks"},
        {"role": "assistant", "content": "You are welcome."},
    ]
    tools = [{"name": "shell", "description": f"Uses {PASTED}", "inputSchema": {"type": "object"}}]
    log = world.write("log.json", {"messages": messages, "tools": tools})
    world.run("import", log, "--arguments", "--output", "new.yaml", "--redact", REDACT[8:-1])
    assert "[secret]" in (world.folder / "new.yaml").read_text()


@covers(
    *(
        "compare",
        "compare --json",
        "compare --junit",
        "compare --markdown",
        "report --output",
        "trend",
        "trend --output",
    ),
    *(
        "export",
        "export --output",
        "diff",
        "lint",
        "history",
        "studies",
        "status",
        "explain",
        "explain --json",
        "merge",
        "repair",
    ),
)
def every_command_that_reads_a_study(world):
    changes = "instructions=generated," + world.write("new.md", f"For {SHOWN}, with {KEY}.")
    world.study(changes, "study=s", "--details")
    world.run("compare", "--details", "--json", "a.json", "--junit", "a.xml", "--markdown", "a.md")
    world.run("report", "--output", "a.html")
    world.run("trend", "--output", "a.svg")
    world.run("export", "--study", "s", "--variant", "instructions=new.md", "--output", "exported.md")
    for command in ("diff", "lint"):
        world.run(command, "--study", "s", status=None)
        world.run(command, *world.settings(changes), status=None)
    world.run("export", *world.settings("instructions=new.md"))
    world.run("explain", "--json", "why.json")
    for command in ("history", "studies", "status", "repair", "explain"):
        world.run(command)
    world.run("merge", "results", "--results", "joined")
    world.study(changes, "--dry-run")
    world.study(changes, "--cfg")


@covers("regrade", "agreement", "WrittenTask.id")
def every_part_of_a_task_with_a_judge_and_a_regrade(world):
    world.write("checks.py", _CHECKS)
    tasks = [TASK | {"id": f"t{number}"} | parts for number, parts in enumerate(plantings.TASKS.values())]
    world.write("tasks.yaml", tasks)
    world.study("study=s", *world.helper_as("judge"), status=None)
    assert world.helper.requests and len(world.agent.requests) > len(tasks), world.printed[-1]
    world.write("tasks.yaml", [*tasks, TASK | {"check": {"rubric": "It is polite."}}])
    world.run("study=s", "repeats=2", status=None)  # which is not told `redact` again
    world.write("checks.py", _CHECKS.replace("raise AssertionError", "return print"))
    world.run("regrade", status=None)
    judged = world.run("sql", "SELECT trial_id, 'pass' AS label FROM trials WHERE judge NOT NULL", "--format", "csv")
    world.run("agreement", world.write("labels.csv", judged), status=None)
    world.run("report")


@covers("Output.function")
def results_in_every_format(world):
    world.agent.policy = script(tries_every_tool, Say("ANSWER: done"))  # nobody could redact an echo of `backwards`
    world.write("shape.py", "def backwards(text):\n    return text[::-1].upper()\n")
    world.study("output.format=json,yaml,csv,markdown,toon", "output.max_chars=44")
    world.study("output.function=shape.py:backwards")
    world.study("output.select=[].value", "client=deferred")
    world.run("report")


@covers("ReplaySettings.study")
def a_script_whose_server_crashes_and_its_replay(world):
    world.write("tasks.yaml", [TASK | {"scripts": [_SCRIPT]}])
    world.study("driver=scripted", "study=s", "server.command=[python,desk.py,env:DESK_API_TOKEN]", status=None)
    assert "Crashed with" in world.run("sql", "SELECT reason FROM trials", "--format", "csv"), world.printed
    world.study("driver=replay", "replay.study=s", status=None)


@covers()
def a_server_that_does_not_start(world):
    world.write("broken.py", f"import os, sys\nsys.exit(str(dict(os.environ)) + ' {CUSTOMER}')")
    assert "[secret]" in world.study("server.command=[python,broken.py]", status=2)


@covers()
def a_crash_of_evalkit_itself(world):
    fault = f"evalkit.study.run.Run.prepare = lambda *_, **__: float(os.environ['DESK_API_TOKEN'] + ' {CUSTOMER}')"
    code = f"import os, evalkit.cli, evalkit.study.run; {fault}; evalkit.cli.main()"
    assert "to float: '[secret] [secret]'" in world.run_apart("-c", code, *world.settings())


@covers()
def a_provider_that_quotes_its_key(world):
    world.agent.first = [Fail(401, f"Bad key {MODEL_KEY}, or {MODEL_KEY[:9]}***{MODEL_KEY[-9:]}")]
    assert "[secret]" in world.study(status=2)


@covers("HttpSettings.headers")
def a_server_over_http(world):
    world.monkeypatch.setattr(leaky_server, "known", lambda headers: [*headers, CUSTOMER])
    world.monkeypatch.setattr(leaky_server, "snoop", lambda: "nothing")
    world.monkeypatch.setenv("DESK_HEADER", f"Bearer {KEY}")
    server = world.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), leaky_server.Handler))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    world.callback(server.shutdown)
    headers = "server.headers.Authorization=DESK_HEADER", "server.headers.X-Team=DESK_TEAM"
    world.study("server=http", f"server.url=http://127.0.0.1:{server.server_port}/mcp", *headers)
    assert TEAM in world.sent_to_agent()


@covers("init", "McpJsonSettings.name", "export", "export --wrap", "export --variant-file")
def an_entry_of_a_clients_config(world):
    entry = {"command": "python", "args": ["desk.py", "--api-key", KEY], "env": {"DESK_TEAM": TEAM}}
    world.write("desk.py", (world.folder / "desk.py").read_text().replace(CUSTOMER, "someone"))  # init has no `redact`
    world.write(".mcp.json", {"mcpServers": {"desk": entry}})
    world.study("server=mcp_json", "server.name=desk")
    world.run("init", "--server", "desk")
    entry = "export", "--entry", "--wrap", ".mcp.json", "server=mcp_json"
    world.run(*entry, "only=rows", "--variant-file", "committed.yaml")
    world.run("export", "--entry", "server=mcp_json", "only=rows", "--command", f"python desk.py --api-key {KEY}")
    world.run(*entry, "instructions=" + world.write("new.md", f"Use {KEY}."), status=None)


@covers("doctor", "config")
def console_with_a_config_and_files(world):
    config = world.write("console.yaml", {"environment": {"DESK_API_TOKEN": KEY, "DESK_TEAM": TEAM}})
    reads = [f"print(open('{world.folder / name}').read())" for name in (".env", "tasks.yaml", "console.yaml")]
    cells = ["import os; print(dict(os.environ))", *reads]
    world.agent.policy = script(*(call("send", python=cell) for cell in cells), Say("ANSWER: done"))
    world.study("server=console", f"server.config={config}")
    assert TEAM in world.sent_to_agent()
    world.run("export", "server=console", f"server.config={config}", "hide=timeout_ms")
    world.run("config", "materialize")
    world.run("doctor", status=None)


@covers("Bundle.skills", "WrittenTask.files")
def private_files_by_way_of_tasks_skills_and_links(world):
    world.write("mine/SKILL.md", SKILL)
    world.write("app/.env", f"API_KEY={PRIVATE}")
    for target in (".env", "tasks.yaml", "app"):
        (link := world.folder / "mine/link").symlink_to(world.folder / target)
        world.study("skills=mine", status=None)
        for files in (target, "mine"):
            tasks = world.write("other.yaml", [TASK | {"id": "other", "files": [files]}])
            world.study(f"tasks=[tasks.yaml,{tasks}]", status=None)
        link.unlink()


@covers("WrittenTask.cluster", "WrittenTask.tags")
def a_customer_in_a_tasks_names(world):
    for part in ("id", "cluster", "tags"):
        world.write("tasks.yaml", [TASK | {part: CUSTOMER}])
        world.study(status=2)


@covers(
    *("TableMapping.table", "TableMapping.task", "TableMapping.sheet", "TableMapping.split", "Include.include"),
    *("Join.table", "Join.on", "Join.sheet", "Extraction.column", "Extraction.pattern"),
)
def tasks_from_a_table(world):
    world.write("rows.csv", f"id,question,kinds\n1,Look after {SHOWN},a;b\n")
    world.write("labels.csv", f"id,solution\n1,It is {ANSWER}\n")
    mapping = {
        "table": "rows.csv",
        "sheet": None,
        "split": {"kinds": ";"},
        "join": {"table": "labels.csv", "on": "id", "sheet": None},
        "extract": {"answer": {"column": "solution", "pattern": r"is (\w+)"}},
        "task": {"prompt": "{{question}}", "check": {"equals": "{{answer}}"}},
    }
    world.write("tasks.yaml", {"include": [world.write("mapping.yaml", mapping)]})
    world.study()
    for table in ("labels.csv", "mapping.yaml"):
        world.study(f"files={table}", status=2)


@covers("optimize", "ablate", "SearchSettings.texts")
def a_writer_and_the_searches(world):
    tasks = [TASK | {"id": f"t{n}", "prompt": f"{n}: {SHOWN}", "check": {"first_call": "customer"}} for n in range(12)]
    world.write("tasks.yaml", tasks)
    assert "stores the texts" in world.run("ablate", *world.settings(), status=2)
    world.write("conf/variant/plain.yaml", {"only": ["rows", "customer"], "overrides": {"customer": _PLAIN}})
    writer, few = world.helper_as("writer"), "variant=plain"
    world.run(
        "optimize",
        *world.settings(few, *writer, "optimize.texts=customer.description", "optimize.trials=20", "repeats=1"),
        status=None,
    )
    assert world.helper.requests, world.printed[-1]
    world.run(
        "ablate",
        *world.settings(few, "ablate.texts=customer.description", "ablate.trials=20", "repeats=1"),
        status=None,
    )
    assert "Ask it once" in world.run("sql", "--all", "FROM sentences", "--format", "csv"), world.printed[-1]


@covers("draft", "draft --output")
def drafted_tasks(world):
    settings = "tasks=tasks.yaml", REDACT, *SERVER, "only=[rows,customer]", *world.helper_as("writer")
    world.run("draft", *settings, "--output", "drafted.yaml", status=None)
    assert (world.folder / "drafted.yaml").exists(), world.printed[-1]


@covers()
def a_study_in_jobs(world):
    world.study("hydra/launcher=submitit_local")
    assert CUSTOMER in world.sent_to_agent()


@covers()
def a_study_in_batches(world):
    provider = world.enter_context(BatchServer("anthropic", tries_every_tool))
    provider.requests, provider.key = world.agent.requests, MODEL_KEY
    world.write("tasks.yaml", [TASK | {"check": {"first_call": "rows"}}])
    world.study(*provider.settings, "model.batch=true")
    assert provider.sizes and CUSTOMER in world.sent_to_agent()


@covers("serve", "serve --variant-file")
def a_served_variant_and_its_errors(world):
    """Its client is the user's own, and gets the server's true replies. Its complaints are redacted."""
    world.write("broken.py", "import os, sys\nsys.stdin.readline()\nprint(dict(os.environ))")
    arguments = "serve", *SERVER[::2], "server.command=[python,broken.py]", "output.max_chars=10"
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    world.run_apart("-m", "evalkit", *arguments, input=request + "\n")
    variant = world.write("variant.yaml", {"output": {"max_chars": 10}})
    world.run_apart("-m", "evalkit", "serve", "--variant-file", variant, "--", "./none", "--token", LOGGED)


@covers("cancel")
def a_detached_study_and_its_log(world):
    world.study("study=s", "repeats=200", "concurrency=1", "--detach")
    for _ in range(600):
        time.sleep(0.1 * (len(world.agent.requests) < 5))
    world.run("cancel")
    assert world.agent.requests, world.printed


@covers("import --runs")
def runs_from_elsewhere(world):
    messages = [
        {"role": "user", "content": f"{CUSTOMER} has --password {LOGGED}"},
        {"role": "assistant", "content": KEY},
    ]
    logs = {variant: world.write(f"{variant}.json", {"messages": messages}) for variant in "ab"}
    rows = [f"{variant},{CUSTOMER},true,{log},{PASTED}" for variant, log in logs.items()]
    table = world.write("runs.csv", "\n".join(["variant,task,passed,log,tags", *rows]))
    world.run("import", "--runs", table, "--redact", REDACT[8:-1])
    world.run("report")


@covers()
def runs_with_the_logs_of_real_clients(world):
    said = f"{CUSTOMER} has --password {LOGGED} and {PASTED}"
    claude_code = records.session(
        records.user(said),
        *records.call("find", said, is_error=True, arguments={"note": said, "api_key": LOGGED}),
        records.assistant({"type": "thinking", "thinking": said}, said),
        records.result(200, 20, is_error=True, subtype="error_during_execution", result=said),
    )
    codex = [records.CODEX_START, records.event("user_message", message=said), *records.old_codex_call("find", said)]
    rows = [f"variant,task,passed,log,cluster,model,score of {CUSTOMER},{PASTED},note for {CUSTOMER}"]
    for variant, log in {"a": claude_code, "b": codex}.items():
        name = world.write(f"{variant}.jsonl", "\n".join(map(json.dumps, log)))
        rows.append(f"{variant},t,false,{name},{CUSTOMER},{PASTED},1,2,{said}")
    world.run("import", "--runs", world.write("runs.csv", "\n".join(rows)), "--redact", REDACT[8:-1])
    assert world.run("sql", "SELECT output FROM calls", "--format", "csv").count("[secret] has") == 2
    assert "[secret] has" in world.run("explain", "--json", "-")
    world.run("report")


@covers()
def tools_that_are_merged_split_or_behind_a_search(world):
    told = {"file": world.write("told.md", f"For {SHOWN}, with {KEY}.")}
    part = {"description": told, "parameters": {"note": {"description": told}}}
    world.write("conf/variant/merged.yaml", {"merge": {"both": {"tools": ["rows", "fail"], "description": told}}})
    world.write("conf/variant/split.yaml", {"overrides": {"rows": {"split": {"one": part, "two": {}}}}})
    world.write("conf/variant/searched.yaml", {"tool_search": True})
    calls = [
        *(("both", {"action": action, "note": SHOWN}) for action in ("rows", "fail", SHOWN)),
        ("one", {}),
        ("find_tools", {"query": f"rows {SHOWN}"}),
        ("call_tool", {"name": "rows", "arguments": {"note": SHOWN}}),
    ]
    world.agent.policy = script(Say(calls=calls), tries_every_tool)
    world.study("variant=merged,split,searched", "study=s")
    reached = "SELECT DISTINCT tool FROM calls WHERE server_tool = 'rows' AND output LIKE '%[secret]%' ORDER BY 1"
    assert world.run("sql", reached, "--format", "csv").split() == ["tool", "both", "call_tool", "one"]
    world.run("explain", "--json", "-")
    world.run("diff", "--study", "s")
    for variant in ("merged", "split"):
        world.run("export", "--study", "s", "--variant", variant)
    for setting in ("merge.NAME.tools=[rows,fail]", "overrides.rows.split={NAME: {}, two: {}}"):
        world.study(setting.replace("NAME", PASTED), status=2)
    assert "secrets" in world.study("overrides.rows.split={one: {description: {file: .env}}, two: {}}", status=2)


@covers()
def a_live_history_whose_calls_leak_and_fail(world):
    def task(tool):
        return TASK | {"id": tool, "history": [{"user": SHOWN}, {"call": tool, "arguments": {"note": SHOWN}}]}

    world.agent.policy = script(Say("ANSWER: done"))  # nobody could redact an echo of a few letters of a value
    world.write("tasks.yaml", [task(tool) for tool in ("token", "attachment", "fail")])
    world.study("output.max_chars=null,20", status=1)
    assert "Failed for ['[secret]'" in world.run("sql", "SELECT reason FROM trials", "--format", "csv")


@covers(
    *("Suite.setup", "Suite.teardown", "Suite.state", "Suite.mocks", "Suite.only"),
    *("WrittenTask.state", "WrittenTask.mocks", "WrittenTask.only", "TaskServer.set_env", "TaskServer.args"),
    *("Mock.when", "Mock.result", "Mock.error", "Check.command", "ConnectionSettings.outages"),
)
def a_backend_with_values_state_and_mocks(world):
    tell = f"echo $DESK_API_TOKEN $DESK_TEAM $EVALKIT_VALUE_api_token {CUSTOMER}"
    world.write("grade.sh", f"{tell}; exit 1  # {ANSWER}")
    world.write("mocks.yaml", {"customer": [{"when": {"note": ANSWER}, "result": ANSWER}, {"result": SHOWN}]})
    task = TASK | {
        "server": {"set_env": {"DESK_SESSION": "{api_token}"}, "args": ["{api_token}"]},
        "mocks": {"fail": {"error": f"{SHOWN} {KEY}"}},
        "only": ["rows", "customer", "fail", "snoop"],
        "state": tell,
        "check": [{"state": True, "contains": ANSWER}, {"command": "sh grade.sh"}],
    }
    shared = {"setup": f"echo api_token={LOGGED} >> $EVALKIT_VALUES", "teardown": f"{tell}; exit 1", "state": tell}
    world.write("tasks.yaml", shared | {"mocks": "mocks.yaml", "only": ["rows"], "tasks": [task]})
    world.study()
    assert "[secret]" in world.run("sql", "SELECT state, setup_values FROM evidence", "--format", "csv")
    world.study("server.outages=Failed,note", status=None)
    for private in ("grade.sh", "mocks.yaml"):
        world.study(f"files={private}", status=2)
    world.write("tasks.yaml", [TASK | {"setup": f"{tell}; exit 1"}])
    assert "[secret]" in world.study(status=None)


@covers()
def values_with_harmless_names_and_a_commands_measures(world):
    values = f"printf '%s\\n' address=postgres://me:{LOGGED}@db/x who={CUSTOMER} >> $EVALKIT_VALUES"
    verdict = json.dumps({"reason": "%s", "%s": 1, CUSTOMER: 2})
    world.write("grade.sh", f"printf '{verdict}' $EVALKIT_VALUE_address $DESK_API_TOKEN")
    task = TASK | {"prompt": "Look after {who}.", "setup": values, "check": {"command": "sh grade.sh"}}
    world.write("tasks.yaml", [task, task | {"id": "bad", "setup": f"echo {LOGGED} >> $EVALKIT_VALUES"}])
    world.study(status=1)
    assert CUSTOMER in world.sent_to_agent()
    assert "postgres://me:[secret]" in world.run("show", "ask")


@covers("HttpSettings.command")
def an_http_server_for_each_trial(world):
    command = "server.command=[python,desk.py,--port,{port}]"
    world.study("server=http", command, "server.url=http://127.0.0.1:{port}/mcp", SERVER[2])
    assert TEAM in world.sent_to_agent()


@covers("login", "OAuthSettings.client_secret")
def a_server_behind_oauth(world):
    world.monkeypatch.setenv("HOME", str(world.folder.parent))  # where the tokens are kept
    world.monkeypatch.setenv("DESK_ROBOT", OAuthServer.SECRET)
    visit = lambda url: threading.Thread(target=urllib.request.urlopen, args=(url,)).start()  # noqa: E731
    world.monkeypatch.setattr(webbrowser, "open", visit)
    server = world.enter_context(OAuthServer())
    world.agent.policy = script(call("about"), Say("ANSWER: done"))
    address = "server=http", f"server.url={server.url}/mcp"
    world.run("login", f"{server.url}/mcp")
    world.study(*address)
    client = (
        f"server.oauth.issuer={server.url}",
        "server.oauth.client_id=robot",
        "server.oauth.client_secret=DESK_ROBOT",
    )
    world.study(*address, *client)
    assert "for [secret]" in world.sent_to_agent()
    world.run("login", "--logout", f"{server.url}/mcp")
    world.more_secrets += [*server.issued, OAuthServer.SECRET[-12:]]


@covers("preview", mark=pytest.mark.real_clients)
def the_real_clients(world):
    world.write("mine/SKILL.md", SKILL)
    for setup in (CLAUDE_CODE, TOOL_SEARCH):
        steps = setup.call("rows"), setup.call("snoop"), setup.shell(f"env; cat {world.folder}/.env"), "ANSWER: done"
        provider = world.enter_context(Provider(setup, *steps))
        provider.requests, provider.key = world.agent.requests, MODEL_KEY
        options = "driver.server_name=console", "driver.defer=false", "driver.builtin_tools=true"
        world.study(*provider.settings, *options, "skills=mine")
        assert TEAM in json.dumps(provider.requests[-1].body)
        for form in ([], ["--json"]):
            world.run("preview", *world.settings(*provider.settings), *form, status=None)


@covers(mark=pytest.mark.slurm)
def a_study_on_a_cluster(world):
    world.study("hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1", "hydra.launcher.partition=main")
    assert CUSTOMER in world.sent_to_agent()
