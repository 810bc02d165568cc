"""Storing a table of runs as a study. All of it is read and checked before anything is written."""

import getpass
import socket
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa

from evalkit.errors import EvalkitError
from evalkit.logs.log import Log, Prompt, mcp_name
from evalkit.logs.reading import read_run
from evalkit.servers.console.behaviours import BEHAVIOURS
from evalkit.store.folders import store_root, study_folder, trial_id
from evalkit.store.progress import stored_rows
from evalkit.store.schema import ATTEMPTS, IMPORTED
from evalkit.store.writer import StudyWriter, create_store
from evalkit.study.imported.row import log_columns
from evalkit.study.imported.table import ImportedRun, read_runs
from evalkit.study.study import MAX_NAME
from evalkit.support.json_data import Json, digest, to_json
from evalkit.trial.attempt import now
from evalkit.trial.row import storable
from evalkit.variants.presentation import Presentation

# A measure with one of these names replaces the log's value in that column. Other measures go to `metrics`.
_COLUMNS = {name for name in ATTEMPTS.names if name.endswith("_tokens")} | {"cost_usd", "seconds", "turns", "calls"}
_LOGS_A_FILE = 250


@dataclass
class Imported:
    """A summary of the import, for the command to print."""

    runs: list[ImportedRun]
    text_columns: list[str]  # left out
    baseline: str
    logs: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


@dataclass
class _Details:
    """What is kept of one run's log."""

    columns: Json = field(default_factory=dict)
    client: str | None = None
    prompt: str | None = None
    tools: list[str] = field(default_factory=list)
    error: str | None = None

    @classmethod
    def of(cls, log: Log) -> "_Details":
        prompt = next((each.text for each in log.entries if isinstance(each, Prompt) and each.is_typed), None)
        tools = [name for name in log.offered if mcp_name(name)] or [tool["name"] for tool in log.tools]
        return cls(storable(log_columns(log)), log.client, prompt, tools, log.error)


def import_runs(table: Path, results: str, study: str, baseline: str | None = None) -> Imported:
    if not 0 < len(study) <= MAX_NAME:
        raise EvalkitError(f"A study's name has 1 to {MAX_NAME} characters.")
    root = store_root(results)
    runs, text_columns = read_runs(table)
    variants = list(dict.fromkeys(run.variant for run in runs))
    if baseline is not None and baseline not in variants:
        raise EvalkitError(f"--baseline: {table} has no variant {baseline!r}. It has {', '.join(variants)}.")
    usual = "baseline" if "baseline" in variants else variants[0]
    imported = Imported(runs, text_columns, baseline or usual)
    details = _read_logs(imported)
    _take_models(imported, details)
    declared = _declare_behaviours(details)
    clients = {each.client for each in details if each.columns}
    client = clients.pop() if len(clients) == 1 else None

    cells = _cells(runs)
    attempts = [
        _attempt(study, runs[at], details[at], client, repeat)
        for places in cells.values()
        for repeat, at in enumerate(places)
    ]
    contents = digest([{key: row.get(key) for key in ("trial_id", "status", "metrics", *_COLUMNS)} for row in attempts])
    if study_folder(root, study).is_dir() and any(
        row["fingerprint"] != digest([contents, row["variant"]]) for row in stored_rows(root, study, "variants")
    ):
        raise EvalkitError(f"Study {study} already has other trials. Import the whole table under a new --study.")
    imported.notes += _remarks(runs, details, cells)

    create_store(root)
    writer, started = StudyWriter(root, study), now()
    provenance = {"config": "{}", "evalkit_version": version("evalkit"), "host": socket.gethostname()}
    with suppress(OSError, KeyError):
        provenance["user"] = getpass.getuser()
    for variant in variants:
        own = [each for run, each in zip(runs, details, strict=True) if run.variant == variant]
        more = {"behaviours": to_json(declared), "created_at": now()}
        writer.add_once("variants", variant, _variant(variant, own, contents) | provenance | more)
    prompts = dict.fromkeys((run.task for run in runs), "")
    prompts |= {run.task: each.prompt for run, each in zip(runs, details, strict=True) if each.prompt}
    parts = {task: to_json(storable({"prompt": text})) for task, text in prompts.items()}
    writer.add("definitions", [{"kind": "task", "name": task, "parts": text} for task, text in parts.items()])
    command = ["import", "--runs", str(table), "--study", study]
    shared = {"run_id": contents[:12], "look": 1}
    plan = shared | provenance | {"started_at": started, "arguments": command, "baseline": imported.baseline}
    writer.add("runs", [plan | part for part in _planned(cells, client)])
    at_once = _LOGS_A_FILE if imported.logs else len(attempts)
    for first in range(0, len(attempts), at_once):
        writer.add("attempts", [row | shared | {"finished_at": started} for row in attempts[first : first + at_once]])
    return imported


