"""What a server advertises. Tools stay in MCP's wire form, so that nothing is lost on the way to a model."""

import json
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from evalkit import redaction
from evalkit.support.json_data import Json, digest, to_json

BYTES_PER_TOKEN = 4  # for estimates; a rule of thumb for English prose and JSON
BEHIND_SEARCH = "tool_search"  # the key in `extras` of the tools that only a search shows


class Digests(NamedTuple):
    presentation_digest: str | None = None
    schema_digest: str | None = None  # of the server and all that is not prose, and so of all that a script can notice

    def rewords(self, other: "Digests") -> bool:
        """Whether the two presentations are known to differ only in prose."""
        has_same_schema = self.schema_digest is not None and self.schema_digest == other.schema_digest
        return has_same_schema and self.presentation_digest != other.presentation_digest


@dataclass(frozen=True)
class Presentation:
    instructions: str | None
    tools: list[Json]  # each has `name` and `inputSchema`, and may have `description`, `title`, `_meta`, …
    # Anything else that the agent sees: `output`, `files`, `resources`, and what each axis adds.
    extras: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return to_json(self.to_dict())

    def digest(self) -> str:
        return digest(self.to_json())[:12]

    def to_dict(self) -> Json:
        return {"instructions": self.instructions, "tools": self.tools} | (
            {"extras": self.extras} if self.extras else {}
        )

    def tool(self, name: str) -> Json | None:
        return next((tool for tool in self.tools if tool["name"] == name), None)

    @property
    def all_tools(self) -> list[Json]:
        """The listed tools, and those behind a search."""
        return [*self.tools, *self.extras.get(BEHIND_SEARCH, ())]

    def without_tools(self) -> "Presentation":
        return Presentation(
            self.instructions, [], {key: each for key, each in self.extras.items() if key != BEHIND_SEARCH}
        )

    def in_order_of(self, other: "Presentation") -> "Presentation":
        """A copy with the tools in `other`'s order, and new ones last. Some servers change the order at each start."""
        places = {tool["name"]: place for place, tool in enumerate(other.tools)}
        tools = sorted(self.tools, key=lambda tool: places.get(tool["name"], len(places)))
        return replace(self, tools=tools)

    def matches(self, other: "Presentation") -> bool:
        """Whether the presentations are equal, ignoring the order of tools, extras and secrets."""
        own = replace(self, extras=other.extras)
        return own == other or own.in_order_of(other)._as_stored() == other._as_stored()

    def _as_stored(self) -> str:
        return redaction.redact_definition(json.dumps(self.redacted().to_dict(), sort_keys=True, ensure_ascii=False))

    def redacted(self) -> "Presentation":
        """A copy without known secrets. Tools' names are kept, since checks and overrides refer to them."""
        clean = redaction.without_known_secrets
        tools = [clean(tool) | {"name": tool["name"]} for tool in self.tools]
        return Presentation(clean(self.instructions), tools, clean(self.extras))

    def sizes(self) -> dict[str, int]:
        """UTF-8 bytes of the stored JSON, and of its three main parts."""
        parts = {
            "presentation": replace(self, extras={}).to_json(),
            "instructions": self.instructions or "",
            "description": "".join(tool.get("description") or "" for tool in self.tools),
            "parameters": "".join(to_json(tool["inputSchema"]) for tool in self.tools),
        }
        return {f"{part}_bytes": len(text.encode()) for part, text in parts.items()}
