"""Console's configuration as plain dictionaries. `mcp-console config resolve` does the work, and starts no interpreter.

In each function, `executable` or `version` chooses the Console, and relative paths are read from `project`.
"""

import json
import os
import re
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from evalkit.errors import EvalkitError, suggest
from evalkit.servers.console.runtimes import find_console
from evalkit.support.files import read_text
from evalkit.support.json_data import Json, leaves, to_json
from evalkit.support.paths import user_path
from evalkit.support.yaml_files import read_yaml
from evalkit.variants.mentions import mentions
from evalkit.variants.settings import LANGUAGES, hidden_paths

PROJECT_FILE = ".agents/console/config.yaml"


class Where(TypedDict, total=False):
    project: str | Path
    executable: str | Path | None
    version: str | None


class StaleTextWarning(UserWarning):
    """A literal text still mentions something that the config hides."""


def discover(
    config: Json | None = None,
    *,
    global_file: str | Path | bool = True,
    project_file: str | Path | bool = True,
    **where: Unpack[Where],
) -> Json:
    """The global file, the project's, then `config`, materialized. False turns a file off; a missing one is skipped."""
    return _checked(resolve([*_discovered(global_file, project_file, where), config or {}], "full", **where))


def read(file: str | Path, config: Json | None = None, **where: Unpack[Where]) -> Json:
    """One required JSON or YAML file, then `config`, materialized."""
    return _checked(resolve([_in_project(file, where), config or {}], "full", **where))


def materialize(config: Json | None = None, **where: Unpack[Where]) -> Json:
    """`config` with every default and generated text written out. Those texts are literal from then on."""
    return _checked(resolve([config or {}], "full", **where))


def prune(config: Json | None = None, **where: Unpack[Where]) -> Json:
    """`config` without the settings that equal Console's defaults."""
    return _checked(resolve([config or {}], "prune", **where))


def base_config(source: str, **where: Unpack[Where]) -> Json:
    """The user's config that a study starts from. Pruned, so that unedited texts are generated for each variant."""
    files = _discovered(True, True, where) if source == "discover" else [_in_project(source, where)]
    base = resolve([*files, {}], "prune", **where)
    # All three languages are Console's default, and so are pruned; they are not evalkit's.
    names_languages = any(_as_mapping(file).get("languages") for file in files)
    return {"languages": list(LANGUAGES), **base} if names_languages else base


def resolve(layers: list[Path | Json], form: Literal["full", "prune"], **where: Unpack[Where]) -> Json:
    """Have Console merge and validate up to two files, then one mapping."""
    command = [str(find_console(where.get("executable"), where.get("version"))), "config", "resolve"]
    command += [f"--{form}", "--format", "json"]
    files = [layer for layer in layers if isinstance(layer, Path)]
    mapping = next((layer for layer in layers if isinstance(layer, dict)), {})
    with tempfile.TemporaryDirectory() as scratch:
        # Console takes one file by name, and trips on a byte-order mark. Later layers go in as overrides, which merge
        # by the same rules as files.
        copy = Path(scratch, "config.yaml")
        overrides = [_as_mapping(file) for file in files[1:]] + ([mapping] if files else [])
        copy.write_text(read_text(files[0]) if files else to_json(mapping), encoding="utf-8")
        command += ["--config-file", str(copy)]
        for override in overrides:
            command += [word for key, value in override.items() for word in ("-c", f"{key}={to_json(value)}")]
        done = subprocess.run(command, cwd=_in_project(".", where), capture_output=True, encoding="utf-8", timeout=60)
    if done.returncode:
        source = " + ".join(map(str, files)) or "config"
        message = done.stderr.strip().replace(str(copy), source).replace("configuration with CLI overrides", source)
        raise EvalkitError(message.partition("; see docs/")[0] + "." + _mend(message, mapping, where))
    resolved: Json = json.loads(done.stdout)
    return resolved


def _discovered(global_file: str | Path | bool, project_file: str | Path | bool, where: Where) -> list[Path]:
    home = Path(os.environ.get("MCP_CONSOLE_HOME") or "~/.agents/console")
    choices = (global_file, home / "config.yaml"), (project_file, PROJECT_FILE)
    paths = [_in_project(default if choice is True else choice, where) for choice, default in choices if choice]
    return [path for path in paths if os.path.lexists(path)]


def _as_mapping(file: Path) -> Json:
    content = read_yaml(file)
    if not isinstance(content, dict):
        raise EvalkitError(f"{file}: expected one mapping document.")
    return content


def _mend(message: str, config: Json, where: Where) -> str:
    """Advice to add to Console's error about an unknown parameter: the names that it does know there."""
    if not (match := re.search(r"tool\.parameters\.(\S+): unknown or unavailable parameter", message)):
        return ""
    *parents, name = match[1].split(".parameters.")
    if not parents and name in LANGUAGES:
        return f" Add {name} to languages, or leave this setting out."
    node = resolve([{"languages": config.get("languages")}], "full", **where)["tool"]
    for parent in parents:
        node = node["parameters"].get(parent, {"parameters": {}})
    return " " + suggest(name, node["parameters"])


def _checked(config: Json) -> Json:
    tool = config.get("tool", {})
    hidden = hidden_paths(tool)
    absent = [language for language in LANGUAGES if language not in config.get("languages", LANGUAGES)]
    unseen = tuple(f"parameters.{path.replace('.', '.parameters.')}." for path in hidden)
    for key, text in leaves(tool).items():
        is_shown = (
            key.endswith(("description", "instructions")) and isinstance(text, str) and not key.startswith(unseen)
        )
        # Packages can be requested for a language that is not exposed.
        if is_shown and (stale := mentions(text, hidden, [] if "parameters.requirements." in key else absent)):
            message = f"tool.{key} mentions {', '.join(stale)}, which this config hides. Reword it, or set it to null."
            warnings.warn(message, StaleTextWarning, stacklevel=3)
    return config


def _in_project(path: str | Path, where: Where) -> Path:
    project = user_path(where.get("project", ".")).absolute()
    if not project.is_dir():
        raise EvalkitError(f"The project folder {project} does not exist.")
    return project / user_path(path)
