"""`evalkit preview`, and lint's limits, against the real clients."""

import json
from functools import partial
from pathlib import Path

import anyio
import pytest

from evalkit.drivers.clients.claude_code import ClaudeCode
from evalkit.drivers.clients.codex import Codex
from evalkit.drivers.clients.driver import make_client
from evalkit.drivers.clients.preview import preview
from evalkit.drivers.clients.program import Program
from evalkit.variants import cuts as limits
from evalkit.variants.cuts import cuts
from evalkit.variants.presentation import Presentation
from tests.drivers.clients.support import CLAUDE_CODE, CODE_MODE, TOOL_SEARCH

pytestmark = pytest.mark.real_clients


def sent_by(setup, presentation, **options):
    kind = Codex if setup.driver == "codex" else ClaudeCode
    client = make_client(kind, {"executable": setup.executable, **options}, "console", setup.model)
    return anyio.run(partial(preview, client, Program.of(client, Path()), presentation, Path()))


def tool(name, description="Does it.", **properties):
    return {"name": name, "description": description, "inputSchema": {"type": "object", "properties": properties}}


def test_codex_drops_the_parameter_texts_of_baseline_and_keeps_those_of_terse(cli, project):
    status, printed = cli("preview", "variant=baseline,terse", *CODE_MODE.settings)
    assert status == 1
    assert f"baseline: {limits.CODEX} (gpt-6.3-astra) drops 12 texts" in printed
    assert f"terse: {limits.CODEX} (gpt-6.3-astra) keeps every text." in printed
    assert "send.timeout_ms description: dropped" in printed and "[-Wait for output" in printed
    assert "Dropped from the schemas: default, format" in printed
    assert not list(project.iterdir())


def test_variants_that_differ_in_a_dropped_text_reach_the_model_identical(cli):
    model = "model=openai", "model.name=gpt-5.5"
    settings = "tool.parameters.sql.description=One,Two", *TOOL_SEARCH.settings, *model
    assert "reach the model identical" in cli("preview", *settings)[1]
    status, printed = cli("preview", *settings, "driver.max_schema_bytes=20000")
    assert status == 0 and "identical" not in printed


def test_claude_code_keeps_all_of_baseline(cli):
    status, printed = cli("preview", "--json", *CLAUDE_CODE.settings)
    sent = json.loads(printed.splitlines()[0])
    assert (status, sent["lost"], sent["mode"]) == (0, [], "search")
    assert sent["first"]["tools"] == [{"name": "send", "inputSchema": {}}]


def test_an_alias_for_a_model_is_refused(cli):
    status, printed = cli(*CLAUDE_CODE.settings, "model=anthropic", "model.name=haiku", "--dry-run")
    assert status == 2 and "Write model.name=claude-haiku" in printed


@pytest.mark.parametrize("defer", [True, False])
@pytest.mark.parametrize("setup", [CODE_MODE, TOOL_SEARCH, CLAUDE_CODE], ids=lambda setup: setup.model)
def test_no_loss_is_reported_of_many_tools_with_odd_names_and_texts(setup, defer):
    odd = {"type": "string", "description": 'Two\nlines */ "quoted"  <b> & é\n\n- item'}
    tools = [tool(f"tool.{number}", f"Does {number}.", text=odd) for number in range(30)]
    tools += [tool("a-b", "One."), tool("a_b", "Another."), tool("n" * 100, "Long."), tool("blank", "")]
    presentation = Presentation("Use <these> & more.\n\n## Second\nline", tools)
    sent = sent_by(setup, presentation, defer=defer)
    assert sent["mode"] == (setup.mode if defer else "up front")
    assert cuts(presentation, sent) == []


@pytest.mark.parametrize("setup", [CODE_MODE, TOOL_SEARCH], ids=lambda setup: setup.model)
def test_lints_limits_for_codex(setup):
    def sized(name, size):
        made = tool(name, text={"type": "string", "description": "é", "default": "x" * 99, "title": "Text"})
        padding = size - limits.codex_schema_bytes(made["inputSchema"])
        made["inputSchema"]["properties"]["text"]["description"] += "x" * padding
        return made

    tools = [sized("fits", limits.CODEX_SCHEMA_BYTES), sized("over", limits.CODEX_SCHEMA_BYTES + 1)]
    presentation = Presentation("i" * (limits.CODEX_SUMMARY + 1), tools)
    sent = sent_by(setup, presentation)
    assert sent["client"] == limits.CODEX
    assert [cut.part for cut in cuts(presentation, sent)] == ["over.text description"]
    assert sent["first"]["instructions"] == "i" * (limits.CODEX_SUMMARY - 3) + "..."
    assert [finding.partition(" has ")[0] for finding in limits.past_limits(presentation)] == [
        "the instructions' first line",
        "the schema of over",
    ]


@pytest.mark.parametrize("defer", [True, False])
def test_lints_limits_for_claude_code(defer):
    most = limits.CLAUDE_CODE_CUT_AFTER_SEARCH if defer else limits.CLAUDE_CODE_CUT
    longest = "n" * (128 - len("mcp__console__"))
    tools = [tool(longest, "d" * most), tool("over", "d" * (most + 1)), tool(f"{longest}n")]
    presentation = Presentation("i" * (limits.CLAUDE_CODE_CUT + 1), tools)
    sent = sent_by(CLAUDE_CODE, presentation, defer=defer)
    assert sent["client"] == limits.CLAUDE_CODE
    assert {cut.part: cut.after for cut in cuts(presentation, sent)} == {
        "instructions": "i" * limits.CLAUDE_CODE_CUT + "… [truncated]",
        "over description": "d" * most + "… [truncated]",
        f"{longest}n description": None,
        f"{longest}n": None,
    }
