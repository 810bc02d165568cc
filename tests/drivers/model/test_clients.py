"""What reaches the model: unchanged under `plain`, and less or later under the other clients."""

import json
from dataclasses import replace

import pytest

from evalkit.drivers.base import Answer
from evalkit.errors import EvalkitError
from evalkit.tasks.task import INSTRUCTION
from evalkit.variants.presentation import Presentation
from tests.drivers.model.trials import PROMPT, build_driver, drive
from tests.support.model_servers import ModelServer, Say, answer_with_last_result, call, script

DONE = Say("ANSWER: done")
SCHEMA = {
    "type": "object",
    "properties": {"z": {"$ref": "#/$defs/Z"}, "a": {"type": ["string", "null"], "description": "", "default": None}},
    "$defs": {"Z": {"oneOf": [{"const": "é ${x}"}, {"minimum": 1e-9}], "x-own": True}},
}
TOOLS = [
    {"name": "described", "description": " Two\n\nlines. ", "inputSchema": SCHEMA},
    {"name": "empty", "description": "", "inputSchema": {"type": "object", "properties": {}}},
    {"name": "missing", "inputSchema": {"type": "object", "properties": {}}},
]
ODD = Presentation("First line.\nSecond line.", TOOLS)


def names(request):
    return [tool["name"] for tool in request.tools]


def test_consoles_presentation_arrives_as_advertised(provider):
    with ModelServer(provider, script(call("send"), DONE)) as server:
        _, trial, _ = drive(server)
    advertised = trial.session.presentation
    sent = build_driver(server).sent(advertised)
    for request in server.requests:
        assert json.dumps(request.tools[0]["inputSchema"]) == json.dumps(advertised.tools[0]["inputSchema"])
        assert request.tools[0]["description"] == advertised.tools[0]["description"]
        assert (request.system, request.prompt) == (f"{advertised.instructions}\n\n{INSTRUCTION}", PROMPT)
        assert sent == {"system": request.system, "tools": request.unmarked_tools}


def test_empty_and_missing_descriptions_and_odd_schemas_arrive_unchanged(provider):
    with ModelServer(provider, script(DONE)) as server:
        drive(server, presentation=ODD)
    assert json.dumps(server.requests[0].tools) == json.dumps(TOOLS)


def test_a_server_without_tools_or_instructions(provider):
    with ModelServer(provider, script(DONE)) as server:
        assert drive(server, presentation=Presentation(None, []))[0] == Answer("ANSWER: done")
    assert server.requests[0].system == INSTRUCTION


def test_tools_only_drops_the_instructions():
    with ModelServer("compatible", script(DONE)) as server:
        drive(server, presentation=ODD, client={"name": "tools_only"})
    assert (server.requests[0].system, server.requests[0].tools) == (INSTRUCTION, TOOLS)


def test_a_cut_shortens_the_texts_but_not_the_schema_or_the_answer_rule():
    with ModelServer("compatible", script(DONE)) as server:
        drive(server, presentation=ODD, client={"cut": 4})
    assert server.requests[0].system == f"Firs\n\n{INSTRUCTION}"
    assert server.requests[0].tools == [{**TOOLS[0], "description": " Two"}, *TOOLS[1:]]


@pytest.mark.parametrize(
    ("client", "alike"),
    [({}, False), ({"name": "deferred"}, False), ({"name": "tools_only"}, True), ({"cut": 11}, True)],
)
def test_sent_is_equal_just_when_the_model_cannot_tell_two_variants_apart(client, alike):
    with ModelServer("compatible", script(DONE)) as server:
        driver = build_driver(server, client)
    assert (driver.sent(ODD) == driver.sent(replace(ODD, instructions="First line.\nAnother."))) is alike


def test_a_deferred_tool_must_be_found_before_it_is_called(provider):
    eager = Say(calls=[("search_tools", {"query": "run a calculation"}), ("send", {"python": "1"})])
    steps = [call("send", python="1"), call("search_tools", query="the weather"), call("search_tools"), eager]
    with ModelServer(provider, script(*steps, call("send", python="6 * 7"), answer_with_last_result)) as server:
        end, trial, _ = drive(server, client={"name": "deferred", "summary": 20})

    instructions, first, last = trial.session.presentation.instructions, server.requests[0], server.requests[-1]
    assert end == Answer("ANSWER: 42\n")
    assert instructions[:20] in first.system and instructions[:21] not in first.system
    assert [names(request) for request in server.requests] == [["search_tools"]] * 4 + [["search_tools", "send"]] * 2
    assert last.tools[1]["description"] == trial.session.presentation.tools[0]["description"]
    assert last.results[1].startswith("No tool matches")
    assert last.results[3] == f"Loaded: send\n\n{instructions}"
    assert [made.outcome for made in trial.session.calls] == ["rejected_invalid"] * 3 + ["ok"]
    assert trial.usage.searches == 2


def test_thinking_that_is_bound_to_the_earlier_tools_is_dropped_once_a_search_adds_one():
    steps = [replace(step, reasoning="Hm.") for step in (call("search_tools", query="python"), call("send"), DONE)]
    with ModelServer("anthropic", script(*steps)) as server:
        end, trial, _ = drive(server, client={"name": "deferred"}, turns=3)
    assert (end, trial.usage.turns) == (Answer("ANSWER: done"), 3)
    assert [bool(request.refused) for request in server.requests] == [False, True, False, False]
    assert [message["content"][0]["type"] for message in server.requests[-1].body["messages"][1::2]] == [
        "tool_use",
        "thinking",
    ]


def test_a_wrong_guess_does_not_give_away_a_deferred_tool():
    with ModelServer("compatible", script(call("sent", python="1"), DONE)) as server:
        drive(server, client={"name": "deferred"})
    assert "send" not in json.dumps(server.requests[-1].body)


def test_decoys_compete_and_are_counted():
    with ModelServer("compatible", script(call("calculator", expression="6 * 7"), call("guess"), DONE)) as server:
        _, trial, _ = drive(server, client={"decoys": 2})
    last = server.requests[-1]
    assert names(last) == ["calculator", "send", "run_shell"]
    assert (trial.usage.decoy_calls, [made.tool for made in trial.session.calls]) == (1, ["guess"])
    assert "not available" in last.results[0]


def test_deferred_decoys_are_found_like_any_tool():
    with ModelServer("compatible", script(call("search_tools", query="web"), call("web_search"), DONE)) as server:
        _, trial, _ = drive(server, client={"name": "deferred", "decoys": 8})
    assert (names(server.requests[-1]), trial.usage.decoy_calls) == (["search_tools", "web_search"], 1)
    assert server.requests[-1].results[0] == "Loaded: web_search"


@pytest.mark.parametrize(("client", "name"), [({"decoys": 1}, "calculator"), ({"name": "deferred"}, "search_tools")])
def test_a_clash_of_names_is_refused(client, name):
    with (
        ModelServer("compatible", script(DONE)) as server,
        pytest.raises(EvalkitError, match=f"two tools named '{name}'"),
    ):
        build_driver(server, client).sent(Presentation(None, [{"name": name, "inputSchema": {}}]))
