"""From a sweep's settings to its variants: texts read, bundles merged, a readable name each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

from evalkit.config.servers import ConsoleSettings, ServerSettings, ToolOverride
from evalkit.config.settings import Bundle
from evalkit.errors import EvalkitError
from evalkit.servers.console.config import base_config
from evalkit.servers.console.parameters import DEFAULT_LANGUAGES, LANGUAGES, TOOL, hidden_paths, hiding
from evalkit.variants.mappings import agreed, digest, layered, leaves
from evalkit.variants.names import default_axes, level, presentation_name, server_name
from evalkit.variants.presentation import Json
from evalkit.variants.texts import GENERATED, load_text, with_files_read

if TYPE_CHECKING:
    from evalkit.config.sweep import Job


@dataclass(frozen=True)
class Variant:
    name: str  # its label, unless an earlier wording in the study has taken that
    server_name: str  # the part of the name that stands for the server
    axes: dict[str, str]  # setting → readable level
    server: ServerSettings
    console: Json  # Console's config, before the harness adds its own settings; empty for other servers
    instructions: str | None  # for other servers, which cannot replace their own
    overrides: dict[str, ToolOverride]

    @property
    def languages(self) -> list[str]:
        return list(self.console.get("languages", []))

    @property
    def hidden(self) -> list[str]:
        paths = hidden_paths(self.console.get("tool", {}))
        for tool, override in self.overrides.items():
            paths += [f"{tool}.{path}" for path in hidden_paths(override.model_dump(exclude_unset=True))]
        return paths

    @property
    def description(self) -> str:
        """The description's name or path; `custom` when it came by another way."""
        own = self.console.get("tool", {}).get("description") is not None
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
            "tool": self.console.get("tool", {}),
            "instructions": self.instructions,
            "overrides": {tool: override.model_dump(exclude_unset=True) for tool, override in self.overrides.items()},
            "defaults": self.server.defaults.model_dump(exclude_none=True),
        }

    @property
    def fingerprint(self) -> str:
        return digest([self.name, self.server_name, self.settings])

    @property
    def revision_label(self) -> str:
        """The label to use when another wording has the name already."""
        return f"{self.name}@{self.fingerprint[:6]}"


def build_variants(jobs: Sequence["Job"]) -> list[Variant]:
    """One for each job. Jobs that differ in driver, model or client only have equal variants."""
    variants = [_build(job) for job in jobs]
    sweep = [variant.axes for variant in variants]
    for index, (job, variant) in enumerate(zip(jobs, variants, strict=True)):
        server = server_name(variant.axes, sweep)
        name = job.settings.label or f"{variant.name} {server}".strip() or "baseline"
        variants[index] = replace(variant, name=name, server_name=server or variant.server.kind)
    return variants


def _build(job: "Job") -> Variant:
    settings, server = job.settings, job.settings.server
    own = _chosen(settings)
    bundle = _chosen(settings.variant) if settings.variant else {}
    base = base_config(server) if isinstance(server, ConsoleSettings) else {}
    languages = ({"languages": DEFAULT_LANGUAGES} | base | bundle | own)["languages"]
    # A named variant or a config words every language, and has to fit whichever of them a sweep exposes.
    for language, source in product(set(LANGUAGES) - set(languages), (bundle, base)):
        if isinstance(parameters := source.get("tool", {}).get("parameters"), dict):
            parameters.pop(language, None)
    chosen = agreed(bundle, own, f"variant={job.variant_name} and the other settings")

    texts: Json = {
        key: None if chosen[key] == GENERATED else load_text(key, chosen[key])
        for key in ("description", "instructions")
        if key in chosen
    }
    overrides = with_files_read("overrides", chosen.get("overrides", {}))
    console = {}
    if isinstance(server, ConsoleSettings):
        tool = with_files_read("tool", chosen.get("tool", {}))
        tool = agreed(tool, texts, "The description and instructions settings and `tool`", "tool.")
        for path in chosen.get("hide", []):
            if path in hidden_paths(base.get("tool", {})):
                switch = next(iter(leaves(hiding(path), "tool.")))
                raise EvalkitError(f"server.config hides {path} already. To compare, sweep {switch}=true,false.")
            tool = agreed(tool, hiding(path), "`hide` and `tool`", "tool.")
        if "description" in tool and "description" in overrides.get(TOOL, {}):
            raise EvalkitError(f"The description is set twice: overrides.{TOOL}.description would replace the other.")
        tool = {key: value for key, value in layered(base.get("tool", {}), tool).items() if value is not None}
        console = {**base, "languages": languages, "tool": tool}
    else:
        _refuse_console_keys(chosen, server.kind)

    defaults = default_axes(base)
    axes = defaults | {"variant": job.variant_name or "baseline", "server": server.kind}
    given = leaves(own) | leaves(server.model_dump(exclude_defaults=True, exclude={"kind"}), "server.")
    axes |= {key: level(value) for key, value in given.items()} | ({"label": settings.label} if settings.label else {})
    typed = {tool: ToolOverride.model_validate(override) for tool, override in overrides.items()}
    instructions = None if console else texts.get("instructions")
    return Variant(presentation_name(axes, defaults), "", axes, server, console, instructions, typed)


def _chosen(bundle: Bundle) -> Json:
    """The presentation settings that were given, spelled so that equal choices compare equal."""
    given = bundle.model_dump(include=set(Bundle.model_fields), exclude_unset=True)
    chosen = {key: value for key, value in given.items() if value not in (None, {})}
    if "languages" in chosen:
        order = {name: index for index, name in enumerate(LANGUAGES)}
        chosen["languages"] = sorted(set(chosen["languages"]), key=lambda name: order.get(name, len(order)))
    if "hide" in chosen:
        chosen["hide"] = sorted(set(chosen["hide"]) - {"none"})
    return chosen


def _refuse_console_keys(chosen: Json, kind: str) -> None:
    for key in ("languages", "hide", "description", "tool"):
        if chosen.get(key) not in (None, [], GENERATED):
            raise EvalkitError(
                f"{key} is a setting of Console. Under server={kind}, use overrides.TOOL.description "
                "or overrides.TOOL.parameters.NAME.enabled=false."
            )
