"""`evalkit import`: tasks from session logs, or with `--runs` a study from runs that were made elsewhere."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from collections import Counter
from pathlib import Path

from evalkit.cli.options import command_parser
from evalkit.errors import EvalkitError, suggest
from evalkit.logs.extract import TAG, Extract
from evalkit.logs.log import Log
from evalkit.logs.reading import log_files, read_logs
from evalkit.redaction import redacting
from evalkit.support.files import MAX_TEXT_BYTES, MB
from evalkit.support.terminal import say
from evalkit.support.words import count, listing
from evalkit.support.yaml_files import to_yaml

_HEADING = """\
# Imported from recorded sessions. Each expected call is only what happened then: correct those that were wrong.
# What looked like a secret is redacted. Read the rest before you share it.
"""
_FOR_TASKS = ("server", "each", "back", "arguments", "output")
_FOR_RUNS = ("study", "baseline", "results")


def import_command(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if bool(options.logs) == bool(options.runs):
        parser.error("give logs to make tasks of, or else --runs TABLE")
    for name in _FOR_TASKS if options.runs else _FOR_RUNS:
        if getattr(options, name) != parser.get_default(name):
            parser.error(f"--{name} {'cannot be used with' if options.runs else 'needs'} --runs")
    if options.each < 1 or options.back < 0:
        parser.error("--each must be at least 1, and --back at least 0")
    if options.output.suffix not in (".yaml", ".yml"):
        parser.error("--output must end in .yaml")
    for pattern in options.redact:
        try:
            if re.compile(pattern).match(""):
                parser.error(f"--redact {pattern!r} matches an empty text")
        except re.error as error:
            parser.error(f"--redact {pattern!r} is not a regular expression: {error}")
    with redacting(options.redact):
        if options.runs:
            _import_runs(options)
        else:
            _import_tasks(options)
    return 0


def _import_runs(options: Namespace) -> None:
    from evalkit.study.imported.store import import_runs

    study = options.runs.name.partition(".")[0] if options.study is None else options.study
    imported = import_runs(options.runs, options.results, study, options.baseline)
    runs = imported.runs
    variants, tasks = {run.variant for run in runs}, {run.task for run in runs}
    say(
        f"Study {study} has {count(len(runs), 'run')} of {count(len(variants), 'variant')} "
        f"on {count(len(tasks), 'task')}, {imported.logs:,} with a log. Its baseline is {imported.baseline}.",
        wrap=True,
    )
    if imported.text_columns:
        say(f"Left out the columns that hold no numbers: {listing(imported.text_columns)}.", wrap=True)
    for line in [*_skipped_lines(imported.skipped), *imported.notes]:
        say(line, wrap=True)
    where = shlex.join(["--study", study, *(["--results", options.results] if options.results != "results" else [])])
    say("\nNext:" + "".join(f"\n  evalkit {command} {where}" for command in ("compare", "explain", "report")))


def _import_tasks(options: Namespace) -> None:
    skipped: Counter[str] = Counter()
    logs: list[Log] = []
    for file in (file for path in options.logs for file in log_files(path)):
        logs += (found := read_logs(file, skipped))
        skipped["files that are not logs"] += not found
    server = _server(options.server, logs)
    extract = Extract(server, options.each, options.back, options.arguments)
    relevant = [log for log in logs if not log.client or server in log.servers]
    skipped["sessions that never call the server"] += len(logs) - len(relevant)
    tasks = list({task["id"]: task for log in relevant for task in extract.tasks(log, skipped)}.values())
    if not tasks:
        where = ", ".join(map(str, options.logs))
        problem = (
            f"No call to an MCP tool is in {where}. Give logs from ~/.claude/projects or ~/.codex/sessions, or JSON "
            "with a conversation's `messages`."
        )
        if server:
            problem = (
                f"No call to {server} in {where} makes a task. What `claude -p` and `codex exec` print lacks the "
                "prompt; their logs in ~/.claude/projects and ~/.codex/sessions have it."
            )
        raise EvalkitError("\n".join([problem, *_skipped_lines(skipped)]))
    _write(options.output, _HEADING + "".join(f"\n{to_yaml([task])}" for task in tasks))

    expected = [task["check"]["first_call"] for task in tasks]
    counts = Counter("no tool" if call == "none" else call["tool"] for call in expected)
    say(f"Wrote {count(len(tasks), 'first-call task')}, tagged {TAG}, to {options.output}")
    say(f"Expected: {', '.join(f'{tool} ({times})' for tool, times in counts.most_common())}")
    for line in _skipped_lines(skipped):
        say(line, wrap=True)
    say("\nRead them, since an expected call is only what the agent did at the time. Then run them:")
    where = (
        "server=none" if all("tools" in task for task in tasks) else f"server=mcp_json server.name={server or 'NAME'}"
    )
    say(f"  evalkit {shlex.quote(f'tasks={options.output}')} {where} driver=model model=anthropic model.name=NAME")


def _skipped_lines(skipped: Counter[str]) -> list[str]:
    return [f"Skipped {what}: {times:,}." for what, times in skipped.items() if times]


def _parser() -> ArgumentParser:
    parser, usual = command_parser("import"), Extract()
    about = "a regular expression for text to redact; may be repeated"
    parser.add_argument("--redact", action="append", default=[], metavar="PATTERN", help=about)
    add = parser.add_argument_group("tasks from logs").add_argument
    add("logs", nargs="*", type=Path, metavar="LOG", help="a .jsonl or .json file, or a folder of them")
    add("--server", metavar="NAME", help="the MCP server whose calls count (default: the only one)")
    for name, about in {
        "each": "the most tasks to make from one user message",
        "back": "how many earlier user messages a task's history includes",
    }.items():
        default = getattr(usual, name)
        add(f"--{name}", type=int, default=default, metavar="N", help=f"{about} (default: {default})")
    add("--arguments", action="store_true", help="expect the recorded arguments, and not only the tool")
    add("-o", "--output", type=Path, default=Path("imported.yaml"), metavar="FILE", help="default: %(default)s")

    add = parser.add_argument_group("a study from runs made elsewhere").add_argument
    columns = "variant, task and passed; optionally repeat, log, tags, cluster, model and any measure"
    add("--runs", type=Path, metavar="TABLE", help=f"a row for each run, with the columns {columns}")
    add("--study", metavar="NAME", help="default: the table's name")
    add("--baseline", metavar="VARIANT", help="default: the one named baseline, or else the first")
    add("--results", default="results", metavar="DIR", help="the store (default: results)")
    return parser


def _server(named: str | None, logs: list[Log]) -> str | None:
    called = {server for log in logs for server in log.servers}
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
            f"The tasks would exceed {MAX_TEXT_BYTES // MB} MB. Give fewer logs, or lower --each or --back."
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content)
    except OSError as error:
        raise EvalkitError(f"Cannot write {path}: {error.strerror}. Name another file with --output.") from None