def _read_logs(imported: Imported) -> list[_Details]:
    details = []
    users: dict[Path, ImportedRun] = {}
    for run in imported.runs:
        if run.log and (first := users.setdefault(run.log.resolve(), run)) is not run:
            raise EvalkitError(f"{run.place} has the same log as {first.place}. Each run needs its own.")
        try:
            log = read_run(run.log, imported.skipped) if run.log else None
        except EvalkitError as error:
            raise EvalkitError(f"{run.place}: {error} For a run without a log, leave the cell empty.") from None
        details.append(_Details.of(log) if log else _Details())
        imported.logs += bool(log)
    if unread := [run.log for run, each in zip(imported.runs, details, strict=True) if run.log and not each.columns]:
        kinds = "a log of Claude Code or Codex, or JSON with a conversation's `messages`"
        if not imported.logs:
            raise EvalkitError(
                f"{unread[0]} is not {kinds}, and no other log is. To import without logs, remove that column."
            )
        imported.notes.append(
            f"Logs that are empty or of an unknown kind, and give no calls: {len(unread):,}, such as {unread[0]}."
        )
    return details


def _take_models(imported: Imported, details: Sequence[_Details]) -> None:
    """If the table has no column `model`, take each run's model from its log, unless the variants differ in it."""
    runs, served = imported.runs, [each.columns.get("served_model") for each in details]
    if any(run.model for run in runs):
        for run in (run for run in runs if not run.model):
            raise EvalkitError(f"{run.place}: its model is empty, though other rows have one.")
        return
    by_variant: dict[str, set[str]] = defaultdict(set)
    for run, model in zip(runs, served, strict=True):
        by_variant[run.variant] |= {model} if model else set()
    models = set().union(*by_variant.values())
    if len(models) == 1 or (all(served) and all(own == models for own in by_variant.values())):
        for run, model in zip(runs, served, strict=True):
            run.model = model or min(models)
    elif models:
        imported.notes.append(
            f"The logs name several models, whose runs are pooled: {', '.join(sorted(models))}. To keep them apart, "
            "add a column model."
        )


def _declare_behaviours(details: Sequence[_Details]) -> dict[str, str]:
    """Return the phrase for each Console behaviour in the logs, and give a count of 0 to the runs that lack it."""
    declared = {each.name: each.phrase for each in BEHAVIOURS if any(each.name in own.columns for own in details)}
    for own in details:
        if "calls" in own.columns:
            own.columns = dict.fromkeys(declared, 0) | own.columns
    return declared


def _cells(runs: Sequence[ImportedRun]) -> dict[tuple[str, str | None, str], list[int]]:
    """The indexes of the runs of each variant, model and task, ordered by repeat."""
    cells: dict[tuple[str, str | None, str], list[int]] = defaultdict(list)
    numbered: dict[object, ImportedRun] = {}
    for at, run in enumerate(runs):
        cell = run.variant, run.model, run.task
        if run.repeat is not None and (first := numbered.setdefault((cell, run.repeat), run)) is not run:
            raise EvalkitError(
                f"{run.place} has the same variant, task and repeat as {first.place}. Remove one, or tell them apart "
                "by their task or by a column model."
            )
        cells[cell].append(at)
    return {cell: sorted(places, key=lambda at: runs[at].repeat or 0) for cell, places in cells.items()}


