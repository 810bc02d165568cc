"""Checks on calls, and what they say of the tool that was chosen."""

from types import SimpleNamespace

import pytest

from evalkit.calls import Call, Outcome
from evalkit.errors import EvalkitError
from evalkit.study.preflight import match_checks_to_tools
from tests.support.attempts import PLAIN
from tests.tasks.grading import overlay_of

TOOLS = {
    "find": {
        "properties": {
            "id": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "version": {"type": "string"},
            "open": {"type": "boolean", "default": True},
            "labels": {"type": "array", "items": {"type": "string"}},
            "page": {"$ref": "#/$defs/Page"},
            "links": {"type": "array"},
        },
        "$defs": {"Page": {"type": "object", "properties": {"size": {"type": "integer", "default": 20}}}},
    },
    "list": {},
    "delete": {},
}


def call(tool, outcome=Outcome.OK, **arguments):
    return Call(tool, arguments, outcome, tool)


@pytest.mark.parametrize(
    ("wanted", "given", "modifier", "fits"),
    [
        ("{id: '2'}", {"id": 2}, "", True),
        ("{id: 2}", {"id": "2"}, "", True),
        ("{id: {any_of: [1, 2]}}", {"id": 2}, "", True),
        ("{id: {any_of: [1, 2]}}", {"id": 3}, "", False),
        ("{id: {any_of: [1, 2]}}", {}, "", False),
        ("{id: {any_of: [1], optional: true}}", {}, "", True),
        ("{id: {any_of: [1], optional: true}}", {"id": 3}, "", False),
        ("{id: {any_of: [1], optional: false}}", {}, "", False),
        ("{id: {any_of: [], optional: true}}", {"id": 1}, "", False),
        ("{page: {size: {any_of: [10, 20]}}}", {"page": {}}, "", True),
        ("{labels: [a, {any_of: [b, c]}]}", {"labels": ["a", "c"]}, "", True),
        ("{id: '2'}", {"id": 20}, "", False),
        ("'{\"id\": 2}'", {"id": 2.0}, "", True),
        ("{version: 1.10}", {"version": "1.10"}, "", True),
        ("{version: 1.10}", {"version": "1.1"}, "", False),
        ("{open: 'TRUE'}", {}, "", True),
        ("{open: true}", {"open": False}, "", False),
        ("{open: false}", {}, "", False),
        ("{page: {size: 20}}", {"page": {}}, "", True),
        ("{labels: 'a, 7'}", {"labels": ["a", "7"]}, "", True),
        ("{labels: [a, b]}", {"labels": ["b", "a"]}, "", False),
        ("{labels: [a, b]}", {"labels": ["b", "a"]}, "any_order: true", True),
        ("{labels: [a, a]}", {"labels": ["b", "a"]}, "any_order: true", False),
        ("{links: [{a: 1}, {a: 1, b: 2}]}", {"links": [{"a": 1, "b": 2}, {"a": 1}]}, "any_order: true", True),
        ("{labels: [a]}", {"labels": ["A"]}, "", False),
        ("{labels: [a]}", {"labels": ["A"]}, "ignore_case: true", True),
    ],
)
def test_arguments_are_compared_by_the_schema(graded, wanted, given, modifier, fits):
    pattern = f"{{tool: find, arguments: {wanted}}}"
    result = graded(
        f"{{called: {pattern}, not_called: {pattern}, {modifier}}}", "", [call("find", **given)], tools=TOOLS
    )
    assert [grade["passed"] for grade in result.grades] == [fits, not fits]


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer"},
        {"$ref": "#/properties/a/anyOf/0"},
        {"$ref": "#/$defs/whole%20number"},
        {"$ref": "#whole"},
        {"$ref": "urn:find#/$defs/loop"},
    ],
)
def test_a_check_grades_the_same_through_a_reference(graded, schema):
    definitions = {
        "whole number": {"$anchor": "whole", "type": "integer"},
        "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"type": "integer"}]},
    }
    find = {"$id": "urn:find", "properties": {"a": {"anyOf": [{"type": "integer"}]}, "b": schema}, "$defs": definitions}
    result = graded("{called: {tool: find, arguments: {b: 2}}}", "", [call("find", b="2")], tools={"find": find})
    assert result.grades[0]["passed"]


