"""Every row passes `redacted_row` on its way into the store. A new column is redacted unless it is named here."""

from typing import Any

from evalkit.redaction import redact, redact_definition, redacted
from evalkit.store.schema import Row

# Rows are joined and resumed by these ids, labels and settings. One that holds a secret is refused before a run.
_AS_WRITTEN = {
    *("study", "tuning_study", "reused_from", "trial_id", "attempt_id", "run_id", "origin", "kind", "name", "parts"),
    *("variant", "driver", "model", "client", "judge", "writer", "server", "arms", "baseline", "replaces", "finalist"),
    *("parent", "task", "tasks", "cluster", "tags", "needless", "held_out", "spec", "config", "axes", "command"),
    *("languages", "hidden", "description", "fingerprint", "grader", "programs", "server_tool", "expected_tool"),
    *("presentation_digest", "schema_digest", "replies_digest", "served_model", "evalkit_version", "git_commit"),
    *("status", "failure", "outcome", "mark", "check", "media_type"),
    "content",  # holds base64, so it is redacted before it is written as JSON
}
_DEFINITIONS = {"settings", "presentation", "advertised", "sent", "task_tools"}


def redacted_row(row: Row) -> dict[str, Any]:
    return {column: _redacted(column, value) for column, value in row.items()}


def _redacted(column: str, value: Any) -> Any:
    if column in _AS_WRITTEN or not isinstance(value, str | bytes | list | dict):
        return value
    if isinstance(value, list):
        return [_redacted(column, item) for item in value]
    if isinstance(value, dict):
        return redacted_row(value)
    if isinstance(value, bytes):
        return redacted(value)
    return redact_definition(value) if column in _DEFINITIONS else redact(value)
