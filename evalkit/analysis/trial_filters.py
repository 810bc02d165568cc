"""Choosing trials by what happened in them. `evalkit show` and the report's list take the same filters."""

from collections.abc import Mapping

NO_TOOL = "no tool"
NOT_PASSED = "not_passed"  # as a status: failed, limit or unsupported. An error says nothing about a variant.

DID_NOT_PASS = "status IN ('failed', 'limit', 'unsupported')"
# The tools that each trial called, or that a check expected of it.
TRIAL_TOOLS = """(
    SELECT trial_id, coalesce(server_tool, tool) AS tool FROM calls
    UNION SELECT trial_id, expected_tool FROM tool_choices WHERE expected_tool NOT NULL)"""

_SHORTEST_ID = 6  # a shorter search would match ids by accident
_TEXTS = """(
    SELECT trial_id, concat_ws(' ', task, variant, failure, replace(failure, '_', ' '), reason, answer) AS text
    FROM trials
    UNION ALL SELECT trial_id, prompt FROM trials JOIN tasks USING (study, task)
    UNION ALL SELECT trial_id, concat_ws(' ', arguments, output, given) FROM calls
    UNION ALL SELECT trial_id, unnest(transcript ->> '$[*].text') FROM transcripts)"""
COLUMNS = ("task", "variant", "driver", "model", "client", "repeat", "status")
_OF_TRIAL = {name: f"{name}::VARCHAR = ?" for name in COLUMNS} | {
    "status": f"? IN (status, CASE WHEN {DID_NOT_PASS} THEN '{NOT_PASSED}' END)",
    "failure": "failure = ?",
    "tag": "list_contains(tags, ?)",
    "tool": f"trial_id IN (SELECT trial_id FROM {TRIAL_TOOLS} WHERE tool = ?)",
    # Its parameter is not the behaviour's name, but the JSON list of the trials that show it.
    "behaviour": """trial_id IN (SELECT unnest(from_json(?, '["VARCHAR"]')))""",
    "search": f"""trial_id IN (
        SELECT trial_id FROM {_TEXTS}, (SELECT lower(?) AS words)
        WHERE contains(lower(text), words) OR (length(words) >= {_SHORTEST_ID} AND starts_with(trial_id, words)))""",
}
_OF_CHOICE = {
    "expected": f"coalesce(expected_tool, '{NO_TOOL}') = ?",
    "called": f"coalesce(called_tool, '{NO_TOOL}') = ?",
    "argument": "list_contains(wrong_arguments, ?)",
}
FILTERS = (*_OF_TRIAL, *_OF_CHOICE)
# SQL for the values that a filter can take, to suggest one when it matches nothing.
VALUES = {name: f"SELECT {name}::VARCHAR FROM trials" for name in COLUMNS} | {
    "status": f"SELECT status FROM trials UNION SELECT '{NOT_PASSED}'",
    "failure": "SELECT failure FROM trials",
    "tag": "SELECT unnest(tags) FROM trials",
    "tool": f"SELECT tool FROM {TRIAL_TOOLS}",
}


def condition(filters: Mapping[str, str]) -> tuple[str, list[str]]:
    """SQL for the rows of `trials` that match every filter, and its parameters."""
    of_trial = [name for name in _OF_TRIAL if name in filters]
    of_choice = [name for name in _OF_CHOICE if name in filters]
    conditions = [_OF_TRIAL[name] for name in of_trial]
    if of_choice:  # one check has to match them all
        matches = " AND ".join(_OF_CHOICE[name] for name in of_choice)
        conditions.append(f"trial_id IN (SELECT trial_id FROM tool_choices WHERE passed NOT NULL AND {matches})")
    return " AND ".join(conditions) or "true", [filters[name] for name in of_trial + of_choice]
