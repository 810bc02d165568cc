"""`evalkit import LOG…`."""

import shlex
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

from evalkit.cli.options import command_parser
from evalkit.errors import EvalkitError, suggest
from evalkit.support.files import MAX_TEXT_BYTES, MB
from evalkit.support.terminal import say
from evalkit.support.yaml_files import to_yaml
from evalkit.tasks.session_logs import TAG, Extract, RecordedSession, read_sessions

_HEADING = """\
# Imported from recorded sessions. Each expected call is only what happened then: correct those that were wrong.
# What looked like a secret is redacted. Read the rest before you share it.
"""


def import_command(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.each < 1 or options.back < 0:
        parser.error("--each must be at least 1, and --back at least 0")
    if options.output.suffix not in (".yaml", ".yml"):
        parser.error("--output must end in .yaml")
    sessions = [session for path in options.logs for file in _files(path) for session in read_sessions(file)]
    server = _server(options.server, sessions)
    sessions = [each for each in sessions if not each.is_clients or server in each.servers]
    extract = Extract(server, options.each, options.back, options.arguments)
    tasks = list({task["id"]: task for session in sessions for task in extract.tasks(session)}.values())
    if not tasks:
        raise EvalkitError(
            f"No call to an MCP tool is in {', '.join(map(str, options.logs))}. Give logs from ~/.claude/projects or "
            "~/.codex/sessions, or JSON with a conversation's `messages`."
        )
    _write(options.output, _HEADING + "".join(f"\n{to_yaml([task])}" for task in tasks))

    expected = [task["check"]["first_call"] for task in tasks]
    counts = Counter("no tool" if call == "none" else call["tool"] for call in expected)
    say(f"Wrote {len(tasks)} first-call tasks, tagged {TAG}, to {options.output}")
    say(f"Expected: {', '.join(f'{tool} ({count})' for tool, count in counts.most_common())}")
    say("\nRead them, since each expected call is only what happened then. Then run them:")
    where = (
        "server=none" if all("tools" in task for task in tasks) else f"server=mcp_json server.name={server or 'NAME'}"
    )
    say(f"  evalkit {shlex.quote(f'tasks={options.output}')} {where} driver=model model=anthropic model.name=NAME")
    return 0


def _parser() -> ArgumentParser:
    parser, usual = command_parser("import"), Extract()
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG", help="a .jsonl or .json file, or a folder of them")
    parser.add_argument("--server", metavar="NAME", help="the MCP server whose calls count (default: the only one)")
    for name, about in {
        "each": "most tasks for one message of the user's",
        "back": "how many of the user's earlier messages a history reaches back to",
    }.items():
        default = getattr(usual, name)
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help=f"{about} (default: {default})")
    parser.add_argument("--arguments", action="store_true", help="expect the recorded arguments, and not only the tool")
    parser.add_argument(
        "-o", "--output", type=Path, default="imported.yaml", metavar="FILE", help="default: %(default)s"
    )
    return parser


def _files(path: Path) -> list[Path]:
    return (
        sorted(each for each in path.rglob("*.json*") if each.suffix in (".json", ".jsonl"))
        if path.is_dir()
        else [path]
    )


def _server(named: str | None, sessions: list[RecordedSession]) -> str | None:
    called = {server for session in sessions for server in session.servers}
    if named and called and named not in called:
        raise EvalkitError(f"No tool of the server {named!r} was called. {suggest(named, called)}")
    if not named and len(called) > 1:
        raise EvalkitError(
            f"The logs hold calls to several servers: {', '.join(sorted(called))}. Name one with --server."
        )
    return named or next(iter(called), None)


def _write(path: Path, text: str) -> None:
    content = text.encode(errors="replace")
    if len(content) > MAX_TEXT_BYTES:
        raise EvalkitError(
            f"The tasks would pass {MAX_TEXT_BYTES // MB} MB. Give fewer logs, or lower --each or --back."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise EvalkitError(f"Cannot write {path}: {error.strerror}. Name another file with --output.") from None
