"""What needs no real client: settings, cuts, lint's limits, and the sandbox and gateway around a stand-in."""

import json
import socket
from dataclasses import asdict
from functools import partial
from pathlib import Path

import anyio
import pytest

from evalkit.blame import Event, Incident
from evalkit.drivers.clients.claude_code import ClaudeCode
from evalkit.drivers.clients.driver import ClaudeCodeDriver, CodexDriver, make_client
from evalkit.drivers.clients.program import Confinement, Program, run_client
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.sandbox.workspace import new_workspace
from evalkit.variants.cuts import cuts, describe_cuts, dropped_keywords, past_limits
from evalkit.variants.presentation import Presentation

# Asks the gateway with and without its key, and tries a port outside the sandbox, whose number is the prompt.
_PROBE = """#!/bin/bash
ask() {
  exec 3<>/dev/tcp/127.0.0.1/"${ANTHROPIC_BASE_URL##*:}"
  printf 'POST %s HTTP/1.1\\r\\nhost: here\\r\\nx-api-key: %s\\r\\ncontent-length: 2\\r\\n\\r\\n{}' "$1" "$2" >&3
  read -r _ status _ <&3 && echo -n "$status"
}
outside=$( (: </dev/tcp/127.0.0.1/"$(cat)") 2>/dev/null && echo true || echo false)
statuses="$(ask /mcp wrong), $(ask /v1/messages wrong), $(ask /v1/messages "$ANTHROPIC_API_KEY")"
echo '{"type": "result", "statuses": ['"$statuses"'], "outside": '"$outside"'}'
"""


class Listener:
    def __init__(self):
        self.presentation, self.requests, self.events = Presentation(None, []), [], []

    async def reply(self, request, headers):
        self.requests.append(headers)
        return {}

    def hear(self, event):
        self.events.append(event)


def run_stand_in(folder, script, prompt=""):
    (folder / "client").write_text(script)
    (folder / "client").chmod(0o755)
    client, listener = make_client(ClaudeCode, {"executable": "./client"}, "console", None), Listener()
    with new_workspace() as workspace, new_workspace() as home:
        place = Confinement(workspace, home, Privacy.of((), folder))
        anyio.run(partial(run_client, client, Program.of(client, folder), place, listener, system="", prompt=prompt))
    return listener


def presented(instructions="Use it.", description="Finds.", **schema):
    return Presentation(instructions, [{"name": "find", "description": description, "inputSchema": schema}])


def test_a_client_reaches_only_its_gateway_which_wants_its_key(project):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        listener = run_stand_in(project, _PROBE, prompt=str(outside.getsockname()[1]))
    assert listener.events == [{"type": "result", "statuses": [401, 401, 200], "outside": False}]
    assert listener.requests == [{}]  # neither the key nor the connection's headers are passed on


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo broken >&2; exit 3", "exit status 3: it gave no result; broken"),
        (f"echo '{json.dumps(dict(type='result', subtype='success', is_error=True, result='No.'))}'", "status 0: No."),
    ],
)
def test_a_crash_or_a_failure_called_success_is_an_error(project, script, said):
    with pytest.raises(Incident, match=said) as raised:
        run_stand_in(project, f"#!/bin/sh\n{script}")
    assert raised.value.event is Event.UNKNOWN


@pytest.mark.parametrize(
    ("kind", "model", "options", "said"),
    [
        (CodexDriver, {"provider": "anthropic"}, {}, "only the API of model=openai"),
        (CodexDriver, {"adapt": {"drop_images": True}}, {}, "model.adapt cannot take effect"),
        (CodexDriver, {}, {"server_name": "a.b"}, "driver.server_name takes"),
        (CodexDriver, {}, {}, "npm install --global @openai/codex"),
        (ClaudeCodeDriver, {"provider": "anthropic"}, {"max_schema_bytes": 9}, "unknown key 'max_schema_bytes'"),
    ],
)
def test_settings_that_cannot_work_are_refused(kind, model, options, said):
    settings = ModelSettings(**{"provider": "openai", "name": "model"} | model)
    with pytest.raises(EvalkitError, match=said):
        kind(settings, Path(), executable="/absent/client", **options)


def test_preview_says_which_client_or_model_is_missing(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, printed = cli("preview")
    assert status == 2 and "npm install --global @anthropic-ai/claude-code" in printed
    status, printed = cli("preview", "driver=codex,claude_code", "model=openai", "model.name=gpt-5.5")
    assert status == 2 and "Claude Code needs model=anthropic" in printed


def test_cuts_are_the_texts_that_are_lost():
    query = {"type": "string", "title": "Query", "default": "", "description": "The\nwords."}
    advertised = presented(properties={"query": query, "page": {"description": "From 1."}})
    kept = {"query": {"type": "string", "description": "The words. Optional."}, "page": {}}
    sent = {"received": asdict(presented("Use", properties=kept))}
    said = "drops find.page description; cuts instructions from 7 to 3 characters"
    assert describe_cuts(cuts(advertised, sent)) == said
    assert dropped_keywords(advertised, sent) == ["default", "title"]
    assert cuts(advertised, {"system": "", "tools": []}) == cuts(advertised, None) == []


def test_a_text_that_moves_within_the_schema_is_not_lost():
    properties = {"id": {"description": "Its number."}}
    sent = {"received": asdict(presented(properties=properties))}
    assert cuts(presented(anyOf=[{"properties": properties}]), sent) == []


def test_limits_name_their_client_and_count_as_it_does():
    assert not list(past_limits(presented("i\n" * 2048, "d" * 4096, properties={"a": {"default": "x" * 6000}})))
    (finding,) = past_limits(presented(description="🙂" * 2049))
    assert "has 4,098 characters; Claude Code 2.1.358 cuts it at 4,096" in finding
    (finding,) = past_limits(presented(properties={"a": {"description": "x" * 5000}}))
    assert "above 5,000, Codex 0.177.4 drops every parameter's description" in finding
