"""Builds variants from settings: reads their texts, merges named variants, and gives each a readable name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.servers.local.checkouts import WORKING_TREE, repository_for
from evalkit.servers.local.code import code_state, commit_of, repository_of
from evalkit.servers.settings import LocalSettings, ServerSettings
from evalkit.support.files import read_text
from evalkit.support.json_data import Json, agreed, leaves
from evalkit.support.paths import project_path
from evalkit.support.sources import note_source, noting_sources
from evalkit.variants.axes import SETTINGS
from evalkit.variants.bundle import Bundle, VariantSettings
from evalkit.variants.companions import read_files
from evalkit.variants.functions import load_function
from evalkit.variants.names import default_axes, level, presentation_name, server_label, server_name
from evalkit.variants.settings import DEFAULT_LANGUAGES, LANGUAGES, Output, ToolOverride, outputs_of
from evalkit.variants.texts import GENERATED, load_text, with_files_read
from evalkit.variants.variant import CODE_MARK, Variant

# Levels that let a sweep start from no change, as in only=all,[a,b].
_UNCHANGED = {"files": ["none"], "skills": ["none"]} | {key: axis.unchanged for key, axis in SETTINGS.items()}


def build_variants(choices: Sequence[tuple[VariantSettings, ServerSettings]], privacy: Privacy) -> list[Variant]:
    """A variant for each choice. Its name mentions the server only if that sets it apart from the others."""
    variants = [_with_sources(settings, server, privacy) for settings, server in choices]
    sweep = [variant.axes for variant in variants]
    has_own_servers = any(settings.variant and settings.variant.server for settings, _ in choices)
    servers = {repr(server): server for _, server in choices}
    codes = {key: _code(server, privacy.project) for key, server in servers.items()}
    named = []
    for (settings, server), variant in zip(choices, variants, strict=True):
        # Where named variants set the server, their names tell those servers apart already.
        peers = [axes for axes in sweep if not has_own_servers or axes["variant"] == variant.axes["variant"]]
        set_by_variant = leaves(settings.variant.server, "server.") if settings.variant else {}
        name = settings.label or f"{variant.name} {server_label(variant.axes, peers, set_by_variant)}".strip()
        own_server = server_name(variant.axes, sweep) or server.kind
        if code := codes[repr(server)]:
            own_server += CODE_MARK + code
        named.append(replace(variant, name=name or "baseline", server_name=own_server, code=code))
    _refuse_crossed_labels(named)
    return named


def _code(server: ServerSettings, folder: Path) -> str:
    """The commit of the server's code, or the state of its working tree. Empty if it is in no repository."""
    if not isinstance(server, LocalSettings) or server.is_remote(folder):
        return ""
    command = server.command_in(folder)
    if server.ref == WORKING_TREE:
        return code_state([repository_for(command)], folder, command)[:12]
    if server.ref:
        return commit_of(repository_for(command), server.ref)[:12]
    sources = command.sources()
    return code_state(sources, folder, command)[:12] if any(map(repository_of, sources)) else ""


def _refuse_crossed_labels(variants: list[Variant]) -> None:
    """Refuse to sweep `label` with another setting. They would be crossed, not paired, so labels would repeat."""
    labelled = [variant.axes for variant in variants if "label" in variant.axes]
    if len({axes["label"] for axes in labelled}) < 2:
        return
    for one, other in combinations(labelled, 2):
        if one["label"] == other["label"] and one != other:
            key = next(key for key in one | other if one.get(key) != other.get(key))
            raise EvalkitError(
                f"label and {key} are both swept, so every label would be given to every value of {key}. "
                "Leave label out, or name each choice in conf/variant/NAME.yaml, which can set `server` too. "
                "For Git revisions, sweep server.ref=main,my-branch."
            )


def _with_sources(settings: VariantSettings, server: ServerSettings, privacy: Privacy) -> Variant:
    with noting_sources() as sources:
        if settings.variant_name:
            note_source(privacy.project / "conf" / "variant" / f"{settings.variant_name}.yaml")
        return replace(_build(settings, server, privacy), sources=sources)


def _build(settings: VariantSettings, server: ServerSettings, privacy: Privacy) -> Variant:
    folder, own = privacy.project, _chosen(settings)
    bundle = _chosen(settings.variant) if settings.variant else {}
    base = server.base_config(folder)
    languages = ({"languages": DEFAULT_LANGUAGES} | base | bundle | own)["languages"]
    # A named variant or a config may describe every language. Drop the ones that this sweep does not expose.
    for language, source in product(set(LANGUAGES) - set(languages), (bundle, base)):
        if isinstance(parameters := source.get("tool", {}).get("parameters"), dict):
            parameters.pop(language, None)
    chosen = agreed(bundle, own, f"variant={settings.variant_name} and the other settings")

    texts: Json = {
        key: None if chosen[key] == GENERATED else load_text(key, chosen[key], privacy)
        for key in ("description", "instructions")
        if key in chosen
    }
    overrides = with_files_read("overrides", chosen.get("overrides", {}), privacy)
    tool = with_files_read("tool", chosen.get("tool"), privacy)
    config = server.configure(base, chosen | ({"tool": tool} if tool else {}), texts)

    defaults = default_axes(base)
    axes = defaults | {"variant": settings.variant_name or "baseline", "server": server.kind}
    given = leaves(own) | leaves(server.model_dump(exclude_defaults=True, exclude={"kind"}), "server.")
    axes |= {key: level(value) for key, value in given.items()} | ({"label": settings.label} if settings.label else {})
    tools = {tool: ToolOverride.model_validate(override) for tool, override in overrides.items()}
    output = Output.model_validate(chosen.get("output", {}))
    return Variant(
        name=presentation_name(axes, defaults),
        server_name="",
        axes=axes,
        config=config,
        instructions=None if config else texts.get("instructions"),
        overrides=tools,
        defaults=server.defaults,
        output=output,
        functions=_function_sources(outputs_of(output, tools).values(), folder),
        choices={key: with_files_read(key, chosen[key], privacy) for key in SETTINGS if key in chosen},
        files=read_files(chosen.get("files", []), chosen.get("skills", []), privacy),
    )


def _function_sources(outputs: Iterable[Output], folder: Path) -> dict[str, str]:
    """The source of each `output.function`. Each is imported now, to find its mistakes before any trial."""
    sources = {}
    for reference in (output.function for output in outputs if output.function):
        note_source(path := project_path(reference.rpartition(":")[0], folder))
        sources[reference] = read_text(path)
        load_function(reference, sources[reference])
    return sources


def _chosen(bundle: Bundle) -> Json:
    """The presentation settings that were given, spelled so that equal choices compare equal."""
    given = bundle.model_dump(include=set(Bundle.model_fields), exclude_unset=True)
    chosen = {key: value for key, value in _without_unchanged(given).items() if value != _UNCHANGED.get(key)}
    if "languages" in chosen:
        order = {name: index for index, name in enumerate(LANGUAGES)}
        chosen["languages"] = sorted(set(chosen["languages"]), key=lambda name: order.get(name, len(order)))
    if "hide" in chosen:
        chosen["hide"] = sorted(set(chosen["hide"]) - {"none"})
    return chosen


def _without_unchanged(given: Json) -> Json:
    """Drop the settings that are null or empty, also under `output`, since they change nothing."""
    for holder in (given, *given.get("overrides", {}).values()):
        if output := {key: value for key, value in holder.pop("output", {}).items() if value is not None}:
            holder["output"] = output
    if "overrides" in given:
        given["overrides"] = {tool: each for tool, each in given["overrides"].items() if each}
    return {key: value for key, value in given.items() if value not in (None, {})}
