"""The texts of a baseline by name, and the variants that change some of them."""

import copy
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from evalkit.errors import EvalkitError, suggest
from evalkit.redaction import has_match
from evalkit.support.disk import publish
from evalkit.support.interpolation import escape_interpolations
from evalkit.support.json_data import Json, digest, layered
from evalkit.support.yaml_files import to_yaml
from evalkit.trial.arm import ArmSpec, Subject
from evalkit.variants.bundle import Bundle
from evalkit.variants.diff import Edit, Side, edits
from evalkit.variants.lint import lint
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import parameters
from evalkit.variants.settings import Output, ToolOverride

Texts = dict[str, str]  # by name: `instructions`, TOOL.description or TOOL.parameters.NAME

INSTRUCTIONS = "instructions"


@dataclass(frozen=True)
class TextPlace:
    """Where a text is in a presentation: the instructions, a tool's description or a parameter's."""

    tool: str | None = None  # by the server's own name; None for the instructions
    parameter: tuple[str, ...] = ()  # the path to a nested parameter; empty for the tool's description

    @property
    def name(self) -> str:
        if self.tool is None:
            return INSTRUCTIONS
        return f"{self.tool}.parameters.{'.'.join(self.parameter)}" if self.parameter else f"{self.tool}.description"

    def override(self, text: str) -> Json:
        """The tool override that puts `text` in this place."""
        settings: Json = {"description": text}
        for name in reversed(self.parameter):
            settings = {"parameters": {name: settings}}
        return settings


