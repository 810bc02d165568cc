from copy import deepcopy

from evalkit.calls import Image
from evalkit.drivers.model.adapt import adapt_tool, with_sendable_images
from evalkit.drivers.model.messages import ToolCall, ToolResult
from evalkit.drivers.model.settings import Adaptations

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


def test_an_image_that_no_provider_takes_becomes_a_note():
    png, svg = Image("image/png", b"1"), Image("image/svg+xml", b"2")
    result = with_sendable_images(ToolResult(ToolCall("1", "t", "{}"), "Drawn.", images=[png, svg]), drop=False)
    assert (result.text, result.images) == ("Drawn.\n[image/svg+xml image not shown]", [png])
