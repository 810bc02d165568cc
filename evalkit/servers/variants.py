"""From presentation settings and a server's settings to a variant: texts read, bundles merged, a readable name."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from evalkit.json_data import Json, agreed, leaves
from evalkit.servers.settings import ServerSettings
from evalkit.variants.names import default_axes, level, presentation_name, server_name
from evalkit.variants.settings import DEFAULT_LANGUAGES, LANGUAGES, Bundle, ToolOverride, VariantSettings
from evalkit.variants.texts import GENERATED, load_text, with_files_read
from evalkit.variants.variant import Variant


def build_variants(choices: Sequence[tuple[VariantSettings, ServerSettings]], folder: Path) -> list[Variant]:
    """One for each choice. A name mentions the server only where that tells it from the others."""
    variants = [_build(settings, server, folder) for settings, server in choices]
    sweep = [variant.axes for variant in variants]
    named = []
    for (settings, server), variant in zip(choices, variants, strict=True):
        own_server = server_name(variant.axes, sweep)
        name = settings.label or f"{variant.name} {own_server}".strip() or "baseline"
        named.append(replace(variant, name=name, server_name=own_server or server.kind))
    return named


def _build(settings: VariantSettings, server: ServerSettings, folder: Path) -> Variant:
    own = _chosen(settings)
    bundle = _chosen(settings.variant) if settings.variant else {}
    base = server.base_config(folder)
    languages = ({"languages": DEFAULT_LANGUAGES} | base | bundle | own)["languages"]
    # A named variant or a config words every language, and has to fit whichever of them a sweep exposes.
    for language, source in product(set(LANGUAGES) - set(languages), (bundle, base)):
        if isinstance(parameters := source.get("tool", {}).get("parameters"), dict):
            parameters.pop(language, None)
    chosen = agreed(bundle, own, f"variant={settings.variant_name} and the other settings")

    texts: Json = {
        key: None if chosen[key] == GENERATED else load_text(key, chosen[key], folder)
        for key in ("description", "instructions")
        if key in chosen
    }
    overrides = with_files_read("overrides", chosen.get("overrides", {}), folder)
    config = server.configure(base, chosen, texts, folder)

    defaults = default_axes(base)
    axes = defaults | {"variant": settings.variant_name or "baseline", "server": server.kind}
    given = leaves(own) | leaves(server.model_dump(exclude_defaults=True, exclude={"kind"}), "server.")
    axes |= {key: level(value) for key, value in given.items()} | ({"label": settings.label} if settings.label else {})
    return Variant(
        name=presentation_name(axes, defaults),
        server_name="",
        axes=axes,
        config=config,
        instructions=None if config else texts.get("instructions"),
        overrides={tool: ToolOverride.model_validate(override) for tool, override in overrides.items()},
        defaults=server.defaults,
    )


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
