"""What a variant adds, inside the real clients: files and skills, and `evalkit serve`."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from evalkit.drivers.clients.base import URL
from evalkit.drivers.clients.claude_code import ClaudeCode
from evalkit.drivers.clients.codex import Codex
from evalkit.drivers.clients.driver import make_client
from tests.drivers.clients.support import CLAUDE_CODE, TOOL_SEARCH, Provider, last_result
from tests.servers.projects import write
from tests.servers.test_proxy import entry_of
from tests.support.model_servers import KEY

pytestmark = pytest.mark.real_clients
each_client = pytest.mark.parametrize("setup", [TOOL_SEARCH, CLAUDE_CODE], ids=lambda setup: setup.driver)
TASK = {"id": "t", "prompt": "Go.", "check": {"contains": "Done"}}


@each_client
def test_a_client_finds_a_variants_guide_and_skill(run, write_tasks, project, setup):
    write(project / "guide.md", "Always count twice.")
    write(project / "sums/SKILL.md", "---\nname: sums\ndescription: Adds up long columns.\n---\nUse bc.")
    with Provider(setup, "Done.") as provider:
        files = "files={AGENTS.md: guide.md, CLAUDE.md: guide.md}"
        results = run(*provider.settings, write_tasks(TASK), "server=shell", files, "skills=sums", "system=Be calm.")
    assert results.trials.passed.all(), results.trials.reason[0]
    skill = "sums/SKILL.md" if setup.driver == "codex" else "Adds up long columns."  # Codex leaves out the description
    for text in ("Always count twice.", skill, "Be calm."):
        assert text in json.dumps(provider.requests[0].body)


@each_client
def test_a_client_gets_through_serve_what_a_trials_model_got(run, cli, write_tasks, tmp_path, setup):
    steps = (
        setup.search(),
        setup.call(python="print([{'id': 1, 'to': 'é'}].__repr__().replace(chr(39), chr(34)))"),
        "Done.",
    )
    with Provider(setup, *steps) as provider:
        run(*provider.settings, write_tasks(TASK), "output.format=csv", "study=s")
        in_trial = last_result(provider.requests[-1])
        provider.requests.clear()
        run_client_on(
            entry_of(cli, "--study=s", f"--variant-file={tmp_path}/v.yaml"), setup, provider, tmp_path / "home"
        )
    after_codex_clock = [text.rpartition("Output:")[2] for text in (in_trial, last_result(provider.requests[-1]))]
    assert after_codex_clock[0] == after_codex_clock[1]
    assert json.dumps("id,to\n1,é").strip('"') in in_trial


@each_client
@pytest.mark.parametrize("form", ["merged", "searched"])
def test_a_client_uses_a_merged_and_a_searched_server_through_serve(cli, tmp_path, setup, form):
    if form == "merged":
        settings, tools = ["merge.tickets.tools={show: peek, solve: close}"], ["tickets"]
        calls = [setup.call("tickets", action="solve"), setup.call("tickets", action="solve", id=7)]
        expected = ["give `id`", "solved"]
    else:
        settings, tools = ["tool_search=true"], ["find_tools", "call_tool"]
        run_it = setup.call("call_tool", name="close", arguments={"id": 7})
        calls, expected = [setup.call("find_tools", query="close a ticket"), run_it], ["inputSchema", "solved"]
    if setup.driver == "codex":
        search = setup.search() | {"arguments": {"query": " ".join(tools)}}
    else:
        search = setup.function(
            "ToolSearch", {"query": "select:" + ",".join(f"mcp__console__{each}" for each in tools)}
        )
    real = shlex.join([sys.executable, "-c", "from evalkit.servers.helpdesk import serve; serve()"])
    entry = entry_of(cli, "server=helpdesk", f"--command={real}", *settings, f"--variant-file={tmp_path}/v.yaml")
    with Provider(setup, search, *calls, "Done.") as provider:
        run_client_on(entry, setup, provider, tmp_path / "home")
    for request, word in zip(provider.requests[-2:], expected, strict=True):
        assert word in last_result(request)


@each_client
def test_under_a_client_a_search_is_not_the_first_call(run, cli, write_tasks, setup):
    task = TASK | {"check": {"first_call": {"tool": "close", "arguments": {"id": 7}}}}
    calls = setup.call("find_tools", query="close"), setup.call("call_tool", name="close", arguments={"id": 7})
    with Provider(setup, *json.loads(json.dumps(calls).replace("console", "helpdesk")), "Done.") as provider:
        results = run(*provider.settings, write_tasks(task), "server=helpdesk", "tool_search=true")
    assert results.rows("SELECT passed, calls, searches FROM trials") == [{"passed": True, "calls": 1, "searches": 1}]
    status, printed = cli(
        "preview", "server=helpdesk", "merge.t.tools=[peek,close]", "tool_search=[t]", *setup.settings
    )
    assert (status, "keeps every text" in printed) == (0, True)


def run_client_on(entry, setup, provider, home):
    """As a trial starts it, but with this stdio server and provider in place of evalkit's gateway."""
    home.mkdir()
    client = make_client(Codex if setup.driver == "codex" else ClaudeCode, {}, "console", setup.model)
    launch, address = client.launch(home, KEY, "", resumes=False), provider.base_url.removesuffix("/v1")
    if setup.driver == "codex":
        config = home / ".codex/config.toml"
        lines = [
            line
            for line in config.read_text().splitlines()
            if not line.partition("console.")[2].startswith(("url", "bearer"))
        ]
        lines += [f"mcp_servers.console.{key} = {json.dumps(value)}" for key, value in entry.items()]
        config.write_text("\n".join(lines).replace(URL, address))
    else:
        write(home / "mcp.json", {"mcpServers": {"console": entry}})
    variables = {name: value.replace(URL, address) for name, value in launch.variables.items()}
    environment = variables | {"HOME": str(home), "PATH": os.environ["PATH"]}
    command = [setup.executable, *launch.arguments]
    subprocess.run(command, input=b"Go.", env=environment, cwd=home, timeout=120, check=True)
