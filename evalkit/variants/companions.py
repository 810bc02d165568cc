"""What comes with a tool: a variant's `system`, `files` and `skills`."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from evalkit.errors import EvalkitError
from evalkit.support.files import MAX_TEXT_BYTES, require_file, text_of
from evalkit.support.json_data import Json
from evalkit.support.paths import project_path
from evalkit.support.yaml_files import parse_yaml

SKILLS = ".agents/skills"  # where Codex looks for them
_CLAUDES_SKILLS = ".claude/skills"
_GUIDES = ("AGENTS.md", "CLAUDE.md")  # which the clients put before the conversation


class File(NamedTuple):
    content: bytes
    is_executable: bool

    @property
    def described(self) -> str:
        """Its text or, if it has none, its digest."""
        try:
            return text_of(self.content, Path())
        except EvalkitError:
            return f"sha256:{hashlib.sha256(self.content).hexdigest()}"


def read_files(files: Mapping[str, str] | list[str], skills: Iterable[str], project: Path) -> dict[str, File]:
    """By their names in a workspace."""
    named = dict(files) if isinstance(files, Mapping) else {Path(each).name: each for each in files}
    for skill in skills:
        _about_skill(_read(project_path(skill, project) / "SKILL.md").described, f"{skill}/SKILL.md")
        named[f"{SKILLS}/{project_path(skill, project).resolve().name}"] = skill
    found: dict[str, File] = {}
    for name, written in named.items():
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise EvalkitError(f"files: {name} would lie outside the workspace.")
        source = project_path(written, project)
        found |= {str(name / path.relative_to(source)): _read(path) for path in _files_in(source)}
    return found


def write_files(files: Mapping[str, File], workspace: Path) -> None:
    for name, file in files.items():
        copies = [name.replace(SKILLS, _CLAUDES_SKILLS, 1)] if name.startswith(SKILLS) else []
        for path in (workspace / each for each in (name, *copies)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            path.chmod(0o755 if file.is_executable else 0o644)


def prompt_for(extras: Json) -> str:
    """What an imitated client tells the model of a presentation's extras."""
    files = extras.get("files", {})
    skills = [
        f"- {_about_skill(text, name)} (read {name} before you use it)"
        for name, text in files.items()
        if PurePosixPath(name).match(f"{SKILLS}/*/SKILL.md")
    ]
    parts = [extras.get("system"), *(files.get(name) for name in _GUIDES), skills and "\n".join(["Skills:", *skills])]
    return "\n\n".join(part.strip() for part in parts if part)


def _about_skill(text: str, origin: str) -> str:
    """Its name and description, from the front matter."""
    front = parse_yaml(text.split("\n---")[0], origin) if text.startswith("---") else None
    if not (isinstance(front, dict) and front.get("name") and front.get("description")):
        raise EvalkitError(f"skills: {origin} must start with name: and description: between two lines of ---.")
    return f"{front['name']}: {front['description']}"


def _files_in(source: Path) -> Iterator[Path]:
    """Of a folder, without its hidden files, which may hold secrets."""
    if not source.is_dir():
        yield source
    for path in sorted(source.rglob("*")):
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(source).parts):
            yield path


def _read(path: Path) -> File:
    require_file(path, MAX_TEXT_BYTES)
    return File(path.read_bytes(), os.access(path, os.X_OK))
