import json
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters, stdio_client

from evalkit.errors import EvalkitError
from evalkit.servers.console.runtimes import find_console
from tests.support.model_servers import ModelServer, Say, call, script
from tests.support.trials import column, task


def test_the_first_script_is_sent_as_written(run, write_tasks, capsys):
    timed = task("timed", {"python": "x = 42", "timeout_ms": 30000}, "x")
    timed["scripts"].append([{"send": {"python": "42"}}])
    results = run(write_tasks(timed), "+experiment=hide_timeout", "driver=replay")
    assert column(results, "status") == ["passed", "failed"]
    assert column(results, "outcome", "calls", "variant, step") == ["ok", "ok", "rejected_hidden", "exception"]
    assert "`timeout_ms` is hidden" in capsys.readouterr().out


@pytest.mark.suite
def test_a_models_calls_are_replayed_under_other_variants(run, write_tasks):
    turns = call("send", python="x = 42", timeout_ms=30000), call("send", pyhton="x"), call("send", python="x")
    with ModelServer("compatible", script(*turns, Say("ANSWER: 42"))) as server:
        run(write_tasks(task()), *server.settings, "study=model")
    results = run("+experiment=hide_timeout", "driver=replay", "replay.study=model")
    assert column(results, "status") == ["passed", "failed"]
    assert column(results, "changed", "calls", "variant, step") == [False, False, False, True, False, True]
    assert column(results, "changed_outputs") == [0, 2]


@pytest.mark.suite
def test_a_recording_of_real_use_is_replayed(run, project, tmp_path):
    (project / "n.txt").write_text("42")
    config = {"python": sys.prefix, "cache": "host", "r": {"resolution": "disabled"}}
    (tmp_path / "console.json").write_text(json.dumps(config))

    async def use_console():
        arguments = ["serve", "--config-file", str(tmp_path / "console.json")]
        env = {"HOME": str(tmp_path), "MCP_CONSOLE_HOME": str(tmp_path / "console"), "PATH": ""}
        server = StdioServerParameters(command=str(find_console()), args=arguments, env=env)
        with (tmp_path / "log").open("w") as log:
            async with Client(stdio_client(server, log), mode="legacy") as client:
                for cell in ({"python": "open('n.txt').read()"}, {"sql": "SELECT 1"}, {"python": "object()"}):
                    await client.call_tool("send", cell)

    anyio.run(use_console)
    (log,) = tmp_path.rglob("events.jsonl")
    log.write_bytes(log.read_bytes() + b'{"event": "tool_ca')
    settings = "driver=replay", f"replay.recording={tmp_path / 'console'}", "replay.files=n.txt"
    results = run(*settings, "languages=[python,sql],python")
    assert column(results, "task") == [log.parents[1].name] * 2
    assert column(results, "status") == ["passed", "failed"]
    assert column(results, "changed", "calls", "variant, step") == [False, False, False, False, True, False]

    log.write_bytes(b"{}\nnot JSON\n")
    with pytest.raises(EvalkitError, match=r"events\.jsonl, line 2"):
        run(*settings)
