"""Descriptions and instructions, by a shipped text's name or a file's path."""

import os
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError, suggest
from evalkit.privacy import Privacy
from evalkit.support.files import read_text
from evalkit.support.paths import project_path, search_folders
from evalkit.support.sources import note_source

GENERATED = "generated"
_SUFFIXES = (".md", ".txt")


def load_text(key: str, reference: str, privacy: Privacy) -> str:
    """Read a text by its name or path. `key` is the setting that asks for it, such as `instructions`."""
    named = _named_texts(key, privacy.project)
    path, *others = named.get(reference) or [project_path(reference, privacy.project)]
    if others:
        raise EvalkitError(f"{key}: {reference!r} is both {path} and {others[0]}. Rename one.")
    if not path.is_file():
        mend = suggest(reference, [GENERATED, *named])
        raise EvalkitError(f"{key}: {reference!r} is neither a file nor the name of a text. {mend}")
    privacy.admit(path, key)
    note_source(path)
    return read_text(path)


def _named_texts(key: str, project: Path) -> dict[str, list[Path]]:
    """The files for each text's name, from the first folder that has the name. Only .md and .txt files count."""
    kind = "instructions" if key.endswith("instructions") else "description"
    named: dict[str, list[Path]] = {}
    for folder in (each for root in search_folders("experiments/texts", project) for each in (root / kind, root)):
        paths = sorted(path for path in folder.glob("*") if path.suffix.lower() in _SUFFIXES)
        named = {path.stem: [other for other in paths if other.stem == path.stem] for path in paths} | named
    return named


def with_files_read(key: str, value: Any, privacy: Privacy) -> Any:
    """`value` with each text that is written `{file: PATH}` replaced by the file's content."""
    is_text = key == "system" or key.endswith((".description", ".instructions"))
    if is_text and isinstance(value, str) and _is_reference(key, value, privacy.project):
        raise EvalkitError(f"{key} takes the text itself, and would send just {value!r}. Write {key}.file={value}.")
    if not isinstance(value, dict):
        return value
    if is_text and isinstance(value.get("file"), str) and len(value) == 1:
        return load_text(key, value["file"], privacy)
    holds_names = ("." not in key and key != "tool") or key.endswith((".parameters", ".split"))
    data = () if holds_names else ("value", "schema", "output", "tools")
    return {
        name: item if name in data else with_files_read(f"{key}.{name}", item, privacy) for name, item in value.items()
    }


def _is_reference(key: str, text: str, project: Path) -> bool:
    looks_like_a_file = len(text.split()) == 1 and text.lower().endswith(_SUFFIXES)
    is_a_file = os.path.isfile(project_path(text, project))  # noqa: PTH113 (takes any text)
    return looks_like_a_file or is_a_file or text in _named_texts(key, project)
