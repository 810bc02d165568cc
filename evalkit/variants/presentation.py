"""What a server advertises. Tools stay in MCP's wire form, so that nothing is lost on the way to a model."""

import json
from dataclasses import dataclass
from typing import Self

from evalkit.json_data import Json, to_json

BYTES_PER_TOKEN = 4  # for estimates; a rule of thumb for English prose and JSON


@dataclass(frozen=True)
class Presentation:
    instructions: str | None
    tools: list[Json]  # each has `name` and `inputSchema`, and may have `description`, `title`, `_meta`, …

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return to_json({"instructions": self.instructions, "tools": self.tools})

    def tool(self, name: str) -> Json | None:
        return next((tool for tool in self.tools if tool["name"] == name), None)

    def sizes(self) -> dict[str, int]:
        """UTF-8 bytes of the stored JSON, and of its three main parts."""
        parts = {
            "presentation": self.to_json(),
            "instructions": self.instructions or "",
            "description": "".join(tool.get("description") or "" for tool in self.tools),
            "parameters": "".join(to_json(tool["inputSchema"]) for tool in self.tools),
        }
        return {f"{part}_bytes": len(text.encode()) for part, text in parts.items()}
