"""A variant: a server's configuration and the overrides on top of it, under a readable name."""

from dataclasses import dataclass

from evalkit.support.json_data import Json, digest
from evalkit.variants.settings import ResponseHandling, ToolOverride, hidden_paths
from evalkit.variants.texts import GENERATED

CODE_MARK = " code="  # in a server's name, before the state of its code


@dataclass(frozen=True)
class Variant:
    name: str  # its label, unless an earlier wording in the study has taken that
    server_name: str  # the part of the name that stands for the server
    axes: dict[str, str]  # setting → readable level
    config: Json  # the server's own configuration, before the harness adds to it; empty for most servers
    instructions: str | None  # for servers that cannot replace their own
    overrides: dict[str, ToolOverride]
    defaults: ResponseHandling  # for tools whose override does not say
    code: str = ""  # the commit or working tree of a server in the user's repository

    @property
    def languages(self) -> list[str]:
        return list(self.config.get("languages", []))

    @property
    def hidden(self) -> list[str]:
        paths = hidden_paths(self.config.get("tool", {}))
        for tool, override in self.overrides.items():
            paths += [f"{tool}.{path}" for path in hidden_paths(override.model_dump(exclude_unset=True))]
        return paths

    @property
    def description(self) -> str:
        """The description's name or path; `custom` when it came by another way."""
        own = self.config.get("tool", {}).get("description") is not None
        if self.axes["description"] == GENERATED and (
            own or any(o.description is not None for o in self.overrides.values())
        ):
            return self.axes["variant"] if self.axes["variant"] != "baseline" else "custom"
        return self.axes["description"]

    @property
    def settings(self) -> Json:
        """What decides the presentation, texts in full. The server itself is recorded apart."""
        return {
            "languages": self.languages,
            "tool": self.config.get("tool", {}),
            "instructions": self.instructions,
            "overrides": {tool: override.model_dump(exclude_unset=True) for tool, override in self.overrides.items()},
            "defaults": self.defaults.model_dump(exclude_none=True),
        }

    @property
    def fingerprint(self) -> str:
        identity = [self.name, self.server_name, self.settings]
        # A variant that 0.1.0 stored has no code in its server's name, and keeps the fingerprint that it had.
        return digest([*identity, self.code] if CODE_MARK in self.server_name else identity)

    @property
    def revision_label(self) -> str:
        """The label to use when another wording has the name already."""
        return f"{self.name}@{self.fingerprint[:6]}"
