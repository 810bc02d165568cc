"""How to tell whether two studies have the same task."""

import json

from evalkit.store.results import Results

_GRADING_PARTS = ("check", "scripts", "cluster")  # of a task's definition. A trial's `grader` tells how it was graded.


def task_definitions(results: Results) -> dict[str, dict[str, str]]:
    """By study and task, a text that is the same only for tasks that ask the same."""
    rows = results.rows("""
        SELECT study, task, parts FROM (SELECT study, task FROM planned UNION SELECT study, task FROM trials)
        LEFT JOIN (SELECT study, name AS task, parts FROM definitions WHERE kind = 'task') USING (study, task)""")
    found: dict[str, dict[str, str]] = {}
    for row in rows:
        parts = json.loads(row["parts"] or "{}")
        found.setdefault(row["study"], {})[row["task"]] = what_is_asked(parts) + parts.get("scripts", "")
    return found


def what_is_asked(parts: dict[str, str]) -> str:
    """A task's parts as one text, without those that only bear on how it is graded."""
    return json.dumps({key: part for key, part in parts.items() if key not in _GRADING_PARTS}, sort_keys=True)
