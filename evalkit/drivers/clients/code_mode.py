"""Codex's code mode, in which a model looks tools up from JavaScript and reads their schemas as TypeScript."""

import re
from typing import Any

from evalkit.drivers.clients.base import mcp_tool
from evalkit.json_data import Json, to_json
from evalkit.variants.client_limits import only_keywords
from evalkit.variants.presentation import Presentation

_DECLARATION = "exec tool declaration:\n```ts\n"
_COMMENT = re.compile(r"(?:^ *//.*\n)+", re.MULTILINE)
_IN_TYPES = {"type", "enum", "const", "required", "$ref"}  # what TypeScript can express, besides structure


def look_up(prefix: str, index: int) -> Json:
    """A call that prints one of the server's tools. One call for all would outgrow the limit on a script's output."""
    script = f"text(ALL_TOOLS.filter(tool => tool.name.startsWith({to_json(prefix)}))[{index}] ?? null)"
    pragma = '// @exec: {"max_output_tokens": 1000000}'
    return {"type": "custom_tool_call", "call_id": f"look_{index}", "name": "exec", "input": f"{pragma}\n{script}"}


def read(entries: list[Json], prefix: str, presentation: Presentation) -> Presentation:
    """An entry's description is the tool's own, then the server's instructions, then the declaration."""
    instructions = (presentation.instructions or "").strip()
    has_instructions, tools = False, []
    for entry in entries:
        prose, _, declaration = entry["description"].rpartition(_DECLARATION)
        prose = prose.strip()
        if instructions and prose.endswith(instructions):
            has_instructions, prose = True, prose.removesuffix(instructions).strip()
        tool = mcp_tool(entry["name"].removeprefix(f"{prefix}__"), prose, {}, presentation)
        comments = {_words(re.sub(r"(?m)^ *//", "", comment)) for comment in _COMMENT.findall(declaration)}
        advertised = presentation.tool(tool["name"]) or tool
        tools.append(tool | {"inputSchema": _declared(advertised["inputSchema"], comments)})
    return Presentation(instructions if has_instructions else None, tools)


def _declared(schema: Any, comments: set[str]) -> Any:
    """The schema's types, with those of its descriptions that the declaration has as comments."""

    def keeps(key: str, value: Any) -> bool:
        return key in _IN_TYPES or (key == "description" and _words(str(value)) in comments)

    return only_keywords(schema, keeps)


def _words(text: str) -> str:
    return " ".join(text.split())
