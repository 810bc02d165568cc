"""`evalkit init --server`: which server is meant, and the experiment and variant for it."""

import json
import os
import shlex
from pathlib import Path
from string import Template

from evalkit.cli.variants import observed_variants
from evalkit.config.sweep import compose
from evalkit.draft.starters import starter_tasks, writing_call
from evalkit.errors import EvalkitError, suggest
from evalkit.redaction import FROM_VARIABLE, REDACTED, redact
from evalkit.servers.client_config import Entry, list_entries
from evalkit.servers.local.command import Command
from evalkit.support.interpolation import escape_interpolations
from evalkit.support.json_data import Json, to_json
from evalkit.support.paths import user_path
from evalkit.support.yaml_files import read_yaml, to_yaml
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import parameters

CLIENT_CONFIGS = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json")
_WHICH_SERVER = {"file": CLIENT_CONFIGS[0], "name": None, "command": None, "url": None}  # with their defaults

EXPERIMENT = """\
# @package _global_
defaults:
  - override /server: $kind
question: Do my texts serve the agent better than the server's own?
${server}tasks: "$name" # experiments/suites/$name/
hydra:
  sweeper:
    params:
      variant: baseline,$name # the server as it is, and conf/variant/$name.yaml
"""

VARIANT = """\
# The server's texts, to edit. The agent is shown these, and the server is untouched.
# Delete what you leave as it is, so that it follows the server. Null keeps the server's own.
# A tool also takes `name: NEW_NAME` and `visible: false`.
"""

TASKS = """\
# yaml-language-server: $schema=../../task.schema.json
# `first_call` ends a trial at its first call, which is not executed. `scripts` are for runs without a model.
# The tasks tagged `starter` name their tool, so they say nothing about wording. Reword them, or leave them out.
"""

WRITES = """\
# yaml-language-server: $$schema=../task.schema.json
# A template for tasks that really execute, and are graded on the backend's state. Run it with tasks=$name-writes.
# {trial} is new for each trial. The commands get the variables that server.env names.
setup:
  # Replace this line with commands that make and fill a piece of the backend, such as: createdb test_{trial}
  - echo "Edit experiments/suites/$name-writes.yaml first." >&2; exit 1
  - echo "title=Report {trial}" >> $$EVALKIT_VALUES # gives {title} to the prompt, the server and the checks
# server: {set_env: {DATABASE: "test_{trial}"}} # points the server to that piece
state: echo "Replace this with a command that prints the piece." >&2; exit 1 # such as psql -c 'TABLE reports'
teardown: "true" # such as: dropdb --force test_{trial}
tasks:
  - id: write
    prompt: Add a record titled "{title}".
    # mocks: {$tool: {error: 429 Too Many Requests, times: 1}} # plants a failure
    check:
      - {state: true, contains: "{title}"}
    scripts: # for runs without a model
      - - $tool: $arguments
"""

NEXT = """
Check that it works, with no API key and no call to a tool:
  evalkit +experiment=$name
Have a model write tasks for the $count tools:
  evalkit draft +experiment=$name writer=anthropic writer.name=NAME budget_usd=1
See which tools a model takes for which:
  evalkit +experiment=$name variant=baseline select.without=starter budget_usd=1 \\
    driver=model model=anthropic model.name=NAME
Then edit conf/variant/$name.yaml, and run that again without variant=baseline to compare.
To test tools that write, fill in experiments/suites/$name-writes.yaml."""


def server_scaffold(name: str, server: str | None, settings: list[str]) -> tuple[dict[str, str], str]:
    """The files to write, by path, and the advice on what to do next. The server starts only for a handshake."""
    for setting in settings:
        if not setting.startswith(("server=", "server.")):
            raise EvalkitError(f"init takes one name, and settings of the server, not {setting.partition('=')[0]!r}.")
    if not any(setting.startswith("server=") for setting in settings) or server is not None:
        settings = [*_settings_for(server or "", settings), *settings]
    arm, *others = compose(settings).spec.arms
    if others:
        raise EvalkitError("init scaffolds for one server, so its settings cannot be swept.")
    options = {key: value for key, value in arm.server.options.items() if value not in ("", [])}
    _refuse_secrets(options)
    experiment = Template(EXPERIMENT).substitute(
        kind=arm.server.name, server=_to_config({"server": options}) if options else "", name=name
    )
    _refuse_another_experiment(name, arm.server.name, options)

    advertised = observed_variants(settings)[0].advertised
    if not advertised.tools:
        raise EvalkitError("The server lists no tools, so there is nothing to test.")
    files = {f"conf/experiment/{name}.yaml": experiment}
    variant: Json = {"overrides": _texts(advertised)}
    if instructions := _editable(advertised.instructions):
        path = f"experiments/texts/instructions/{name}.md"
        files[path], variant = f"{instructions}\n", {"instructions": path} | variant
    files[f"conf/variant/{name}.yaml"] = VARIANT + _to_config(variant)
    files[f"experiments/suites/{name}/tasks.yaml"] = TASKS + to_yaml(starter_tasks(advertised))
    tool, arguments = writing_call(advertised)
    arguments |= {key: "{title}" for key, value in arguments.items() if value == "example"}
    writes = Template(WRITES).substitute(name=name, tool=to_json(tool), arguments=to_json(arguments))
    files[f"experiments/suites/{name}-writes.yaml"] = writes
    saved = {"instructions": advertised.instructions, "tools": advertised.tools}  # for server=mocked
    files[f"experiments/servers/{name}.json"] = json.dumps(saved, ensure_ascii=False, indent=2) + "\n"
    return files, Template(NEXT).substitute(name=name, count=len(advertised.tools))


