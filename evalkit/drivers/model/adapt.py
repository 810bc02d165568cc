"""Changes to tools and images that a provider would refuse: those that `model.adapt` names, and shrinking."""

from copy import deepcopy
from dataclasses import replace
from io import BytesIO
from itertools import count
from typing import Any

from evalkit.calls import Image
from evalkit.drivers.model.messages import ToolCall, ToolResult
from evalkit.drivers.model.settings import Adaptations
from evalkit.drivers.model.wire.base import accepted_name
from evalkit.support.json_data import Json, to_json
from evalkit.variants.schemas import UNIONS, expanded, inline, odd_names, top_names

_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("const", "default", "enum", "examples", "dependentRequired")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# Anthropic's limits, which are the strictest: 5 MiB as base64, and 2000 pixels once a request holds many images.
_MOST_BYTES, _LONGEST_SIDE = 5 * 2**20 * 3 // 4, 2000


def adapt_tool(tool: Json, adapt: Adaptations) -> Json:
    schema = tool["inputSchema"]
    if adapt.rename_parameters:
        schema = _renamed(schema, _parameter_stand_ins(schema))
    if adapt.merge_root_union:
        schema = _merged(schema, schema)
    if adapt.drop_null_types or adapt.drop_keywords:
        schema = _adapt_schema(schema, adapt)
    tool = {**tool, "inputSchema": schema}
    if adapt.empty_description is not None and not tool.get("description"):
        tool["description"] = adapt.empty_description
    return cut_description(tool, adapt.max_description)


def cut_description(tool: Json, length: int | None) -> Json:
    return {**tool, "description": tool["description"][:length]} if tool.get("description") else tool


def stand_ins(names: list[str], longest: int) -> dict[str, str]:
    """For each name that a provider would refuse, one that it takes and that no other tool has."""
    taken, chosen = set(names), {}
    for name in sorted(names):
        if (stand_in := accepted_name(name, longest)) == name:
            continue
        endings = (f"_{number}" for number in count(2))
        while stand_in in taken:
            ending = next(endings)
            stand_in = accepted_name(name, longest - len(ending)) + ending
        taken.add(stand_in)
        chosen[name] = stand_in
    return chosen


def with_own_parameters(call: ToolCall, schema: Json) -> ToolCall:
    """A call that was written under `rename_parameters`, with the names that the tool's schema has."""
    own = {stand_in: name for name, stand_in in _parameter_stand_ins(schema).items()}
    if not call.arguments or own.keys().isdisjoint(call.arguments):
        return call
    return replace(call, written=to_json({own.get(name, name): value for name, value in call.arguments.items()}))


def _parameter_stand_ins(schema: Json) -> dict[str, str]:
    chosen = stand_ins(top_names(schema), 64)
    return {name: chosen[name] for name in odd_names(schema)}


def _renamed(schema: Json, names: dict[str, str]) -> Json:
    if not names:
        return schema
    renamed = deepcopy(schema)
    for node in list(expanded(renamed, renamed)):
        if "properties" in node:
            node["properties"] = {names.get(name, name): each for name, each in node["properties"].items()}
        if "required" in node:
            node["required"] = [names.get(name, name) for name in node["required"]]
    return renamed


def _merged(schema: Json, root: Json, followed: tuple[str, ...] = ()) -> Json:
    """One object with the parameters of all a union's members. It requires what every choice among them requires."""
    merged = dict(schema)
    if reference := schema.get("$ref"):
        if reference in followed:
            return {}
        inline(merged, root)
        followed += (reference,)
    for union in [union for union in UNIONS if union in merged]:
        members = [_merged(member, root, followed) for member in merged.pop(union) if isinstance(member, dict)]
        forms: dict[str, list[Any]] = {}
        for node in (merged, *members):
            for name, form in node.get("properties", {}).items():
                if form not in forms.setdefault(name, []):
                    forms[name].append(form)
        joiner, holds = ("allOf", any) if union == "allOf" else ("anyOf", all)
        merged["properties"] = {name: each[0] if len(each) == 1 else {joiner: each} for name, each in forms.items()}
        needs = [member.get("required", []) for member in members]
        needed = [name for names in needs for name in names if holds(name in other for other in needs)]
        merged["required"] = list(dict.fromkeys([*merged.get("required", []), *needed]))
    return merged


def _adapt_schema(schema: Any, adapt: Adaptations) -> Any:
    """Drop the keywords and null types that `adapt` names. A parameter that is called `format`, say, stays."""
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
