"""An attempt as a row of the store."""

import json
import socket
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from evalkit.blame import Event, blame
from evalkit.calls import ACKNOWLEDGEMENT, Call, Image, Outcome
from evalkit.drivers.base import Usage
from evalkit.json_data import to_json
from evalkit.redaction import redacted
from evalkit.study.plan import Plan
from evalkit.study.provenance import now
from evalkit.study.trial import Attempt

_PASSED = {"passed": True, "failed": False, "limit": False}


def attempt_row(plan: Plan, attempt: Attempt, number: int) -> dict[str, Any]:
    slot, trial = attempt.slot, attempt.trial
    variant, result = slot.arm.subject.variant, attempt.result or blame(Event.INTERRUPTION, "interrupted")
    calls, usage = (trial.session.calls, trial.usage) if trial else ([], Usage())
    counted = usage.input_tokens is not None and usage.output_tokens is not None
    row = {
        "trial_id": slot.trial_id,
        **slot.arm.key,
        "languages": variant.languages,
        "hidden": variant.hidden,
        "description": variant.description,
        **slot.arm.subject.digests._asdict(),
        "task": slot.task.id,
        "cluster": slot.task.cluster,
        "tags": slot.task.tags,
        "repeat": slot.repeat,
        "status": result.status,
        "passed": _PASSED.get(result.status),
        "failure": result.failure,
        "reason": redacted(result.reason),
        **(redacted(attempt.graded.columns()) if attempt.graded else {}),
        "seconds": attempt.seconds,
        "waited_seconds": trial.clock.waited if trial else None,
        **_behaviour(calls),
        **slot.arm.subject.server.behaviour(calls),
        **asdict(usage),
        "total_tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0) if counted else None,
        "look": plan.look,
        "run_id": plan.run_id,
        "attempt_id": uuid.uuid4().hex,
        "attempt": number,
        "host": socket.gethostname(),
        "started_at": attempt.started_at,
        "finished_at": now(),
        "steps": [redacted(_step(step, call)) for step, call in enumerate(calls, 1)],
        "transcript": to_json(redacted(trial.transcript)) if trial and trial.transcript else None,
    }
    return {column: _storable(value) for column, value in row.items()}


def _behaviour(calls: Sequence[Call]) -> dict[str, int | None]:
    outcomes = [call.outcome for call in calls]
    errors = [index for index, outcome in enumerate(outcomes) if outcome in (Outcome.EXCEPTION, Outcome.DIED)]
    compared = [call.changed for call in calls if call.changed is not None]
    later = calls[errors[-1] + 1 :] if errors else []
    return {
        "used_tool": any(call.server_tool for call in calls),
        "calls": len(calls),
        "rejected_calls": sum(outcome.rejected for outcome in outcomes),
        "hidden_attempts": outcomes.count(Outcome.HIDDEN),
        "invalid_calls": outcomes.count(Outcome.INVALID),
        "cell_errors": len(errors),
        "recovered": any(call.outcome is Outcome.OK and call.printed.strip() for call in later) if errors else None,
        "changed_outputs": sum(compared) if compared else None,
    }


def _step(step: int, call: Call) -> dict[str, Any]:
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


def stored_call(step: Mapping[str, Any]) -> Call:
    """The call that a stored step records. Release 0.1.0 kept neither `is_error` nor the server's name for the tool."""
    outcome = Outcome(step["outcome"])
    is_complete = step.get("is_error") is not None
    return Call(
        tool=step["tool"],
        arguments=json.loads(step["arguments"]),
        outcome=outcome,
        server_tool=step["server_tool"] if is_complete else step["tool"],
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


def _storable(value: Any) -> Any:
    """A model can write half of a surrogate pair, which Parquet's UTF-8 cannot hold."""
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value
