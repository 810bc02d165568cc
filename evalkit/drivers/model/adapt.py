"""Changes to tools and images that a provider would refuse: those that `model.adapt` names, and shrinking."""

from dataclasses import replace
from io import BytesIO
from typing import Any

from evalkit.calls import Image
from evalkit.drivers.model.messages import ToolResult
from evalkit.drivers.model.settings import Adaptations
from evalkit.support.json_data import Json

_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("const", "default", "enum", "examples", "dependentRequired")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Anthropic's limits, which are the strictest: 5 MiB as base64, and 2000 pixels once a request holds many images.
_MOST_BYTES, _LONGEST_SIDE = 5 * 2**20 * 3 // 4, 2000


def adapt_tool(tool: Json, adapt: Adaptations) -> Json:
    tool = {**tool, "inputSchema": _adapt_schema(tool["inputSchema"], adapt)}
    if adapt.empty_description is not None and not tool.get("description"):
        tool["description"] = adapt.empty_description
    return cut_description(tool, adapt.max_description)


def cut_description(tool: Json, length: int | None) -> Json:
    return {**tool, "description": tool["description"][:length]} if tool.get("description") else tool


def _adapt_schema(schema: Any, adapt: Adaptations) -> Any:
    """Only keywords are touched: a parameter named `format`, or a default that holds one, stays."""
    if isinstance(schema, list):
        return [_adapt_schema(item, adapt) for item in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = {}
    for keyword, value in (_without_null(schema) if adapt.drop_null_types else schema).items():
        if keyword in adapt.drop_keywords:
            continue
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            adapted[keyword] = {name: _adapt_schema(child, adapt) for name, child in value.items()}
        else:
            adapted[keyword] = value if keyword in _DATA else _adapt_schema(value, adapt)
    return adapted


def _without_null(schema: Json) -> Json:
    schema = {keyword: value for keyword, value in schema.items() if (keyword, value) != ("default", None)}
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"}), ("oneOf", {"type": "null"})):
        choices = schema.get(keyword)
        if not isinstance(choices, list) or null not in choices or len(choices) == 1:
            continue
        schema[keyword] = rest = [choice for choice in choices if choice != null]
        if len(rest) == 1 and keyword == "type":
            schema["type"] = rest[0]
        elif len(rest) == 1 and keyword != "enum" and isinstance(rest[0], dict):
            del schema[keyword]
            schema = rest[0] | schema
    return schema


def with_sendable_images(result: ToolResult, drop: bool) -> ToolResult:
    """Shrink each image that is too large, and put a note in the place of each that cannot be sent."""
    kept, notes = [], []
    for image in result.images:
        if not drop and image.media_type in _IMAGE_TYPES and (fitted := _fitted(image)):
            kept.append(fitted)
        else:
            notes.append(f"[{image.media_type} image not shown]")
    return replace(result, images=kept, text="\n".join(filter(None, [result.text, *notes])))


def _fitted(image: Image) -> Image | None:
    from PIL import Image as pillow

    is_small = len(image.data) <= _MOST_BYTES
    try:
        with pillow.open(BytesIO(image.data), formats=["PNG", "JPEG", "GIF", "WEBP"]) as picture:
            if is_small and max(picture.size) <= _LONGEST_SIDE:
                true_type = picture.get_format_mimetype()  # a wrongly declared one is refused
                return Image(true_type, image.data) if true_type in _IMAGE_TYPES else image
            picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
            shrunk = pillow.new("RGBA", picture.size, "white")
            shrunk.alpha_composite(picture.convert("RGBA"))
    except pillow.DecompressionBombError:
        return None
    except (OSError, ValueError):
        return image if is_small else None  # the provider may read what Pillow cannot
    for kind in ("png", "jpeg"):
        shrunk.convert("RGB").save(encoded := BytesIO(), kind)
        if encoded.tell() <= _MOST_BYTES:
            return Image(f"image/{kind}", encoded.getvalue())
    return None
