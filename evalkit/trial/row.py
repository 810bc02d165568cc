"""An attempt as a row of the store."""

import socket
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from evalkit.blame import Event, Stop, blame
from evalkit.calls import Call, Outcome
from evalkit.drivers.base import Usage
from evalkit.redaction import redacted
from evalkit.servers.base import Server
from evalkit.support.json_data import Json, numbers_of, to_json
from evalkit.trial.attempt import Attempt, now
from evalkit.trial.evidence import kept_state, step_of
from evalkit.trial.token_sources import Request, split_tokens

_SERVERS_COLUMNS = {"used_tool", "python_calls", "sql_calls", "r_calls", "polls", "short_polls", "resubmissions"}
_SERVERS_COLUMNS |= {"interrupts", "restarts", "cell_errors", "recovered", "hidden_attempts", "invalid_calls"}
_PASSED = {"passed": True, "failed": False, "limit": False}


def attempt_row(attempt: Attempt, number: int) -> dict[str, Any]:
    slot, trial = attempt.slot, attempt.trial
    variant, result = slot.arm.subject.variant, attempt.result or blame(Event.INTERRUPTION, "interrupted")
    calls, usage = (trial.session.calls, trial.usage) if trial else ([], Usage())
    grading = _grading_columns(attempt)
    counted_by_server = _behaviour(slot.arm.subject.server, trial.session.earlier if trial else [], calls)
    metrics, remarks = grading.get("metrics", {}), list(attempt.remarks)
    for name, value in {**counted_by_server, **(trial.metrics if trial else {})}.items():
        try:
            metrics |= numbers_of({} if name in counted_by_server.keys() & _SERVERS_COLUMNS else {name: value})
        except TypeError as error:
            remarks.append(f"Not stored: {error}")
    result = replace(result, reason=". ".join([result.reason, *remarks]))
    counted = usage.input_tokens is not None and usage.output_tokens is not None
    row = {
        "trial_id": slot.trial_id,
        **slot.arm.key,
        "languages": variant.languages,
        "hidden": variant.hidden,
        "description": variant.description,
        **slot.arm.subject.digests._asdict(),
        "task": slot.task.id,
        "reads_prose": attempt.reads_prose,
        "cluster": slot.task.cluster,
        "tags": slot.task.tags,
        "repeat": slot.repeat,
        "recheck": slot.repeat < 0,
        **result_columns(result),
        **grading,
        "seconds": attempt.seconds,
        "waited_seconds": trial.clock.waited if trial else None,
        **call_counts(calls),
        "used_tool": bool(trial and trial.session.used_first_server()),
        **{name: value for name, value in counted_by_server.items() if name in _SERVERS_COLUMNS},
        "metrics": metrics or None,
        **vars(usage),
        "total_tokens": (usage.input_tokens or 0) + (usage.output_tokens or 0) if counted else None,
        "token_sources": _token_sources(trial.transcript, usage, calls) if trial and counted else None,
        "attempt_id": uuid.uuid4().hex,
        "attempt": number,
        "host": socket.gethostname(),
        "started_at": attempt.started_at,
        "finished_at": now(),
        "state": kept_state(attempt.state),
        "setup_values": to_json(dict(attempt.values)) if attempt.values else None,
        "task_tools": attempt.task_tools and to_json(attempt.task_tools),
        "steps": [step_of(step, call) for step, call in enumerate(calls, 1)],
        "transcript": to_json(redacted(trial.transcript)) if trial and trial.transcript else None,
    }
    if trial:  # the agent reads the history's results too
        row["changed_results"] += sum(call.given is not None for call in trial.session.history)
    if searches := trial.session.searches if trial else []:
        row["searches"] = (usage.searches or 0) + len(searches)
        row["result_bytes"] += sum(len(search.for_model.encode(errors="replace")) for search in searches)
    return {column: storable(value) for column, value in row.items()}


def _token_sources(transcript: Sequence[Json], usage: Usage, calls: Sequence[Call]) -> list[Json] | None:
    total = Request(usage.input_tokens, usage.cached_tokens, usage.output_tokens)
    return split_tokens(transcript, [Request(*counts) for counts in usage.requests], total, calls)


def _behaviour(server: Server, earlier: Sequence[Call], calls: Sequence[Call]) -> dict[str, float]:
    """The server's behaviour counts for the agent's calls, with the history's calls as context but not counted."""
    counts = dict(server.behaviour([call.as_sent for call in (*earlier, *calls)]))
    for name, before in server.behaviour([call.as_sent for call in earlier]).items() if earlier else ():
        if isinstance(before, int | float) and isinstance(counts.get(name), int | float):
            counts[name] -= before
    return counts


def result_columns(result: Stop) -> dict[str, Any]:
    passed, reason = _PASSED.get(result.status), redacted(result.reason)
    return {"status": result.status, "passed": passed, "failure": result.failure, "reason": reason}


def _grading_columns(attempt: Attempt) -> dict[str, Any]:
    """The grading's columns. An error that keeps its `grader` is only graded again; one without it runs again."""
    if attempt.graded is None:
        return {}
    columns: dict[str, Any] = attempt.graded.columns()
    if attempt.result is not attempt.graded.result:  # a later fault overruled the grade
        return {"answer": columns["answer"], "reply": columns["reply"]}
    is_paid = bool(attempt.trial and attempt.trial.usage.turns)
    if attempt.result.status == "error" and columns["not_kept"] and not is_paid:
        return columns | {"grader": None}
    return columns


def call_counts(calls: Sequence[Call]) -> dict[str, int | None]:
    outcomes = [call.outcome for call in calls]
    errors = [index for index, outcome in enumerate(outcomes) if outcome in (Outcome.EXCEPTION, Outcome.DIED)]
    compared = [call.changed for call in calls if call.changed is not None]
    later = calls[errors[-1] + 1 :] if errors else []
    return {
        "calls": len(calls),
        "rejected_calls": sum(outcome.rejected for outcome in outcomes),
        "hidden_attempts": outcomes.count(Outcome.HIDDEN),
        "invalid_calls": outcomes.count(Outcome.INVALID),
        "cell_errors": len(errors),
        "recovered": any(call.outcome is Outcome.OK and call.printed.strip() for call in later) if errors else None,
        "changed_outputs": sum(compared) if compared else None,
        "result_bytes": sum(len(call.for_model.encode(errors="replace")) for call in calls),
        "changed_results": sum(call.given is not None for call in calls),
        "unfit_results": sum(call.is_unfit for call in calls),
        "mocked_calls": sum(call.mocked for call in calls),
        "unmocked_calls": sum(call.unmocked for call in calls),
    }


def storable(value: Any) -> Any:
    """Replace lone surrogates, which a model can write but Parquet's UTF-8 cannot hold."""
    if isinstance(value, dict):
        return {key: storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    if isinstance(value, str) and not value.isascii() and (whole := value.encode(errors="replace").decode()) != value:
        return whole
    return value