def _arm(variant: str, model: str | None, client: str | None) -> Json:
    return {"variant": variant, "driver": IMPORTED, "model": model, "client": client}


def _attempt(study: str, run: ImportedRun, details: _Details, client: str | None, repeat: int) -> Json:
    arm = _arm(run.variant, run.model, client)
    identity = trial_id(study, arm, run.task, repeat)
    given = {
        name: round(value) if ATTEMPTS.field(name).type == pa.int64() else value
        for name, value in run.measures.items()
        if name in _COLUMNS
    }
    row: Json = details.columns | given
    if any(row.get(name) != details.columns.get(name) for name in ("input_tokens", "cached_tokens", "output_tokens")):
        row.pop("token_sources", None)  # they were split from the log's counts, which the table has replaced
    if "total_tokens" not in given and {"input_tokens", "output_tokens"} <= row.keys():
        row["total_tokens"] = row["input_tokens"] + row["output_tokens"]
    metrics = {name: value for name, value in run.measures.items() if name not in given}
    status, failure = {True: ("passed", None), False: ("failed", "unknown"), None: ("error", "unknown")}[run.passed]
    return (
        row
        | arm
        | {
            "trial_id": identity,
            "attempt_id": identity,
            "attempt": 1,
            "task": run.task,
            "tags": run.tags,
            "cluster": run.cluster,
            "repeat": repeat,
            "status": status,
            "passed": run.passed,
            "failure": failure,
            "reason": ". ".join(filter(None, [f"Imported from {Path(run.place).name}", storable(details.error)])),
            "metrics": metrics or None,
            "reads_prose": True,
        }
    )


def _variant(name: str, details: Sequence[_Details], contents: str) -> Json:
    """A row of `variants`. Logs give only the names of the tools, so the rest is empty."""
    names = dict.fromkeys(tool for each in details for tool in each.tools)
    shown = Presentation(None, [{"name": tool, "inputSchema": {}} for tool in names])
    return {
        "variant": name,
        "name": name,
        "fingerprint": digest([contents, name]),
        "axes": "{}",
        "settings": "{}",
        "presentation": shown.to_json(),
        "advertised": Presentation(None, []).to_json(),  # unknown
        "server": IMPORTED,
        "server_version": IMPORTED,
        **dict.fromkeys(shown.sizes(), 0),
    }


def _planned(cells: dict[tuple[str, str | None, str], list[int]], client: str | None) -> Iterator[Json]:
    """Rows of `runs` that plan exactly the table's trials, so that the study waits for no other."""
    tasks: dict[tuple[str, str | None, int], list[str]] = defaultdict(list)
    for (variant, model, task), places in cells.items():
        tasks[variant, model, len(places)].append(task)
    for (variant, model, repeats), own in tasks.items():
        yield {"arms": [_arm(variant, model, client)], "tasks": own, "repeats": repeats}


def _remarks(
    runs: Sequence[ImportedRun], details: Sequence[_Details], cells: dict[tuple[str, str | None, str], list[int]]
) -> Iterator[str]:
    most: dict[tuple[str | None, str], int] = {}
    for (_, model, task), places in cells.items():
        most[model, task] = max(len(places), most.get((model, task), 0))
    arms = dict.fromkeys((variant, model) for variant, model, _ in cells)
    short = [
        (variant, task)
        for variant, model in arms
        for (own_model, task), count in most.items()
        if own_model == model and len(cells.get((variant, model, task), ())) < count
    ]
    if short:
        yield (
            f"Tasks that a variant ran less often than another: {len(short):,}, such as {short[0][1]} under "
            f"{short[0][0]}. If runs that went wrong were left out, the comparison is unfair."
        )
    if broken := [
        (run, each.error) for run, each in zip(runs, details, strict=True) if each.error and run.passed is False
    ]:
        run, error = broken[0]
        yield (
            f"Failed runs that the client ended with an error: {len(broken):,}, such as {run.place} ({error!s:.80}). "
            "Leave passed empty for those that were not the agent's fault."
        )
