"""A call as a step of a stored attempt, and back."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from evalkit.calls import ACKNOWLEDGEMENT, Call, Image, Outcome
from evalkit.json_data import to_json
from evalkit.redaction import redacted


def step_of(step: int, call: Call) -> dict[str, Any]:
    return {
        "step": step,
        "tool": call.tool,
        "arguments": to_json(redacted(call.arguments)),  # malformed ones become a JSON string
        "output": call.output,
        "images": [asdict(image) for image in call.images],
        "outcome": call.outcome.value,
        "seconds": call.seconds,
        "display_only": call.acknowledgement is not None,
        "recorded_output": call.recorded_output,
        "changed": call.changed,
        "server_tool": call.server_tool,
        "printed": None if call.printed == call.output else call.printed,
        "is_error": call.is_error,
        "structured": None if call.structured is None else to_json(redacted(call.structured)),
        "content": None if call.content is None else to_json(redacted(call.content)),
    }


def stored_call(step: Mapping[str, Any], server_names: Mapping[str, str]) -> Call:
    """The call that a stored step records. Release 0.1.0 kept neither `is_error` nor the server's name for the tool."""
    outcome = Outcome(step["outcome"])
    is_complete = step.get("is_error") is not None
    return Call(
        tool=step["tool"],
        arguments=json.loads(step["arguments"]),
        outcome=outcome,
        server_tool=step["server_tool"] if is_complete else server_names.get(step["tool"]),
        output=step["output"],
        printed=step["output"] if step.get("printed") is None else step["printed"],
        images=[Image(**image) for image in step["images"] or ()],
        is_error=step["is_error"] if is_complete else outcome.rejected or outcome is Outcome.DIED,
        seconds=step["seconds"],
        acknowledgement=ACKNOWLEDGEMENT if step["display_only"] else None,
        recorded_output=step["recorded_output"],
        changed=step["changed"],
        structured=json.loads(step.get("structured") or "null"),
        content=json.loads(step.get("content") or "null"),
    )
