"""The calls that Console logged in real use."""

import json
from pathlib import Path

from evalkit.calls import Call, RecordedCall, Recording, reply_text
from evalkit.errors import EvalkitError
from evalkit.servers.console.replies import ConsoleReader
from evalkit.support.paths import project_path


def find_logs(source: str, folder: Path) -> list[Path]:
    """An `events.jsonl`, or all those below a folder."""
    path = project_path(source, folder).absolute()
    logs = sorted(path.rglob("events.jsonl")) if path.is_dir() else [path] if path.is_file() else []
    if not logs:
        raise EvalkitError(
            f"replay.recording: no events.jsonl at {source}. Console writes them under ~/.agents/console."
        )
    return logs


def read_log(log: Path) -> Recording:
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
        recording.append(RecordedCall(tool, arguments, call.output if result else None, call.outcome))
    return recording