class Wording:
    """The baseline's `texts` whose names match `patterns`. A variant is given as `changes` to them."""

    def __init__(self, baseline: Subject, patterns: Sequence[str]) -> None:
        for axis in (axis for axis, value in baseline.variant.levels if axis.new_tools(value)):
            raise EvalkitError(
                f"This command can reword only the server's own tools. Leave {axis.key} out, and add it afterwards."
            )
        self.baseline = baseline
        self.tools = Side(baseline.presentation, baseline.variant).tools
        found = dict(self._find_texts())
        self.places = {place.name: place for place in found}
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in self.places):
                raise EvalkitError(f"No text is named {pattern!r}. {suggest(pattern, self.places)}")
        self.texts: Texts = {
            place.name: text for place, text in found.items() if any(fnmatchcase(place.name, each) for each in patterns)
        }
        for name in (name for name, text in self.texts.items() if has_match(text)):
            raise EvalkitError(
                f"{name} holds a key or a match for redact, and a search stores the texts that it tries. "
                "Narrow the redact pattern, or leave this text out of optimize.texts or ablate.texts."
            )

    def changes(self, texts: Texts) -> Texts:
        return {name: text for name, text in texts.items() if text != self.texts[name]}

    def label(self, kind: str, changes: Texts) -> str:
        """A label for the changes, such as `candidate-1a2b3c4d`, which is the same in every run."""
        return f"{kind}-{digest([self.baseline.variant.settings, changes])[:8]}"

    def presentation(self, changes: Texts) -> Presentation:
        overrides: Json = {}
        for name, text in changes.items():
            if tool := self.places[name].tool:
                overrides = layered(overrides, {self.tools[tool]["name"]: self.places[name].override(text)})
        on_top = replace(
            self.baseline.variant,
            instructions=changes.get(INSTRUCTIONS),
            overrides={tool: ToolOverride.model_validate(each) for tool, each in overrides.items()},
            output=Output(),
            choices={},
        )
        return Overlay(self.baseline.presentation, on_top).presentation

    def edits(self, changes: Texts) -> list[Edit]:
        variant = self.baseline.variant
        return edits(Side(self.baseline.presentation, variant), Side(self.presentation(changes), variant))

    def new_findings(self, changes: Texts) -> list[str]:
        """The lint warnings that the changes bring, and that the baseline does not have."""
        changed = copy.copy(self.baseline)
        changed.presentation = self.presentation(changes)
        # An old finding that now lists fewer places, or gives another length, is not new.
        old = [_words(finding) for finding in lint([self.baseline])]
        findings = [finding for finding in lint([changed]) if not any(_words(finding) <= words for words in old)]
        return [finding.removeprefix(f"{self.baseline.label}: ") for finding in findings]

    def arm(self, label: str, changes: Texts, folder: Path) -> ArmSpec:
        """The baseline's arm with the changes. Instructions must come from a file, which is written in `folder`."""
        bundle = self._bundle(changes)
        if INSTRUCTIONS in bundle:
            path = folder / f"{digest(bundle[INSTRUCTIONS])[:16]}.md"
            _write(path, bundle[INSTRUCTIONS])
            bundle[INSTRUCTIONS] = str(path)
        replaced = {*Bundle.model_fields, "variant", "variant_name"}
        rest = self.baseline.spec.model_dump(exclude_unset=True, exclude=replaced)
        return ArmSpec.model_validate(rest | bundle | {"label": label})

    def write_variant(self, name: str, changes: Texts, project: Path) -> Path:
        """Write the file that `variant=NAME` reads, with the baseline's own presentation settings included."""
        bundle, named = self._bundle(changes), self.baseline.spec.variant
        if INSTRUCTIONS in bundle:
            _write(project / "experiments" / "texts" / INSTRUCTIONS / f"{name}.md", bundle[INSTRUCTIONS])
            bundle[INSTRUCTIONS] = name
        if named and named.server:
            bundle["server"] = named.server
        path = project / "conf" / "variant" / f"{name}.yaml"
        text = to_yaml(escape_interpolations(bundle))
        _write(path, text.rstrip("\n"))
        return path

    def _find_texts(self) -> Iterator[tuple[TextPlace, str]]:
        yield TextPlace(), self.baseline.presentation.instructions or ""
        for name, tool in self.tools.items():
            yield TextPlace(name), tool.get("description") or ""
            ways: dict[str, tuple[str, ...]] = {}
            for path, text in parameters(tool["inputSchema"], tool["inputSchema"]):
                # A parameter's own name may hold a dot.
                parent = max((each for each in ways if path.startswith(f"{each}.")), key=len, default=None)
                ways[path] = (path,) if parent is None else (*ways[parent], path.removeprefix(f"{parent}."))
                yield TextPlace(name, ways[path]), text

    def _bundle(self, changes: Texts) -> Json:
        """The presentation settings with every text in full. Console's go in its config, so it can serve them."""
        variant = self.baseline.variant
        settings = copy.deepcopy(variant.settings)
        bundle = {key: settings[key] for key in ("languages", "tool", "overrides", "output") if settings.get(key)}
        bundle |= copy.deepcopy(variant.choices)
        for given in filter(None, (self.baseline.spec.variant, self.baseline.spec)):
            bundle |= given.model_dump(include={"files", "skills"}, exclude_none=True)
        if variant.instructions is not None:
            bundle[INSTRUCTIONS] = variant.instructions
        for name, text in changes.items():
            place = self.places[name]
            if place.tool is None:
                change: Json = {"tool": {INSTRUCTIONS: text}} if variant.config else {INSTRUCTIONS: text}
            elif variant.config and place.tool not in variant.overrides:
                change = {"tool": place.override(text)}
            else:
                change = {"overrides": {place.tool: place.override(text)}}
                if not place.parameter:  # a tool's own instructions are the start of the text that is replaced
                    bundle.get("overrides", {}).get(place.tool, {}).pop(INSTRUCTIONS, None)
                    bundle.get("tool", {}).pop("description", None)
            bundle = layered(bundle, change)
        return bundle


def _words(finding: str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*(?:\.\w+)*", finding))


def _write(path: Path, text: str) -> None:
    """Write the file unless it exists. Its name holds a digest, so an existing one is the same or the user's edit."""
    if not path.exists():
        publish(path, f"{text}\n".encode())