def test_a_value_that_the_variant_fixes_counts_and_its_default_does_not(graded):
    fixed = {"tools": TOOLS, "overrides": {"find": {"parameters": {"open": {"value": False}}}}}
    for value, status in ((False, "passed"), (True, "failed")):
        check = {"called": {"tool": "find", "arguments": {"open": value}}}
        assert graded(check, "", [call("find")], **fixed).result.status == status


FIND_2 = "{tool: find, arguments: {id: 2, open: true}}"


@pytest.mark.parametrize(
    ("check", "calls", "choice"),
    [
        ("first_call: find", [call("find", Outcome.NOT_EXECUTED)], (None, "find", "find", [])),
        ("first_call: find", [Call("seek", {}, Outcome.NOT_EXECUTED, "find")], (None, "find", "find", [])),
        ("first_call: find", [call("list"), call("find")], ("wrong_tool", "find", "list", None)),
        ("first_call: find", [], ("no_call", "find", None, None)),
        ("first_call: find", [call("find", Outcome.INVALID)], ("wrong_arguments", "find", "find", [])),
        ("first_call: find", [Call("find", {}, Outcome.HIDDEN)], ("wrong_tool", "find", "find (not offered)", None)),
        (f"first_call: {FIND_2}", [call("find", id=3)], ("wrong_arguments", "find", "find", ["id"])),
        ("first_call: none", [], (None, None, None, None)),
        ("first_call: none", [call("list")], ("wrong_tool", None, "list", None)),
        ("first_call: {any_of: [find, none]}", [], (None, None, None, None)),
        ("first_call: {any_of: [find, list]}", [call("list")], (None, "list", "list", [])),
        ("called: {any_of: [find, list], times: 2}", [call("list"), call("find")], (None, "list", "list", [])),
        (f"called: {FIND_2}", [call("find", open=False), call("find")], ("wrong_arguments", "find", "find", ["id"])),
        ("called: [find, list]", [call("list")], ("no_call", "find", None, None)),
        ("called: [find, list]", [call("list"), call("delete")], ("wrong_tool", "find", "delete", None)),
        ("not_called: {any_of: [find, delete]}", [call("delete")], ("forbidden_call", None, "delete", None)),
        ("in_order: [find, delete]", [call("find"), call("list"), call("delete")], (None, None, None, None)),
        ("in_order: [find, delete]", [call("delete"), call("find")], ("wrong_result", None, None, None)),
        ("in_order: [find, find]", [call("find")], ("wrong_result", None, None, None)),
        ("in_order: [find, delete]", [call("find")], ("no_call", None, None, None)),
    ],
)
def test_a_grade_says_which_tool_was_taken_for_which(graded, check, calls, choice):
    result = graded(f"{{{check}}}", "", calls, tools=TOOLS, overrides={name: {} for name in TOOLS})
    grade = result.grades[0]
    assert (grade["failure"], grade["expected_tool"], grade["called_tool"], grade["wrong_arguments"]) == choice
    assert result.result.failure == choice[0]


@pytest.mark.parametrize(
    ("called", "ids", "passed"),
    [
        ("[find, find]", [1], [True, False]),
        ("[find, find]", [1, 1], [True, True]),
        ("[find, find, find]", [1, 1], [True, True, False]),
        (f"[find, {FIND_2}]", [2], [True, False]),
        (f"[find, {FIND_2}]", [2, 1], [True, True]),
        ("[{any_of: [find, list]}, find]", [1], [True, False]),
        (f"[{{tool: find, times: 1}}, {FIND_2}]", [2], [True, True]),
    ],
)
def test_each_entry_of_called_needs_a_call_of_its_own(graded, called, ids, passed):
    result = graded(f"{{called: {called}}}", "", [call("find", id=each) for each in ids], tools=TOOLS)
    assert [grade["passed"] for grade in result.grades] == passed


