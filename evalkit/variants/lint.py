"""Faults in presentations that would spoil a comparison, or a real client's view of the tool."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Protocol

from evalkit.variants.cuts import past_limits
from evalkit.variants.mentions import mentions
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import UNIONS, odd_names, parameters
from evalkit.variants.settings import LANGUAGES
from evalkit.variants.variant import Variant


class Observed(Protocol):
    label: str
    variant: Variant
    advertised: Presentation
    presentation: Presentation


def lint(variants: Sequence[Observed]) -> list[str]:
    findings = [f"{each.label}: {finding}" for each in variants for finding in _findings(each)]
    for one, other in combinations(variants, 2):
        if one.presentation == other.presentation:
            findings.append(f"{one.label} and {other.label} have identical presentations.")
    return findings


def _findings(observed: Observed) -> Iterator[str]:
    variant, advertised, presentation = observed.variant, observed.advertised, observed.presentation
    names = {tool["name"] for tool in presentation.tools}
    gone = [tool["name"] for tool in advertised.tools if tool["name"] not in names]
    hidden = [
        path.partition(".")[2] if path.partition(".")[0] in variant.overrides else path for path in variant.hidden
    ]
    absent = [name for name in LANGUAGES if variant.config and (name not in variant.languages or name in hidden)]

    texts = {"the instructions": presentation.instructions or ""}
    for tool in presentation.tools:
        texts[f"the description of {tool['name']}"] = tool.get("description") or ""
    yield from past_limits(presentation)
    yield from _refused_by_providers(presentation)

    for tool in presentation.tools:
        described = dict(parameters(tool["inputSchema"], tool["inputSchema"]))
        texts |= {f"{tool['name']}.{path}": text for path, text in described.items()}
        if undescribed := [path for path, text in described.items() if not text.strip()]:
            yield f"{tool['name']} has undescribed parameters: {', '.join(undescribed)}."

    places: dict[str, list[str]] = {}
    for where, text in texts.items():
        # Packages can be requested for a language that is not exposed.
        for name in mentions(text, [*hidden, *gone], [] if ".requirements" in where else absent):
            places.setdefault(name, []).append(where)
    for name, found in places.items():
        yield f"{name} is not offered, but is mentioned in {', '.join(found)}."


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
