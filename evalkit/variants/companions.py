"""What comes with a tool: a variant's `system`, `files` and `skills`."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.redaction import keep_keys_in
from evalkit.support.files import MAX_TEXT_BYTES, require_file, text_of
from evalkit.support.json_data import Json
from evalkit.support.paths import project_path
from evalkit.support.sources import note_source
from evalkit.support.yaml_files import parse_yaml

SKILLS = ".agents/skills"  # where Codex looks for them
_CLAUDES_SKILLS = ".claude/skills"
_EVALS = "evals"  # where a skill usually keeps its own tests, which are not shipped with it
_GUIDES = ("AGENTS.md", "CLAUDE.md")  # clients put these before the conversation


class File(NamedTuple):
    content: bytes
    is_executable: bool

    @property
    def described(self) -> str:
        """The file's text, or its digest if it is binary."""
        try:
            return text_of(self.content, Path())
        except EvalkitError:
            return f"sha256:{hashlib.sha256(self.content).hexdigest()}"


def read_files(files: Mapping[str, str] | list[str], skills: Iterable[str], privacy: Privacy) -> dict[str, File]:
    """A variant's files and skills, by their names in a workspace."""
    found: dict[str, File] = {}
    for name, written in files.items() if isinstance(files, Mapping) else [(Path(each).name, each) for each in files]:
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise EvalkitError(f"files: {name} would lie outside the workspace.")
        found |= _read_all(project_path(written, privacy.project), name, "files", privacy)
    for skill in skills:
        folder = project_path(skill, privacy.project)
        _front_matter(_read(folder / "SKILL.md").described, f"{skill}/SKILL.md")
        found |= _read_all(folder, f"{SKILLS}/{folder.resolve().name}", "skills", privacy)
    for file in found.values():
        keep_keys_in(file.described)
    return found


def write_files(files: Mapping[str, File], workspace: Path) -> None:
    for name, file in files.items():
        copies = [name.replace(SKILLS, _CLAUDES_SKILLS, 1)] if name.startswith(SKILLS) else []
        for path in (workspace / each for each in (name, *copies)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.content)
            path.chmod(0o755 if file.is_executable else 0o644)


def prompt_for(extras: Json) -> str:
    """The text that an imitated client adds to the system prompt: `system`, guides such as AGENTS.md, and skills."""
    files = extras.get("files", {})
    skills = []
    for name in (name for name in files if PurePosixPath(name).match(f"{SKILLS}/*/SKILL.md")):
        front = _front_matter(files[name], name)
        if front.get("disable-model-invocation") is not True:
            title = front.get("name") or PurePosixPath(name).parent.name
            skills.append(f"- {title}: {front['description']} (read {name} before you use it)")
    parts = [extras.get("system"), *(files.get(name) for name in _GUIDES), skills and "\n".join(["Skills:", *skills])]
    return "\n\n".join(part.strip() for part in parts if part)


def _front_matter(text: str, origin: str) -> Json:
    front = parse_yaml(text.split("\n---")[0], origin) if text.startswith("---") else None
    if not (isinstance(front, dict) and front.get("description")):
        raise EvalkitError(f"skills: {origin} must start with `description: …` between two lines of ---.")
    return front


def _read_all(source: Path, name: str, setting: str, privacy: Privacy) -> dict[str, File]:
    """Read a file or a folder, to be placed at `name`. Hidden files and task files in a folder are skipped."""
    privacy.admit(source, setting)
    if not source.is_dir():
        return {str(PurePosixPath(name)): _read(source)}
    folder, found = source.resolve(), {}
    tasks = privacy.tasks_in(folder) | ({folder / _EVALS} if setting == "skills" else set())
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        is_hidden = any(part.startswith((".", "__pycache__")) for part in place.parts)
        if path.is_file() and not is_hidden and tasks.isdisjoint([path, *path.parents]):
            privacy.admit(path, setting)
            if tasks.isdisjoint(path.resolve().parents):  # a link may lead there too
                found[str(name / place)] = _read(path)
    return found


def _read(path: Path) -> File:
    require_file(path, MAX_TEXT_BYTES)
    note_source(path)
    return File(path.read_bytes(), os.access(path, os.X_OK))
