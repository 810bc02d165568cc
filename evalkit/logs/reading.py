"""Reads a log file of any supported kind into conversations, and removes their secrets."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.logs.claude_code import is_claude_code, read_claude_code
from evalkit.logs.codex import is_codex, read_codex
from evalkit.logs.log import Log, LoggedReply, Prompt, TokenCount
from evalkit.logs.records import GAP, read_records
from evalkit.logs.traces import read_traces
from evalkit.redaction import scrubbed

# The fields that hold text from a log.
_TEXTS = ("system", "tools", "answer", "error", "text", "reasoning", "arguments", "result", "given")


def log_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("*") if each.name.removesuffix(".gz").endswith((".json", ".jsonl")))


def read_logs(path: Path, skipped: Counter[str]) -> list[Log]:
    """The file's conversations, or none if it is not a log. What is left out is counted in `skipped`."""
    records = read_records(path)
    if any(map(is_codex, records)):
        logs = read_codex(records)
    elif any(map(is_claude_code, records)):
        logs = read_claude_code(records)
    else:
        try:
            logs = read_traces(records)
        except ValueError as error:
            raise EvalkitError(f"{path}: {error}.") from None
    if logs:
        skipped["lines that cannot be read"] += sum(record.get("type") == GAP for record in records)
    for log in logs:
        log.entries[:] = _without_empty_prompts(log)
        skipped.update(log.skipped)
        _scrub(log)
    return logs


def read_run(path: Path, skipped: Counter[str]) -> Log | None:
    """The conversation of one run. A session's subagents may have files of their own, in a folder beside it."""
    if not (logs := read_logs(path, skipped)):
        return None
    # Where each record of a trace is one request, the last has the whole conversation.
    log = logs[0] if logs[0].client else max(logs, key=lambda each: len(each.entries))
    if log.subagent_tokens is None and (folder := path.with_suffix("") / "subagents").is_dir():
        counts = [each.tokens for file in log_files(folder) for each in read_logs(file, skipped) if each.tokens]
        log.subagent_tokens = sum(counts, TokenCount())
    return log


def _without_empty_prompts(log: Log) -> list[Prompt | LoggedReply]:
    """The log's entries, without empty prompts that no reply follows."""
    return [
        entry
        for entry, following in zip_longest(log.entries, log.entries[1:])
        if not isinstance(entry, Prompt) or entry.text.strip() or isinstance(following, LoggedReply)
    ]


def _scrub(log: Log) -> None:
    holders = [vars(each) for each in (log, *log.entries, *log.calls)]
    places = [(holder, name) for holder in holders for name in _TEXTS if holder.get(name)]
    for (holder, name), [value] in zip(places, scrubbed([[holder[name]] for holder, name in places]), strict=True):
        holder[name] = value
