"""Every row passes `redacted_row` on its way into the store. A new column is redacted unless it is named here."""

from collections.abc import Container
from typing import Any

from evalkit.redaction import redact, redact_definition, redacted
from evalkit.store.schema import Row

# Rows are joined and resumed by these ids, labels and settings. One that holds a secret is refused before a run.
_AS_WRITTEN = {
    *("study", "tuning_study", "reused_from", "trial_id", "attempt_id", "run_id", "origin", "kind", "name", "parts"),
    *("variant", "driver", "model", "client", "judge", "writer", "server", "arms", "baseline", "replaces", "finalist"),
    *("parent", "task", "tasks", "cluster", "tags", "needless", "held_out", "spec", "config", "arguments", "axes"),
    *("languages", "hidden", "description", "command", "status", "failure", "outcome", "mark", "served_model"),
    *("fingerprint", "grader", "programs", "presentation_digest", "schema_digest", "replies_digest", "git_commit"),
    *("evalkit_version", "sources", "surroundings", "behaviours"),
}
# Of a call or a grade.
_FIELDS_AS_WRITTEN = {"outcome", "failure", "check", "kind", "judge", "server_tool", "expected_tool", "media_type"}
_FIELDS_AS_WRITTEN |= {"content"}  # it holds base64, so it is redacted before it is written as JSON
_DEFINITIONS = {"settings", "presentation", "advertised", "sent", "task_tools"}


def redacted_row(row: Row, as_written: Container[str] = _AS_WRITTEN) -> dict[str, Any]:
    return {column: value if column in as_written else _redacted(column, value) for column, value in row.items()}


def _redacted(column: str, value: Any) -> Any:
    if not isinstance(value, str | bytes | list | dict):
        return value
    if isinstance(value, list):
        return [_redacted(column, item) for item in value]
    if column == "metrics" and isinstance(value, dict):
        return {redact(name): number for name, number in value.items()}
    if isinstance(value, dict):
        return redacted_row(value, _FIELDS_AS_WRITTEN)
    if isinstance(value, bytes):
        return redacted(value)
    return redact_definition(value) if column in _DEFINITIONS else redact(value)