def _settings_for(server: str, given: list[str]) -> list[str]:
    if server.startswith(("http://", "https://")):
        return ["server=http", f"server.url={json.dumps(server)}"]
    if server.endswith(".json") and (os.path.isfile(user_path(server)) or " " not in server):  # noqa: PTH113 (any text)
        return ["server=mcp_json", f"server.file={json.dumps(server, ensure_ascii=False)}"]
    configs = {file: list_entries(Path(file)) for file in CLIENT_CONFIGS if Path(file).is_file()}
    for file, entries in configs.items():
        if server in entries or (not server and len(entries) == 1):
            entry = json.dumps(server or next(iter(entries)), ensure_ascii=False)
            named = [] if any(each.startswith("server.name=") for each in given) else [f"server.name={entry}"]
            return ["server=mcp_json", f"server.file={file}", *named]
        if not server:
            return ["server=mcp_json", f"server.file={file}"]
    if server in ("mcp_json", "stdio", "http"):
        return [f"server={server}"]
    if not server:
        raise EvalkitError(f"There is no {CLIENT_CONFIGS[0]} here. Give --server a config file, a URL or a command.")
    return ["server=stdio", f"server.command={json.dumps(_command(server, configs), ensure_ascii=False)}"]


def _command(text: str, configs: dict[str, dict[str, str]]) -> list[str]:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise EvalkitError(f"--server: cannot read the command ({error}).") from None
    if configs and len(words) == 1:
        try:
            Command(words, Path.cwd()).program()
        except EvalkitError:
            mend = suggest(text, [name for entries in configs.values() for name in entries])
            raise EvalkitError(f"{text!r} is neither a program nor an entry of {', '.join(configs)}. {mend}") from None
    return words


def _refuse_secrets(options: Json) -> None:
    """Refuse server settings that may hold a secret, since the new files are meant to be committed."""
    words = [str(word) for key in ("command", "args") for word in ("", *options.get(key, ()))]
    words += [f"{name}={value}" for name, value in options.get("set_env", {}).items()]
    Entry(Path(), words, url=options.get("url")).keep_secrets()
    for word in (*words, options.get("url", "")):
        if redact(word) != word and not word.startswith(FROM_VARIABLE):
            raise EvalkitError(
                f"{redact(word)} may hold a secret, and would be written to a file. Write env:VARIABLE in place of "
                "an argument, name a variable in server.env, "
                "or put the server in .mcp.json, of which only the entry's name is written."
            )


def _refuse_another_experiment(name: str, kind: str, options: Json) -> None:
    """Refuse if an experiment of this name exists for another server. The new files would not fit it."""
    path = Path(f"conf/experiment/{name}.yaml")
    if not path.is_file():
        return
    written = read_yaml(path) or {}
    is_same_kind = {"override /server": kind} in written.get("defaults", [])
    own, new = (_WHICH_SERVER | (given or {}) for given in (written.get("server"), escape_interpolations(options)))
    if not is_same_kind or any(own[key] != new[key] for key in _WHICH_SERVER):
        raise EvalkitError(f"{path} is for another server. Choose a new name: evalkit init NAME --server …")


def _texts(server: Presentation) -> Json:
    texts: Json = {}
    for tool in server.tools:
        schema = tool["inputSchema"]
        by_path = {"": texts.setdefault(tool["name"], {"description": _editable(tool.get("description"))})}
        for path, text in parameters(schema, schema):  # a parent comes before its fields
            parent = max((each for each in by_path if path.startswith(each)), key=len)
            own = by_path[parent].setdefault("parameters", {})
            by_path[f"{path}."] = own.setdefault(path.removeprefix(parent), {"description": _editable(text)})
    return texts


def _editable(text: str | None) -> str | None:
    """The text, or None if a variant would not send it as it is: it held a secret, or could name a file."""
    return text if text and REDACTED not in text and len(text.split()) > 1 else None


def _to_config(data: Json) -> str:
    return to_yaml(escape_interpolations(data))
