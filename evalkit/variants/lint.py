"""Faults in presentations that would spoil a comparison, or a real client's view of the tool."""

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import Protocol

from evalkit.support.json_data import Json
from evalkit.variants.axes.tool_search import CALL
from evalkit.variants.companions import prompt_for
from evalkit.variants.cuts import past_limits
from evalkit.variants.mentions import mentions
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import UNIONS, odd_names, parameters, schema_problem
from evalkit.variants.settings import LANGUAGES, hidden_paths
from evalkit.variants.tools import ShownTool
from evalkit.variants.variant import Variant


class Linted(Protocol):
    label: str
    variant: Variant
    advertised: Presentation
    presentation: Presentation


def lint(variants: Sequence[Linted], *, for_clients: bool = True) -> list[str]:
    """Warnings about the variants. With `for_clients`, they include texts that a real client would cut short."""
    findings = [f"{each.label}: {finding}" for each in variants for finding in _findings(each, for_clients)]
    for one, other in combinations(variants, 2):
        if one.presentation == other.presentation:
            findings.append(f"{one.label} and {other.label} have identical presentations.")
    return findings


def _findings(observed: Linted, for_clients: bool) -> Iterator[str]:
    variant, advertised, presentation = observed.variant, observed.advertised, observed.presentation
    tools = presentation.all_tools
    names = {name for tool in tools for name in (tool["name"], *_choices(tool))}
    gone = [tool["name"] for tool in advertised.tools if tool["name"] not in names]
    hidden = [path for path in variant.hidden if path.partition(".")[0] not in variant.overrides]  # Console's own
    absent = [name for name in LANGUAGES if variant.config and (name not in variant.languages or name in hidden)]

    offered = {tool["name"]: dict(parameters(tool["inputSchema"], tool["inputSchema"])) for tool in tools}
    known = Overlay(advertised, variant).by_name
    withdrawn = {name: _withdrawn(known[name], offered[name]) if name in known else [] for name in offered}
    # Each text, with the parameters that it must not mention. Another tool may have its own of the same name.
    nowhere = [
        path for paths in withdrawn.values() for path in paths if all(path not in own for own in offered.values())
    ]
    texts = {"the instructions": (presentation.instructions or "", nowhere)}
    if companions := prompt_for(presentation.extras):
        texts["what comes with the tools"] = companions, nowhere
    if for_clients:
        yield from past_limits(presentation)
    yield from _refused_by_providers(presentation)
    for tool in tools:
        name, described = tool["name"], offered[tool["name"]]
        unmentionable = list(dict.fromkeys([*withdrawn[name], *nowhere]))
        texts[f"the description of {name}"] = tool.get("description") or "", unmentionable
        texts |= {f"{name}.{path}": (text, unmentionable) for path, text in described.items()}
        if undescribed := [path for path, text in described.items() if not text.strip()]:
            yield f"{name} has undescribed parameters: {', '.join(undescribed)}."
        yield from _unfit_values(tool)
    places: dict[str, list[str]] = {}
    for where, (text, paths) in texts.items():
        # Packages can be requested for a language that is not exposed.
        for name in mentions(text, [*hidden, *paths, *gone], [] if ".requirements" in where else absent):
            places.setdefault(name, []).append(where)
    for name, found in places.items():
        yield f"{name} is not offered, but is mentioned in {', '.join(found)}."


def _choices(tool: Json) -> list[str]:
    """The enum values of a tool's parameters. A merged tool's actions are often named after the tools behind it."""
    schemas = [each for each in tool["inputSchema"].get("properties", {}).values() if isinstance(each, dict)]
    return [value for schema in schemas for value in schema.get("enum", ()) if isinstance(value, str)]


def _withdrawn(tool: ShownTool, offered: Collection[str]) -> list[str]:
    """The parameters of a tool that the variant hides or renames, by the server's names."""
    paths: list[str] = []
    for override in (each.override for each in tool.server_tools() if tool.name != CALL):
        paths += hidden_paths(override.model_dump(exclude_unset=True))
        paths += [name for name, each in override.parameters.items() if each.name]
    return [path for path in paths if path not in offered]


def _unfit_values(tool: Json) -> Iterator[str]:
    root = tool["inputSchema"]
    for name, schema in root.get("properties", {}).items():
        if isinstance(schema, dict):
            examples = schema["examples"] if isinstance(schema.get("examples"), list) else []
            for value in [*examples, *([] if schema.get("default") is None else [schema["default"]])]:
                if problem := schema_problem(value, root, schema):
                    yield f"a default or example of {tool['name']}.{name} does not fit its schema: {problem}."


def _refused_by_providers(presentation: Presentation) -> Iterator[str]:
    for tool in presentation.tools:
        if unions := [union for union in UNIONS if union in tool["inputSchema"]]:
            yield (
                f"{tool['name']} has {unions[0]} at the root of its schema, which Anthropic's API refuses and "
                "Claude Code rewrites. To test it all the same: model.adapt.merge_root_union=true."
            )
        if names := odd_names(tool["inputSchema"]):
            yield (
                f"{tool['name']} has parameters whose names Anthropic's API refuses, so Claude Code drops the tool: "
                f"{', '.join(names)}. To test it all the same: model.adapt.rename_parameters=true."
            )
