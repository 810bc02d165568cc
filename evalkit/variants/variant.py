"""A variant: a server's configuration and the overrides on top of it, under a readable name."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from evalkit.support.json_data import Json, digest
from evalkit.support.sources import Sources
from evalkit.variants.axes import AXES, SETTINGS
from evalkit.variants.axes.axis import Axis
from evalkit.variants.companions import File
from evalkit.variants.settings import Output, ResponseHandling, ToolOverride, hidden_paths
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
    output: Output = field(default_factory=Output)  # for all tools; an override's own is laid over it
    functions: dict[str, str] = field(default_factory=dict)  # the source of each `output.function`
    choices: Json = field(default_factory=dict)  # the value of each axis that is set, with its texts read
    files: dict[str, File] = field(default_factory=dict)  # by their names in a workspace, those of skills too
    sources: Sources = field(default_factory=dict, compare=False)  # the files that it was read from

    @classmethod
    def stored(cls, row: Mapping[str, Any]) -> Self:
        """Rebuild a variant from its stored row. Of Console's config, the store keeps only `languages` and `tool`."""
        variant = cls.from_settings(json.loads(row["settings"]), row["name"])
        return replace(variant, server_name=row["server"], axes=json.loads(row["axes"]))

    @classmethod
    def from_settings(cls, settings: Json, name: str) -> Self:
        """Rebuild a variant from its `settings` property. Any key may be missing."""
        overrides = settings.get("overrides", {})
        return cls(
            name=name,
            server_name="",
            axes={},
            config={key: settings.get(key, {}) for key in ("languages", "tool")} if settings.get("languages") else {},
            instructions=settings.get("instructions"),
            overrides={tool: ToolOverride.model_validate(each) for tool, each in overrides.items()},
            defaults=ResponseHandling.model_validate(settings.get("defaults", {})),
            output=Output.model_validate(settings.get("output", {})),
            functions=settings.get("functions", {}),
            choices={key: settings[key] for key in SETTINGS if key in settings},
            files={name: File(text.encode(), False) for name, text in settings.get("files", {}).items()},
        )

    def as_stored_in(self, row: Mapping[str, Any]) -> Self | None:
        """This variant with its stored names, or None if the row is another's. A sweep can change the names."""
        renamed = replace(self, name=row["name"], server_name=row["server"])
        axes = {key: value for key, value in json.loads(row["axes"]).items() if key != "revision"}
        return renamed if axes == self.axes and renamed.fingerprint == row["fingerprint"] else None

    @property
    def levels(self) -> list[tuple[Axis, Any]]:
        """The axes that this variant sets, with their values, in the order in which they take effect."""
        values = ((axis, axis.value(self.choices, self.overrides)) for axis in AXES)
        return [(axis, value) for axis, value in values if value is not None]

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
        """The name or path of the description. If an override sets it, the variant's name or `custom`."""
        own = self.config.get("tool", {}).get("description") is not None
        if self.axes["description"] == GENERATED and (
            own or any(o.description is not None for o in self.overrides.values())
        ):
            return self.axes["variant"] if self.axes["variant"] != "baseline" else "custom"
        return self.axes["description"]

    @cached_property
    def settings(self) -> Json:
        """Every setting that decides the presentation, with texts in full. The server is recorded separately."""
        optional = {
            "output": self.output.given,
            "functions": self.functions,
            **{axis.key: value for axis, value in self.levels},
            "files": {name: file.described for name, file in self.files.items()},
        }
        return {
            "languages": self.languages,
            "tool": self.config.get("tool", {}),
            "instructions": self.instructions,
            "overrides": {tool: override.model_dump(exclude_unset=True) for tool, override in self.overrides.items()},
            "defaults": self.defaults.model_dump(exclude_none=True),
            **{key: value for key, value in optional.items() if value},
        }

    @property
    def fingerprint(self) -> str:
        """A hash that identifies the variant within one study. Across studies, compare `Identity`."""
        identity = [self.name, self.server_name, self.settings]
        return digest([*identity, self.code] if self.code else identity)

    @property
    def revision_label(self) -> str:
        """The label to use when another wording has the name already."""
        return f"{self.name}@{self.fingerprint[:6]}"


class Identity(NamedTuple):
    """Stored variants are the same if their identities are equal, whatever their studies call them."""

    shown: str  # a digest of all that the agent meets, and of how its calls are mapped back
    code: str  # the server's version, and its commit or working tree

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Self:
        """The identity of a row of the store's `variants`, in any store format."""
        settings = json.loads(row["settings"] or "{}")
        # A sweep can set an override to null, which leaves the tool as it is.
        overrides = {
            tool: {key: value for key, value in override.items() if value is not None}
            for tool, override in settings.get("overrides", {}).items()
        }
        effective = settings | {"overrides": {tool: override for tool, override in overrides.items() if override}}
        code = (row["server"] or "").partition(CODE_MARK)[2]
        return cls(digest([row["presentation"], effective]), digest([row["server_version"], code]))
