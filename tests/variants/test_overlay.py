from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.errors import EvalkitError
from evalkit.variants.lint import lint
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ToolOverride
from tests.support.attempts import PLAIN
from tests.support.model_servers import ModelServer, Say, call, script

TEXT = {"type": "string"}
SCHEMA = {
    "type": "object",
    "properties": {
        "q": {"anyOf": [{"type": "string", "description": "Old."}, {"type": "null"}]},
        "n": {"type": "integer", "default": 10},
        "where": {"type": "array", "items": {"$ref": "#/$defs/Filter"}},
    },
    "required": ["q"],
    "$defs": {"Filter": {"type": "object", "properties": {"k": TEXT, "v": TEXT}, "required": ["k"]}},
}
SERVER = Presentation(None, [{"name": name, "inputSchema": SCHEMA} for name in ("find", "add", "drop")])
FILTERS = st.lists(st.fixed_dictionaries({"k": st.text()}, optional={"v": st.text()}), max_size=2)
CALLS = st.fixed_dictionaries({"q": st.sampled_from(["a", "b"])}, optional={"n": st.integers(1, 5), "where": FILTERS})
NAMES = st.permutations(["q", "n", "where", "k", "v", "x"])


def overlay(seed=None, find=None, **choices):
    return Overlay(
        SERVER, replace(PLAIN, overrides={"find": ToolOverride.model_validate(find or {})}, choices=choices), seed
    )


def schema_of(**parameters):
    return overlay(find={"parameters": parameters}).presentation.tools[0]["inputSchema"]


def names(shown):
    return [tool["name"] for tool in shown.presentation.tools]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(CALLS, NAMES, NAMES)
def test_a_renamed_and_narrowed_call_reaches_the_server_as_the_plain_one(plain, outer, inner):
    parameters = {
        "q": {"name": outer[0], "schema": {"enum": ["a", "b"]}},
        "n": {"name": outer[1], "schema": {"minimum": 1, "maximum": 5}},
        "where": {"name": outer[2], "parameters": {"k": {"name": inner[0]}, "v": {"name": inner[1]}}},
    }
    shown = overlay(find={"name": "search", "parameters": parameters})
    tool, arguments = shown.as_shown("find", plain)
    assert (tool, shown.route(tool, arguments).refusal, arguments[outer[0]]) == ("search", None, plain["q"])
    assert shown.route(tool, arguments).sent == plain


def test_a_call_is_checked_against_what_was_shown():
    shown = overlay(find={"parameters": {"q": {"name": "query", "schema": {"enum": ["a"]}}, "n": {"required": True}}})
    assert shown.route("find", {"q": "a", "n": 1}).refusal == ("`q` is not a parameter of find", "rejected_hidden")
    assert shown.route("find", {"query": "b", "n": 1}).refusal[0] == "query: 'b' is not one of ['a']"
    assert shown.route("find", {"query": "a"}).refusal == ("'n' is a required property", "rejected_invalid")


def test_a_default_that_is_shown_is_the_one_that_is_used():
    assert overlay(find={"parameters": {"n": {"schema": {"default": 3}}}}).route("find", {"q": "a"}).sent["n"] == 3
    assert schema_of(n={"schema": {"default": None}})["properties"]["n"] == {"type": "integer"}


def test_a_description_is_replaced_inside_a_union():
    assert schema_of(q={"description": "New."})["properties"]["q"] == {
        "anyOf": [TEXT, {"type": "null"}],
        "description": "New.",
    }


@pytest.mark.parametrize(
    ("change", "message"), [({"name": "n"}, "two parameters"), ({"required": False}, "schema.default")]
)
def test_edits_that_cannot_work_are_refused(change, message):
    with pytest.raises(EvalkitError, match=message):
        schema_of(q=change)


def test_annotations_and_lists_of_tools():
    assert overlay(find={"annotations": {"readOnlyHint": True}}).presentation.tools[0]["annotations"] == {
        "readOnlyHint": True
    }
    orders = [names(overlay(tool_order=order)) for order in ("reversed", "sorted", ["drop"])]
    assert orders == [["drop", "add", "find"], ["add", "drop", "find"], ["drop", "find", "add"]]
    assert names(overlay(only=["drop", "find"])) == ["find", "drop"]


def test_a_shuffle_is_the_same_under_every_variant():
    orders = [names(overlay(f"task {n}", tool_order="shuffled")) for n in range(20)]
    assert len(set(map(tuple, orders))) > 3
    for n, order in enumerate(orders):
        other = overlay(f"task {n}", {"name": "zz"}, tool_order="shuffled", only=["find", "add"])
        assert list(other.server_names.values()) == [name for name in order if name != "drop"]


def test_lint_knows_whose_parameter_was_withdrawn():
    about = {
        "description": "Give perPage.",
        "inputSchema": {"properties": {"perPage": {"description": "Size.", "default": 1}}},
    }
    server = Presentation(None, [{"name": name, **about} for name in ("one", "other")])

    def findings(change):
        variant = replace(PLAIN, overrides={"one": ToolOverride.model_validate({"parameters": {"perPage": change}})})
        return lint(
            [
                SimpleNamespace(
                    label="v", variant=variant, advertised=server, presentation=Overlay(server, variant).presentation
                )
            ]
        )

    stale = ["v: perPage is not offered, but is mentioned in the description of one."]
    assert findings({"enabled": False}) == findings({"name": "size"}) == stale
    assert "default or example of one.perPage" in findings({"schema": {"enum": [5]}})[0]


def test_checks_and_scripts_keep_the_servers_names(run, cli, write_tasks):
    check = {"called": {"tool": "bump", "arguments": {"id": 7}}}
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": check, "scripts": [[{"bump": {"id": 7}}]]})
    with ModelServer("compatible", script(call("bump", ticket=7), Say("Done."))) as server:
        settings = "server=helpdesk", tasks, "overrides.bump.parameters.id.name=ticket", "tool_order=[peek]"
        results = run(*settings, *server.settings[1:], "driver=scripted,model")
    assert (results.trials.passed.tolist(), set(results.calls.arguments)) == ([True, True], {'{"ticket":7}'})
    assert server.requests[0].tools[0]["name"] == "peek"
    assert (
        "only: peak: the server has no such tool. Did you mean peek?" in cli("lint", "server=helpdesk", "only=peak")[1]
    )