@pytest.mark.parametrize(("second", "failure"), [('{"id": 2}', "forbidden_call"), ('{"id": 3}', None), ("{", None)])
def test_a_forbidden_call_counts_in_the_reply_that_holds_the_first_call(graded, second, failure):
    written = [{"tool": "list", "arguments": ""}, {"tool": "seek", "arguments": second}]
    result = graded(
        {"first_call": "list", "not_called": {"tool": "find", "arguments": {"id": 2}}},
        calls=[call("list", Outcome.NOT_EXECUTED)],
        transcript=[{"role": "assistant", "text": "", "calls": written}],
        tools=TOOLS,
        overrides={"find": {"name": "seek"}},
    )
    assert result.result.failure == failure


def test_a_call_that_returned_an_error_says_so(judge):
    failed = Call("write", {}, Outcome.EXCEPTION, "write", output="disk full", is_error=True)
    assert judge("{called: write}", calls=[failed]).reason == "called write, which returned an error: 'disk full'"


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("check: {first_call: a, number: 1}", "number cannot work beside it"),
        ("check: [{first_call: a}, {file: x}]", "file cannot work beside it"),
        ("check: {first_call: a}\nfollowups: More.", "followups cannot work beside it"),
        ("check: [{first_call: a}, {first_call: b}]", "only one first call"),
        ("check: {first_call: [a, b]}", "any_of"),
        ("check: {first_call: {tool: a, outcome: ok}}", "not executed"),
        ("check: {called: {tool: a, any_of: [b]}}", "either tool or any_of"),
        ("check: {called: {any_of: [a, b], arguments: {x: 1}}}", "each alternative"),
        ("check: {in_order: [a]}", "two calls or more"),
        ("check: {reply: true, called: a}", "reply needs a check on text"),
        ("check: {transcript: true, lacks: a}", "only with rubric"),
        ("check: {reply: true, file: a, lacks: b}", "reads only one of"),
        ("check: {no_file: '*.tmp'}", "not a pattern"),
        ("check: {no_file: ../a}", "outside the workspace"),
        ("check: {critical: true}", "checks nothing"),
        ("check: {equals: []}", "equals has no value"),
    ],
)
def test_checks_that_could_not_work_are_refused(load, written, message):
    with pytest.raises(EvalkitError, match=message):
        load(f"id: t\nprompt: p\n{written}")


def test_only_first_call_ends_the_trial(load):
    tasks = load("[{id: a, prompt: p, check: {first_call: none}}, {id: b, prompt: p, check: {called: find}}]")
    assert [task.ends_at_first_call for task in tasks] == [True, False]


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("not_called: delete", "'delete', which the server of variant branch does not have"),
        ("not_called: [delete, remove]", "variant branch"),
        ("not_called: {any_of: [delete, list]}", "variant branch"),
        ("not_called: {any_of: [delete, remove]}", None),
        ("called: {any_of: [delete, list]}", None),
        ("in_order: [list, remove]", None),
        ("not_called: {tool: find, arguments: {id: 2}}", "'id' of find, which the server of variant branch"),
        ("not_called: {tool: find, arguments: {page: {size: 2}}}", "'page.size' of find"),
        ("first_call: {any_of: [none, lisst]}", "Did you mean list"),
        ("first_call: {tool: find, matching: {verson: a}}", "not a parameter of find"),
        ("called: {tool: delete, outcome: rejected_invalid}", None),
    ],
)
def test_a_check_means_the_same_under_every_variant_or_is_refused(load, check, message):
    branch = {"find": {"properties": {"key": {}, "page": {"properties": {"limit": {}}}}}, "list": {}, "remove": {}}
    server = SimpleNamespace(unadvertised_parameters=dict)
    subjects = [
        SimpleNamespace(
            label=label,
            advertised=overlay_of(tools).advertised,
            server=server,
            variant=PLAIN,
            lacks={},
            may_add_tools=False,
        )
        for label, tools in (("main", TOOLS), ("branch", branch))
    ]
    plan = SimpleNamespace(subjects=subjects, tasks=load(f"{{id: t, prompt: p, check: {{{check}}}}}"))
    if message is None:
        match_checks_to_tools(plan)
        assert [list(subject.lacks) for subject in subjects] == [["t"] * check.startswith("in_order"), []]
    else:
        with pytest.raises(EvalkitError, match=message):
            match_checks_to_tools(plan)
