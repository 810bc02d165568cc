"""Descriptions and instructions, by a shipped text's name or a file's path."""

from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError, suggest
from evalkit.files import read_text
from evalkit.paths import search_folders

GENERATED = "generated"


def load_text(key: str, reference: str) -> str:
    """`key` is the setting that asks for it, such as `instructions` or `tool.parameters.sql.description`."""
    kind = "instructions" if key.endswith("instructions") else "description"
    named: dict[str, Path] = {}
    for folder in search_folders("experiments/texts"):
        for path in sorted(folder.glob(f"{kind}/*.*")) + sorted(folder.glob("*.*")):
            named.setdefault(path.stem, path)
    if reference in named:
        return read_text(named[reference])
    path = Path(reference).expanduser()
    if not path.is_file():
        mend = suggest(reference, [GENERATED, *named])
        raise EvalkitError(f"{key}: {reference!r} is neither a file nor the name of a text. {mend}")
    return read_text(path)


def with_files_read(key: str, value: Any) -> Any:
    """`value` with each text that is written `{file: PATH}` replaced by the file's content."""
    if not isinstance(value, dict):
        return value
    if key.endswith((".description", ".instructions")) and isinstance(value.get("file"), str) and len(value) == 1:
        return load_text(key, value["file"])
    fixed = None if key.endswith(".parameters") else "value"  # a parameter's fixed value is data
    return {name: item if name == fixed else with_files_read(f"{key}.{name}", item) for name, item in value.items()}
