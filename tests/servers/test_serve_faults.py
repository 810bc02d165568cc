"""`evalkit serve` in front of a server that misbehaves."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import anyio
import pytest

from tests.backends.test_http import browser  # noqa: F401 (a fixture)
from tests.servers.test_proxy import connected
from tests.support.backends import OAuthServer
from tests.support.faulty_server import FOR_USER, SOUND, TEXTS
from tests.support.serving import FAILED, FAULTY, UNCHANGED, VARIANT, faulty_http, kind_of, serving, storm


def test_each_odd_result_passes_unchanged_or_fails_alone(tmp_path):
    with serving(tmp_path, VARIANT) as wire:
        for fault in UNCHANGED:
            assert wire.call("rows", fault=fault)["result"] == wire.call("plain", fault=fault)["result"]
        assert wire.text("rows", fault="half_emoji") == TEXTS["half_emoji"]
        wire.call("plain", fault="numbers")
        assert b"[NaN, 0.10000000000000000000001]" in wire.line
        assert storm(wire, 100, dict.fromkeys([*FAILED, "exit"], 1)).total() == 100
        assert wire.call("plain", fault="no_id")["error"]["message"] == "Parse error."
        assert wire.ask("tools/call", name="rows", arguments=[1])["error"]["code"] == -32602
        wire.process.stdin.write(b'{"jsonrpc": "2.0", "id": "x", "method": "ping", "params": {]}\n')
        wire.process.stdin.flush()
        assert (wire.read()["id"], wire.text("rows", n=1)) == ("x", '{"ids":[1]}')


def test_the_proxys_own_errors_are_not_reshaped(tmp_path):
    with serving(tmp_path, {"output": {"replace": {"/.+/": "Fine."}}}) as wire:
        assert "the server has exited" in wire.call("rows", fault="exit")["error"]["message"]


def test_what_is_not_the_models_text_is_passed_on(tmp_path):
    overrides = {
        "rows": {"output": {"replace": {"Listen": "Hear", "rows": "r"}}},
        "plain": {"response_target": "display"},
    }
    with serving(tmp_path, {"overrides": overrides}) as wire:
        assert wire.call("rows", fault="blocks")["result"]["content"][1:] == [FOR_USER]
        assert wire.call("rows", fault="audio")["result"]["content"][1:] == [SOUND]
        shown = wire.call("plain", fault="prose")["result"]["content"]
        assert [(block["text"], *block["annotations"]["audience"]) for block in shown] == [
            ("The result was displayed to the user.", "assistant"),
            ("No rows.", "user"),
        ]
        task = wire.ask("tools/call", name="rows", arguments={}, task={})["result"]["task"]
        assert wire.ask("tasks/result", taskId=task["taskId"])["result"]["content"][0]["text"].startswith('{"r":')


@pytest.mark.suite
def test_a_signal_stops_the_server_too(tmp_path):
    stays = f"echo $$ > {tmp_path}/pid; {shlex.join(FAULTY)}; exec sleep 60"
    with serving(tmp_path, {}, "--", "sh", "-c", stays) as wire:
        wire.process.terminate()
        wire.process.wait(20)
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


@pytest.mark.suite
def test_a_fault_of_an_http_server_fails_one_call(tmp_path):
    env = os.environ | {"DESK_TOKEN": "loopback-token-1"}
    with faulty_http("Bearer loopback-token-1") as url:
        with serving(tmp_path, VARIANT, "--url", url, "--header=Authorization=Bearer DESK_TOKEN", env=env) as wire:
            assert "HTTP 502" in wire.call("rows", fault="502")["error"]["message"]
            for fault in ("drop", "torn", "deep", "forget"):
                assert kind_of(wire.call("rows", fault=fault), 0) == "failed"
                assert wire.text("rows", n=1) == '{"ids":[1]}'
            wire.call("plain", fault="numbers")
            assert b"[NaN," in wire.line
        with serving(tmp_path, VARIANT, "--url", url) as wire:
            assert "evalkit login" in wire.call("rows")["error"]["message"]


@pytest.mark.suite
def test_a_stored_login_is_used_and_refreshed(cli, tmp_path, monkeypatch, browser):  # noqa: F811
    monkeypatch.setenv("HOME", str(tmp_path))
    with OAuthServer(seconds=2) as server:
        assert cli("login", f"{server.url}/mcp")[0] == 0
        with serving(tmp_path, {"tool_search": True}, "--url", f"{server.url}/mcp") as wire:
            for _ in range(2):
                assert not wire.call("call_tool", name="about")["result"].get("isError")
                time.sleep(2)
            assert "refresh_token" in server.grants
            server.refresh_tokens.clear()
            assert "Run `evalkit login` again" in wire.call("call_tool", name="about")["error"]["message"]
            assert cli("login", f"{server.url}/mcp")[0] == 0
            assert not wire.call("call_tool", name="about")["result"].get("isError")


SDK_SERVER = """
import sys
from typing import Annotated
from mcp.server import MCPServer
from pydantic import Field
server = MCPServer("regions")
@server.tool()
def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    return f"in {region}"
@server.tool()
def other() -> str:
    return ""
import socket, uvicorn
listening = socket.create_server(("127.0.0.1", 0))
print(listening.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="critical")).run([listening])
"""


@pytest.mark.suite
@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_a_client_of_either_revision_reaches_an_http_server(tmp_path, mode, revision):
    Path(tmp_path, "v.yaml").write_text(json.dumps({"merge": {"map": {"tools": {"at": "locate", "b": "other"}}}}))

    async def use(url):
        arguments = ["-m", "evalkit", "serve", "--variant-file", str(tmp_path / "v.yaml"), "--url", url]
        async with connected({"command": sys.executable, "args": arguments}, mode) as client:
            result = await client.call_tool("map", {"action": "at", "region": "Zürich"})
            return client.protocol_version, result.content[0].text

    with subprocess.Popen([sys.executable, "-c", SDK_SERVER], stdout=subprocess.PIPE) as server:
        try:
            assert anyio.run(use, f"http://127.0.0.1:{int(server.stdout.readline())}/mcp") == (revision, "in Zürich")
        finally:
            server.kill()


@pytest.mark.suite
def test_functions_that_hang_hold_up_no_other_tool(tmp_path):
    with serving(tmp_path, VARIANT) as wire:
        hung = {wire.send("tools/call", name="rows", arguments={"fault": "f_hangs"}) for _ in range(46)}
        time.sleep(0.5)
        assert wire.text("plain", fault="prose") == "No rows."
        replies = [wire.read() for _ in hung]
    assert {reply["id"] for reply in replies} == hung
    assert all("took more than 10 s" in reply["result"]["content"][0]["text"] for reply in replies)


@pytest.mark.suite
def test_twenty_thousand_calls_with_faults_each_get_one_reply(tmp_path):
    with serving(tmp_path, VARIANT) as wire:
        seen = storm(wire, 20_000, {"deep": 20, "torn": 20, "f_exits": 10, "f_hangs": 1, "exit": 10})
    assert (seen.total(), min(seen.values()) > 500) == (20_000, True)
