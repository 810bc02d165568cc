from copy import deepcopy
from types import SimpleNamespace

import pytest

from evalkit.calls import Image
from evalkit.drivers.model.adapt import adapt_tool, with_sendable_images
from evalkit.drivers.model.messages import ToolCall, ToolResult
from evalkit.drivers.model.settings import Adaptations
from evalkit.errors import EvalkitError
from evalkit.variants.lint import lint
from evalkit.variants.presentation import Presentation
from tests.drivers.model.trials import converse
from tests.support.attempts import PLAIN
from tests.support.model_servers import ModelServer, Say, call, script

PROPERTIES = {
    "text": {"type": ["string", "null"], "format": "uri", "default": None},
    "format": {"anyOf": [{"$ref": "#/$defs/Format"}, {"type": "null"}], "description": "Kept."},
    "options": {"type": "object", "default": {"format": "csv"}},
    "nothing": {"type": "null"},
}
DEFS = {"Format": {"type": ["string", "integer", "null"], "enum": ["csv", 1, None]}}
TOOL = {"name": "t", "description": "Long text.", "inputSchema": {"properties": PROPERTIES, "$defs": DEFS}}


def test_nothing_is_adapted_by_default():
    assert adapt_tool(TOOL, Adaptations()) == TOOL


def test_adaptations_touch_keywords_but_not_names_or_data():
    before = deepcopy(TOOL)
    adapted = adapt_tool(TOOL, Adaptations(drop_null_types=True, drop_keywords="format", max_description=4))
    assert adapted["description"] == "Long"
    assert adapted["inputSchema"] == {
        "properties": {
            "text": {"type": "string"},
            "format": {"$ref": "#/$defs/Format", "description": "Kept."},
            "options": {"type": "object", "default": {"format": "csv"}},
            "nothing": {"type": "null"},
        },
        "$defs": {"Format": {"type": ["string", "integer"], "enum": ["csv", 1]}},
    }
    assert before == TOOL


def test_only_an_empty_description_is_filled():
    adapt = Adaptations(empty_description="-")
    assert adapt_tool({**TOOL, "description": ""}, adapt)["description"] == "-"
    assert adapt_tool({"name": "t", "inputSchema": {}}, adapt)["description"] == "-"
    assert adapt_tool(TOOL, adapt) == TOOL


TEXT = {"type": "string", "description": "A text."}
BY_ID = {"properties": {"kind": TEXT | {"const": "id"}, "id": TEXT}, "required": ["kind", "id"]}
BY_QUERY = {"properties": {"kind": TEXT | {"const": "query"}, "$filter": TEXT}, "required": ["kind", "$filter"]}
ODD = {
    "type": "object",
    "properties": {"_filter": TEXT, "page.size": TEXT},
    "anyOf": [BY_ID, {"$ref": "#/$defs/ByQuery"}],
    "$defs": {"ByQuery": BY_QUERY},
}
FIND = Presentation("", [{"name": "find", "description": "Finds.", "inputSchema": ODD}])


def test_lint_names_what_anthropic_refuses_and_the_settings_that_mend_it():
    union, name = lint([SimpleNamespace(label="odd", variant=PLAIN, advertised=FIND, presentation=FIND)])
    assert "anyOf at the root" in union
    assert union.endswith("model.adapt.merge_root_union=true.")
    assert name.endswith(": $filter. To test it all the same: model.adapt.rename_parameters=true.")


def test_a_root_union_and_an_odd_name_can_be_sent_to_anthropic():
    before = deepcopy(ODD)
    with ModelServer("anthropic", script(call("find", kind="query", _filter_2="open"), Say("done"))) as server:
        with pytest.raises(EvalkitError, match="Property keys"):
            converse(server, presentation=FIND, adapt={"merge_root_union": True})
        _, trial, _ = converse(server, presentation=FIND, adapt={"merge_root_union": True, "rename_parameters": True})
    sent = server.requests[-1].tools[0]["inputSchema"]
    assert list(sent["properties"]) == ["_filter", "page.size", "kind", "id", "_filter_2"]
    assert sent["required"] == ["kind"]
    assert [each["const"] for each in sent["properties"]["kind"]["anyOf"]] == ["id", "query"]
    assert trial.session.calls[0].arguments == {"kind": "query", "$filter": "open"}
    assert before == ODD


def test_all_of_requires_what_any_member_does():
    tool = {"inputSchema": {"allOf": [BY_ID, {"required": ["more"]}, {"$ref": "#"}]}}
    merged = adapt_tool(tool, Adaptations(merge_root_union=True))["inputSchema"]
    assert merged == BY_ID | {"required": ["kind", "id", "more"]}


def test_an_image_that_no_provider_takes_becomes_a_note():
    png, svg = Image("image/png", b"1"), Image("image/svg+xml", b"2")
    result = with_sendable_images(ToolResult(ToolCall("1", "t", "{}"), "Drawn.", images=[png, svg]), drop=False)
    assert (result.text, result.images) == ("Drawn.\n[image/svg+xml image not shown]", [png])
