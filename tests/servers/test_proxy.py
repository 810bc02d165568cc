import json
import shlex
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client

from tests.support.model_servers import ModelServer, Say, call, script

COMMAND = sys.executable, str(Path(__file__).parents[1] / "support/asking_server.py")
ASKING = "server=stdio", f"server.command=[{','.join(COMMAND)}]"
REAL = f"--command={shlex.join(COMMAND)}"
VARIANT = "overrides.rows.name=table", "overrides.rows.parameters.count.name=n", "overrides.rows.output.format=csv"


def connected(entry, mode="legacy", **options):
    return Client(stdio_client(StdioServerParameters(**entry)), mode=mode, cache=None, **options)


def entry_of(cli, *arguments):
    assert cli("export", *arguments, "--entry", "-o", "entry.json")[0] == 0
    (entry,) = json.loads(Path("entry.json").read_text())["mcpServers"].values()
    return entry


@pytest.mark.suite
def test_it_serves_the_variant_and_passes_on_the_rest(cli, project):
    entry, progress = entry_of(cli, REAL, *ASKING, *VARIANT, "instructions=minimal"), []

    async def agree(context, params):
        return types.ElicitResult(action="accept", content={"sure": True})

    async def note(done, total, message):
        progress.append((done, total))

    async def use():
        async with connected(entry, elicitation_callback=agree) as client:
            assert client.instructions not in (None, "Ask me.")
            table = await client.call_tool("table", {"n": 2}, progress_callback=note)
            assert ([each.text for each in table.content], table.structured_content) == (["id,square\n0,0\n1,1"], None)
            assert (await client.call_tool("rows", {"count": 2})).is_error
            assert (await client.call_tool("delete", {})).content[0].text == "deleted"
            await client.call_tool("unlock", {})
            assert (await client.call_tool("treasure", {})).content[0].text == "42"
            with anyio.move_on_after(0.3):
                await client.call_tool("wait", {})
            with anyio.fail_after(10):
                while (await client.read_resource("notes://cancelled")).contents[0].text != "cancelled: 1":
                    await anyio.sleep(0.05)
            assert (await client.get_prompt("greeting")).messages[0].content.text == "Hello."

    anyio.run(use)
    assert progress == [(1, 2)]
    assert {path.name for path in project.iterdir()} == {"entry.json", "stdio.variant.yaml"}


@pytest.mark.suite
def test_a_stateless_client_gets_what_a_trials_model_got(run, cli, write_tasks):
    with ModelServer("compatible", script(call("table", n=3), Say("Done."))) as server:
        run(
            *ASKING,
            *VARIANT,
            write_tasks({"id": "t", "prompt": "Go.", "check": {"called": "rows"}}),
            *server.settings,
            "study=s",
        )
    assert "server.command, which may lead to a test backend" in cli("serve", "--study=s")[1]
    entry = entry_of(cli, "--study=s", REAL)

    async def use():
        async with connected(entry, mode="auto") as client:
            assert client.session.discover_result is not None
            return (await client.list_tools()).tools, await client.call_tool("table", {"n": 3})

    tools, result = anyio.run(use)
    assert [block.text for block in result.content] == server.requests[-1].results
    assert [tool.input_schema for tool in tools] == [tool["inputSchema"] for tool in server.requests[0].tools[:4]]


def test_it_serves_console(cli):
    entry = entry_of(cli, "hide=timeout_ms", "languages=python", "output.replace={'42': forty-two}")

    async def use():
        async with connected(entry) as client:
            return (await client.list_tools()).tools[0], await client.call_tool("send", {"python": "6 * 7"})

    tool, result = anyio.run(use)
    assert ("timeout_ms" in tool.input_schema["properties"], result.content[0].text.strip()) == (False, "forty-two")
