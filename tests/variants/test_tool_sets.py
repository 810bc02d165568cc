"""`merge`, `split` and `tool_search`."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from evalkit.errors import EvalkitError
from evalkit.variants.diff import Side, edits
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ToolOverride
from tests.support.attempts import PLAIN
from tests.support.model_servers import PROVIDERS, ModelServer, Say, call, script

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
MERGE = "merge.tickets.tools={show: peek, solve: close, delete: purge}"


def tool(name, properties, required=(), **rest):
    schema = {"type": "object", "properties": properties, "required": list(required), **rest}
    return {"name": name, "description": f"About {name}.", "inputSchema": schema}


def overlay(tools, overrides=(), **choices):
    own = {name: ToolOverride.model_validate(each) for name, each in dict(overrides).items()}
    return Overlay(Presentation(None, tools), replace(PLAIN, overrides=own, choices=choices), "seed")


# Kinds of parameter, each with its valid values. Two tools can mean different things by one name or one reference.
KINDS = [
    (TEXT, {}, st.text(max_size=3)),
    (NUMBER | {"default": 7, "description": "How many."}, {}, st.integers(0, 9)),
    ({"type": ["boolean", "null"]}, {}, st.none() | st.booleans()),
    ({"type": "array", "items": {"enum": ["x", "y"]}}, {}, st.lists(st.sampled_from("xy"), max_size=2)),
    (True, {}, st.sampled_from([None, 1, {"action": "a"}])),
    ({"$ref": "#/$defs/Item"}, {"$defs": {"Item": {"$ref": "#/$defs/Key"}, "Key": TEXT}}, st.just("k")),
    ({"$ref": "#/definitions/Item"}, {"definitions": {"Item": NUMBER}}, st.just(3)),
    (
        {"$ref": "#/$defs/Key"},
        {"$defs": {"Key": {"type": "array", "items": {"$ref": "#/$defs/Key"}}, "Item": {"$ref": "#/$defs/Key"}}},
        st.just([[[]]]),
    ),
]


@st.composite
def tools_with_calls(draw, name):
    """A tool whose first parameter is a choice of `mode`, and a valid call to it."""
    properties, rest, arguments = {"mode": {"enum": ["r", "w"]}}, {}, {"mode": draw(st.sampled_from("rw"))}
    required = ["mode"]
    for parameter in draw(st.lists(st.sampled_from(["id", "name", "arguments", "query"]), unique=True)):
        schema, definitions, values = draw(st.sampled_from(KINDS))
        if definitions.keys().isdisjoint(rest):
            properties[parameter], rest = schema, rest | definitions
            use = draw(st.sampled_from(["required", "given", "left out"]))
            required += [parameter] * (use == "required")
            arguments |= {} if use == "left out" else {parameter: draw(values)}
    rest |= draw(st.sampled_from([{}, {"additionalProperties": False}, {"additionalProperties": True}]))
    if rest.get("additionalProperties"):
        arguments |= {"extra": 1} | ({} if "id" in properties else {"extra2": None})
    return tool(name, properties, required, **rest), arguments


@st.composite
def worlds(draw):
    made = {name: draw(tools_with_calls(name)) for name in "abc"}
    overrides, names, choices = {}, [], {}
    for name in made:
        match draw(st.sampled_from(["plain", "renamed", "split"])):
            case "renamed":
                overrides[name] = {"name": f"new_{name}", "parameters": {"mode": {"name": "how"}}}
            case "split":
                overrides[name] = {"split": {f"{name}_{m}": {"parameters": {"mode": {"value": m}}} for m in "rw"}}
        names += overrides.get(name, {}).get("split", [name])
    merged = draw(st.lists(st.sampled_from(names), unique=True))
    if merged[1:]:
        choices["merge"] = {"one": {"tools": {f"do_{name}": name for name in merged}}}
    choices["tool_search"] = draw(st.sampled_from([None, True, names[:1]]))
    choices["tool_order"] = draw(st.sampled_from([None, "shuffled", "sorted"]))
    tools, calls = [each for each, _ in made.values()], {name: each for name, (_, each) in made.items()}
    return overlay(tools, overrides, **choices), calls


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(worlds())
def test_every_valid_call_survives_the_mapping_there_and_back(world):
    shown, calls = world
    schemas = {each["name"]: each["inputSchema"] for each in shown.presentation.all_tools}
    for name, arguments in calls.items():
        Draft202012Validator(shown.advertised.tool(name)["inputSchema"]).validate(arguments)
        outer, written = shown.as_shown(name, arguments)
        route = shown.route(outer, json.loads(json.dumps(written)))
        assert (route.refusal, route.server_tool, route.sent) == (None, name, arguments)
        Draft202012Validator(schemas[outer]).validate(written)
        if outer == "call_tool":
            Draft202012Validator(schemas[written["name"]]).validate(written["arguments"])
            assert json.loads(shown.route(*route.search).reply.split("\n")[1])["name"] == written["name"]
    assert all(schema.keys().isdisjoint({"anyOf", "oneOf", "allOf"}) for schema in schemas.values())


ISSUES = [
    tool("getIssue", {"id": NUMBER, "full": {"type": "boolean"}}, ["id"]) | {"annotations": {"readOnlyHint": True}},
    tool("dropIssue", {"id": TEXT, "reason": TEXT}, ["id", "reason"]),
    tool("ping", {}),
]
ISSUE = {"issue": {"tools": {"get": "getIssue", "drop": "dropIssue"}}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"id": 1}, "`action` is required. Choose from: get, drop."),
        ({"action": ["get"]}, "`action` cannot be ['get']. Choose from: get, drop."),
        (
            {"action": "drop", "id": "1"},
            "With action=drop, give `reason`. drop takes id (required), reason (required).",
        ),
        (
            {"action": "get", "id": 1, "reason": "x"},
            "With action=get, leave out `reason`. get takes id (required), full.",
        ),
        ({"action": "get", "id": "1"}, "With action=get, `id` does not fit: '1' is not of type 'integer'. get takes"),
    ],
)
def test_a_merged_tool_says_what_does_not_fit_the_action(arguments, message):
    refusal = overlay(ISSUES, merge=ISSUE).route("issue", arguments).refusal
    assert (refusal.message[: len(message)], refusal.outcome) == (message, "rejected_invalid")


def test_a_merged_tool_is_flat_and_no_more_harmless_than_its_worst_action():
    shown = overlay(ISSUES, merge=ISSUE)
    merged, ping = shown.presentation.tools
    assert (ping["name"], merged["inputSchema"]["required"]) == ("ping", ["action", "id"])
    assert merged["inputSchema"]["properties"]["id"] == {"anyOf": [NUMBER, TEXT]}
    assert merged["description"].endswith("- get: About getIssue.\n- drop: About dropIssue.")
    assert (merged["annotations"]["readOnlyHint"], merged["annotations"]["destructiveHint"]) == (False, True)
    assert shown.route("issue", {"action": "get", "id": 1, "reason": None}).sent == {"id": 1}
    assert shown.route("getIssue", {"id": 1}).refusal.outcome == "rejected_hidden"


@pytest.mark.parametrize("hiding", [{"only": ["getIssue"]}, {"overrides": {"dropIssue": {"visible": False}}}])
def test_a_hidden_tool_stays_out_of_reach(hiding):
    assert overlay(ISSUES, merge=ISSUE, **hiding).route("issue", {"action": "drop"}).tool is None
    searched = overlay(ISSUES, tool_search=True, **hiding)
    assert searched.route("call_tool", {"name": "dropIssue"}).refusal.outcome == "rejected_hidden"
    assert "dropIssue" not in searched.route("find_tools", {"query": "drop issue"}).reply


def test_a_search_finds_words_in_names_and_says_how_to_go_on():
    shown = overlay(ISSUES, tool_search=["ping"])
    assert [each["name"] for each in shown.presentation.tools] == ["ping", "find_tools", "call_tool"]
    assert '{"name":"dropIssue"' in shown.route("find_tools", {"query": "drop an issue"}).reply.split("\n")[1]
    assert shown.route("find_tools", {"query": "weather"}).reply.endswith("one of these: getIssue, dropIssue")
    assert shown.route("getIssue", {}).refusal.message.endswith("Run it with call_tool(name, arguments).")
    assert shown.route("call_tool", {"name": "ping"}).refusal.message.endswith("Call it directly.")
    assert shown.route("call_tool", {"name": "getIssue", "id": 1}).refusal.message == "Put `id` inside `arguments`."


def test_a_call_is_never_written_as_a_part_that_would_do_something_else():
    parts = {"purge": {"parameters": {"full": {"value": True}}}}
    shown = overlay(ISSUES, {"getIssue": {"split": parts}})
    assert shown.as_shown("getIssue", {"id": 1, "full": True}) == ("purge", {"id": 1})
    assert [shown.as_shown("getIssue", each)[0] for each in ({"id": 1}, {"id": 1, "full": False})] == ["getIssue"] * 2


@pytest.mark.parametrize(
    ("overrides", "merge", "message"),
    [
        ({}, {"issue": ISSUE["issue"] | {"parameter": "id"}}, "merge.issue.parameter=NAME"),
        ({}, {"ping": ISSUE["issue"]}, "two tools would be named 'ping'"),
        ({}, ISSUE | {"other": {"tools": {"a": "ping", "b": "getIssue"}}}, "getIssue is the tool of two actions"),
        ({"getIssue": {"split": {"a": {}, "b": {}}}}, ISSUE, "name its parts instead: a, b"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, merge, message):
    with pytest.raises(EvalkitError, match=message):
        overlay(ISSUES, overrides, merge=merge)


@pytest.mark.suite
def test_one_suite_runs_under_each_set_and_is_graded_again(run, cli, write_tasks):
    check = {"called": {"tool": "close", "arguments": {"id": 7}}, "not_called": "purge", "max_calls": 1}
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": check, "scripts": [[{"close": {"id": 7}}]]})
    results = run("server=helpdesk", tasks, MERGE, "tool_search=false,true", "study=s")
    assert results.trials.passed.tolist() == [True, True]
    plain, searched = results.trials.sort_values("searches", na_position="first").result_bytes
    assert (searched > plain + 200, " results " in cli("compare")[1]) == (True, True)
    assert set(results.calls.tool) == {"tickets", "call_tool"}
    assert set(zip(results.calls.server_tool, results.calls.server_arguments, strict=True)) == {("close", '{"id":7}')}
    write_tasks({"id": "t", "prompt": "Go.", "check": {"called": check["called"]}, "scripts": [[{"close": {"id": 7}}]]})
    assert cli("regrade", "--study=s")[0] == 0
    assert run("study=s").trials.passed.tolist() == [True, True]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_search_is_not_the_first_call(provider, run, write_tasks):
    tasks = write_tasks(
        {"id": "t", "prompt": "Go.", "check": {"first_call": {"tool": "close", "arguments": {"id": 7}}}}
    )
    solve = Say(calls=[("call_tool", {"name": "tickets", "arguments": {"action": "solve", "id": 7}})])
    with ModelServer(provider, script(call("find_tools", query="solve a ticket"), solve)) as server:
        results = run("server=helpdesk", tasks, MERGE, "tool_search=true", *server.settings)
    assert results.rows("SELECT passed, calls FROM trials") == [{"passed": True, "calls": 1}]
    assert '"name":"tickets"' in server.requests[-1].results[0]


def test_a_forbidden_call_counts_however_it_is_wrapped(run, write_tasks):
    tasks = write_tasks(
        {"id": "t", "prompt": "Go.", "check": {"not_called": {"tool": "purge", "arguments": {"id": 7}}}}
    )
    purge = Say(calls=[("call_tool", {"name": "purge", "arguments": {"id": 7}})])
    with ModelServer("compatible", script(purge, Say("Done."))) as server:
        trials = run("server=helpdesk", tasks, "only=all,[peek]", "tool_search=true", *server.settings).trials
    assert trials.failure.tolist() == ["forbidden_call"] * 2


def test_diff_lint_and_export_see_behind_a_merge_and_a_search(cli):
    assert (
        "merge: peak: the server has no such tool. Did you mean peek?"
        in cli("lint", "server=helpdesk", "merge.t.tools=[peak,close]")[1]
    )
    stale = "overrides.bump.description=Like `peek` but louder"
    assert "peek is not offered" in cli("lint", "server=helpdesk", MERGE, stale, "tool_search=true")[1]
    assert cli("lint", "server=helpdesk", "merge.t.tools=[peek,close]", stale)[0] == 0
    printed = cli("diff", "server=helpdesk", "tool_search=true", "overrides.bump.description=A,B")[1]
    assert ("only prose changes" in printed, "bump description (prose" in printed) == (True, True)
    assert "@@ tickets with action=show calls (schema) @@\n+peek" in cli("export", "server=helpdesk", MERGE)[1]


def test_diff_names_the_tools_that_are_gone_and_shows_the_new_one(cli):
    printed = cli("diff", "server=helpdesk", MERGE)[1]
    assert ("peek" in printed, "peek description" in printed, "tickets description" in printed) == (True, False, True)


def test_a_setting_cannot_name_a_tool_that_comes_later(cli):
    assert "tickets: that tool comes from merge" in cli("lint", "server=helpdesk", MERGE, "only=tickets")[1]


def test_an_export_says_how_each_call_is_mapped_back():
    part = {"parameters": {"reason": {"description": "Why."}}}
    overrides = {
        "getIssue": {"parameters": {"id": {"name": "number"}, "full": {"value": True}}, "response_target": "display"},
        "dropIssue": {"parameters": {"reason": {"name": "why"}}, "split": {"drop": part, "other": {}}},
    }
    shown = overlay(ISSUES, overrides, merge={"m": {"tools": ["getIssue", "drop"]}}, tool_search=["ping"])
    found = edits(Side(shown.advertised), Side(shown.presentation, shown.variant))
    assert {each.change.part: each.change.after for each in found}.items() >= {
        "getIssue.id new name": "number",
        "getIssue.full fixed value": "true",
        "getIssue response_target": "display",
        "drop.reason new name": "why",
        "tools behind find_tools and call_tool": "all but ping",
    }.items()


def test_a_merged_tool_keeps_the_rules_that_a_flat_schema_cannot_hold():
    either = tool("either", {"a": TEXT, "b": TEXT}, oneOf=[{"required": ["a"]}, {"required": ["b"]}])
    shown = overlay([either, tool("free", {}, additionalProperties=TEXT)], merge={"m": {"tools": ["either", "free"]}})
    for wrong in ({}, {"a": "", "b": ""}):
        assert "do not fit together" in shown.route("m", {"action": "either", **wrong}).refusal.message
    assert shown.route("m", {"action": "either", "a": ""}).refusal is None
    assert "free takes parameters of any name." in json.dumps(shown.presentation.tools)


def test_a_search_finds_words_in_a_script_without_spaces():
    tools = [tool("a", {}) | {"description": "チケットを検索します"}, tool("b", {}) | {"description": "删除工单"}]
    replies = [overlay(tools, tool_search=True).route("find_tools", {"query": q}).reply for q in ("検索", "请删除")]
    assert [json.loads(reply.split("\n", 1)[1])["name"] for reply in replies] == ["a", "b"]


def test_a_replay_says_when_only_the_names_differ(run, write_tasks, capsys):
    tasks = [
        {"id": name, "prompt": "Go.", "check": {"called": name}, "scripts": [[{name: {"id": 7}}]]}
        for name in ("close", "purge")
    ]
    results = run("server=helpdesk", write_tasks(*tasks), MERGE, "overrides.purge.visible=false", "driver=replay")
    moved, hidden = results.trials.sort_values("task").reason
    assert moved.endswith("Unknown tool: close (only the names differ: the variant takes this call through tickets)")
    assert hidden.endswith("Unknown tool: purge")
    assert "a replay keeps the names" in capsys.readouterr().out
