"""A task's shell commands: finding the scripts that they run, and filling in values safely."""

import codecs
import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from evalkit.errors import EvalkitError
from evalkit.support.files import file_digest
from evalkit.support.placeholders import PLACEHOLDER, Values

FOLDER_VARIABLE = "EVALKIT_FOLDER"
VALUE_PREFIX = "EVALKIT_VALUE_"  # before a value's name, in a command's environment

_INTERPRETER = r"(?:\S*/)?(?:(?:ba|z)?sh|python[\d.]*|Rscript|node|deno run|bun|ruby|perl|php|julia|uv run)"
_SCRIPT = re.compile(rf"\s*(?:{_INTERPRETER}\s+(?:--\S+\s+)*|(?=[\w.-]+/))([\w.-][\w./-]*)(?!\S)")
_SHELL = re.compile(r"(?:\S*/)?(?:ba|z)?sh(?!\S)")
_FULL_PATH = re.compile(r"(?<![\w/:.}$])/[\w./-]+")
_SCRIPT_SUFFIXES = (".sh", ".py", ".r", ".js", ".mjs", ".ts", ".rb", ".pl", ".php", ".jl")
_IN_FOLDER = re.compile(rf"\$\{{?{FOLDER_VARIABLE}\}}?\"?/([\w./-]+)")


@dataclass(frozen=True)
class TaskFolder:
    """The folder of a task file. Commands run in the workspace, but their scripts lie here, away from the agent."""

    path: Path = Path()
    copied: Collection[str] = ()  # the task's `files`, which commands find in the workspace

    def located(self, command: str) -> str:
        """The command with its script's full path: `Rscript grade.R` becomes `Rscript /tasks/grade.R`."""
        if (found := self._script(command)) is None:
            return command
        return command[: found.start(1)] + shlex.quote(str(self.path / found[1])) + command[found.end(1) :]

    def scripts(self, commands: Collection[str]) -> list[str]:
        return [found[1] for found in map(self._script, commands) if found]

    def files(self, commands: Collection[str]) -> list[str]:
        """The scripts that the commands run, and the files that they name as `$EVALKIT_FOLDER/NAME`."""
        named = [name for command in commands for name in _IN_FOLDER.findall(command) if (self.path / name).is_file()]
        elsewhere = [name for command in commands for name in _full_paths(command) if _is_script(name)]
        return self.scripts(commands) + named + elsewhere

    def data_elsewhere(self, command: str) -> list[Path]:
        """The data files that a command or its scripts name by absolute path."""
        texts = [command, *((self.path / name).read_text(errors="replace") for name in self.files([command]))]
        return [Path(name) for text in texts for name in _full_paths(text) if not _is_script(name)]

    def digests(self, names: Collection[str]) -> dict[str, str]:
        return {name: file_digest(self.path / name) for name in names}

    def refuse_unreadable_scripts(self, commands: Collection[str]) -> None:
        """Refuse a shell script saved in Windows form. A shell would read each carriage return as part of a word."""
        for found in filter(None, map(self._script, commands)):
            interpreter = found.string[: found.start(1)].strip()
            if interpreter and not _SHELL.match(interpreter):
                continue
            with (self.path / found[1]).open("rb") as script:
                line = script.readline(1000)
            if line.endswith(b"\r\n") or line.startswith(codecs.BOM_UTF8):
                raise EvalkitError(
                    f"{found[1]} has Windows line ends or a byte-order mark, which a shell misreads. "
                    "Save it with LF line ends, as UTF-8 without the mark."
                )

    def _script(self, command: str) -> re.Match[str] | None:
        found = _SCRIPT.match(command)
        is_own = found and os.path.isfile(self.path / found[1])  # noqa: PTH113 (any text)
        return found if found and is_own and str(PurePosixPath(found[1])) not in self.copied else None


def _full_paths(text: str) -> list[str]:
    return [name for name in _FULL_PATH.findall(text) if os.path.isfile(name)]  # noqa: PTH113 (any text)


def _is_script(name: str) -> bool:
    return name.lower().endswith(_SCRIPT_SUFFIXES)


_HARMLESS = re.compile(r"[\w@%+:,./-]+", re.ASCII)  # means the same to the shell wherever it stands
_OUTSIDE_QUOTES = re.compile(r"""\\[\s\S]|'[^']*'|['"()]|(?<!\S)#.*|<<-?\s*(?P<quote>['"\\]?)(?P<end>\w+)['"]?""")
_IN_DOUBLE_QUOTES = re.compile(r'\\[\s\S]|"|\$\(')
_LITERAL_DOCUMENT = "<<'"


def with_values(command: str, values: Values) -> str:
    """The command with its placeholders filled. The shell reads a value from a variable, so none can become code."""

    def replacement(found: re.Match[str]) -> str:
        if (value := values.get(found[1])) is None or _HARMLESS.fullmatch(value):
            return found[0] if value is None else value
        variable, quote = f"${{{VALUE_PREFIX}{found[1]}}}", _open_quote(command[: found.start()])
        if quote == _LITERAL_DOCUMENT:
            raise ValueError(f"{found[0]} cannot be filled in a quoted here-document. Write <<END, not <<'END'")
        return {'"': variable, "'": f"'\"{variable}\"'"}.get(quote, f'"{variable}"')

    return PLACEHOLDER.sub(replacement, command)


def _open_quote(start: str) -> str:
    """The quote that is still open at the end of `start`, if any. A here-document counts as a double quote."""
    opened, at = [""], 0
    while token := (_IN_DOUBLE_QUOTES if opened[-1] == '"' else _OUTSIDE_QUOTES).search(start, at):
        text, at = token[0], token.end()
        if text == "'":
            return text
        if (opened[-1], text) in (('"', '"'), ("(", ")")):
            opened.pop()
        elif text in ('"', "(", "$("):
            opened.append(text[-1])
        elif text.startswith("<<") and "\n" in start[at:]:
            if (end := re.compile(rf"\n\t*{token['end']}\n").search(start, at)) is None:
                return _LITERAL_DOCUMENT if token["quote"] else '"'
            at = end.end()
    return opened[-1]
