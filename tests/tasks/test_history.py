"""Tasks that start in mid-conversation, or replace the instruction."""

import json

import pytest

from evalkit.errors import EvalkitError
from evalkit.tasks.task import INSTRUCTION
from tests.support.model_servers import PROVIDERS, ModelServer, Say, call

ASKED = {"user": "What is in ticket 7?"}
LOOKED = {"call": "peek", "arguments": {"id": 7}, "result": "The printer jams."}
TURNS = [ASKED, {"assistant": "Let me look."}, LOOKED]
CHAT_COMPLETIONS = [
    {"role": "user", "content": ASKED["user"]},
    {
        "role": "assistant",
        "content": "Let me look.",
        "tool_calls": [{"id": "a", "type": "function", "function": {"name": "peek", "arguments": '{"id": 7}'}}],
    },
    {"role": "tool", "tool_call_id": "a", "content": LOOKED["result"]},
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": ASKED["user"]}]},
    {"type": "reasoning", "summary": []},
    {"role": "assistant", "content": [{"type": "output_text", "text": "Let me look."}]},
    {"type": "function_call", "call_id": "a", "name": "peek", "arguments": '{"id": 7}'},
    {"type": "function_call_output", "call_id": "a", "output": LOOKED["result"]},
]
ANTHROPIC = [
    {"role": "user", "content": ASKED["user"]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hm."},
            {"type": "text", "text": "Let me look."},
            {"type": "tool_use", "id": "a", "name": "peek", "input": {"id": 7}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": LOOKED["result"]}]},
]


def written(turns):
    return [turn.model_dump(exclude_defaults=True) for turn in turns]


@pytest.mark.parametrize("messages", [CHAT_COMPLETIONS, RESPONSES, ANTHROPIC])
@pytest.mark.parametrize(
    ("mapping", "more", "prompt"),
    [
        ("prompt: '{{chat}}'", [], ASKED["user"]),
        ("prompt: '{{chat}}'", [{"role": "user", "content": "Close it."}], "Close it."),
        ("history: '{{chat}}', prompt: Close it.", [], "Close it."),
    ],
)
def test_a_tables_chat_messages_become_the_history(load, tmp_path, messages, mapping, more, prompt):
    chat = [{"role": "system", "content": "Be brief."}, *messages, *more]
    (tmp_path / "t.jsonl").write_text(json.dumps({"chat": chat}))
    (task,) = load(f"task: {{{mapping}, check: {{first_call: none}}}}", data=tmp_path / "t.jsonl")
    assert (task.system, task.prompt) == ("Be brief.", prompt)
    assert written(task.opening) == TURNS + ([{"user": prompt}] if prompt == "Close it." else [])


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({}, "prompt: is required"),
        ({"history": [ASKED, {"assistant": "No."}]}, "prompt: is required"),
        ({"history": [LOOKED]}, "first turn must be the user's"),
        ({"history": [ASKED, {"call": "peek", "result": None}]}, "needs its result"),
        ({"history": [ASKED, LOOKED | {"expect": {"contains": "jams"}}]}, "expect is for a call that is really made"),
        ({"history": [ASKED, {"call": "peek"}], "only": "close"}, "`only` leaves it out"),
        ({"history": [ASKED | {"assistant": "No."}], "prompt": "p"}, "one of user, assistant and call"),
    ],
)
def test_a_history_that_cannot_be_sent_is_refused(load, task, message):
    with pytest.raises(EvalkitError, match=message):
        load(json.dumps({"id": "t", "check": {"first_call": "none"}} | task))


def test_history_and_instruction_are_part_of_a_task(load):
    plain = {"id": "t", "prompt": "p", "check": {"first_call": "none"}}
    changes = [{}, {"history": TURNS}, {"history": [ASKED]}, {"instruction": ""}, {"instruction": "Ask first."}]
    assert len({str(load(json.dumps(plain | change))[0].parts()) for change in changes}) == len(changes)


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.suite
def test_the_model_goes_on_from_the_history_as_its_variant_shows_it(run, write_tasks, provider):
    closing = {"first_call": {"tool": "close", "arguments": {"id": 7}}}
    tasks = write_tasks(
        {"id": "asks", "history": TURNS, "instruction": "Ask before closing.", "check": {"first_call": "none"}},
        {"id": "closes", "history": [*TURNS, {"assistant": "It jams."}], "prompt": "Close it.", "check": closing},
    )

    def policy(request):
        return Say("Shall I close it?") if "Ask before" in request.system else call("close", id=7)

    with ModelServer(provider, policy) as server:
        results = run(*server.settings, tasks, "server=helpdesk", "overrides.peek.name=read_ticket")

    assert [(row["status"], row["turns"]) for row in results.rows("FROM trials")] == [("passed", 1)] * 2
    assert sorted(INSTRUCTION in request.system for request in server.requests) == [False, True]
    for request in server.requests:
        assert (request.refused, request.results) == (None, [LOOKED["result"]])
        assert "peek" not in json.dumps(request.body.get("messages") or request.body["input"])
