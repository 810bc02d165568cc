"""Recorded calls: those of an earlier study, or those that Console logged in real use."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.calls import Call, Outcome, reply_text
from evalkit.errors import EvalkitError, suggest
from evalkit.paths import user_path
from evalkit.servers.console.replies import ConsoleReader

if TYPE_CHECKING:
    from evalkit.store.results import Results


@dataclass(frozen=True)
class RecordedCall:
    tool: str
    arguments: dict[str, Any] | str
    output: str | None  # None if the call was never answered
    rejected: bool


Recording = list[RecordedCall]


def study_recordings(results: "Results", variant: str | None) -> dict[str, list[Recording]]:
    """The calls of one variant's finished trials, by task. The default is the study's baseline."""
    labels = [row["variant"] for row in results.rows("SELECT variant FROM variants")]
    variant = variant or results.rows("SELECT last(baseline ORDER BY started_at) AS label FROM runs")[0]["label"]
    if variant not in labels:
        raise EvalkitError(f"replay.variant: the study has no variant {variant!r}. {suggest(str(variant), labels)}")
    query = """SELECT calls.task, trial_id, tool, arguments, output, outcome FROM calls JOIN trials USING (trial_id)
               WHERE trials.variant = ? AND status != 'error' ORDER BY calls.task, calls.repeat, trial_id, step"""
    trials: dict[str, dict[str, Recording]] = defaultdict(lambda: defaultdict(list))
    for row in results.rows(query, [variant]):
        outcome, arguments = Outcome(row["outcome"]), row["arguments"]
        with suppress(ValueError):
            arguments = parsed if isinstance(parsed := json.loads(arguments), dict | str) else arguments
        output = None if outcome is Outcome.UNANSWERED else row["output"]
        trials[row["task"]][row["trial_id"]].append(RecordedCall(row["tool"], arguments, output, outcome.rejected))
    if not trials:
        raise EvalkitError(f"replay.study: variant {variant} of that study made no calls.")
    return {task: list(repeats.values()) for task, repeats in trials.items()}


def find_logs(source: str) -> list[Path]:
    """An `events.jsonl`, or all those below a folder."""
    path = user_path(source).absolute()
    logs = sorted(path.rglob("events.jsonl")) if path.is_dir() else [path] if path.is_file() else []
    if not logs:
        raise EvalkitError(
            f"replay.recording: no events.jsonl at {source}. Console writes them under ~/.agents/console."
        )
    return logs


def console_recording(log: Path) -> Recording:
    requests, results = {}, {}
    with log.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                event = json.loads(line.decode("utf-8-sig").strip() or "{}")
                if event.get("event") == "tool_call":
                    requests[event["call_id"]] = (event["request"]["name"], event["request"].get("arguments") or {})
                elif event.get("event") == "tool_result":
                    results[event["call_id"]] = event.get("result")
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                # A session that was killed, or is still running, can end in half a line.
                if line.endswith(b"\n") or number == 1:
                    raise EvalkitError(
                        f"{log}, line {number}: not an event of a Console recording ({error})."
                    ) from None
    reader, recording = ConsoleReader(), []
    for call_id, (tool, arguments) in requests.items():
        result = results.get(call_id) or {}
        texts = [block["text"] for block in result.get("content", ()) if "text" in block]
        call = Call(tool, arguments, output=reply_text(texts), is_error=bool(result.get("isError")))
        reader.read(call, {})
        recording.append(RecordedCall(tool, arguments, call.output if result else None, call.outcome.rejected))
    return recording
