"""What the rows of the tables mean, where their labels do not say it."""

import re
from collections.abc import Sequence

from evalkit.report.content import Section

_MEANINGS = {
    "hit a limit": "the agent ran out of turns, time or context",
    "unsupported": "no script of the task fits the variant",
    "in error": "a fault outside the agent; left out of the verdict",
    "missing": "planned, but not finished",
    "polls": "calls that only wait for a running cell",
    "short polls": "polls that wait less than 5 seconds",
    "rejected calls": "calls that were invalid, or used what the variant hides",
    "rejected as hidden": "calls that used what the variant hides",
    "resubmissions": "the running cell was sent again",
    "errors in calls": "the tool returned an error, or a cell raised one or killed its worker",
    "recovered from an error": "a later call gave output without error",
    "decoy calls": "calls to the unrelated tools that were offered beside the server's",
    "whole, estimated": "at four bytes a token",
    "with prompt, measured": "the first request, as the provider counted it",
    "unread answer": "the check found no answer in the reply; it may have been right",
    "wrong result": "a file, a count of calls, a function's check or a script's step was wrong",
    "no call": "a tool was expected, and none was called",
    "refused": "the model or its provider declined",
    "kind not recorded": "evalkit 0.1.0 did not store why a trial failed",
}
_USERS_NAMES = {"tag", "tool", "expected", "called"}  # filters of rows that bear the user's own names


def meaning(section: Section, label: str) -> str | None:
    if _USERS_NAMES & section.filters.get(label, {}).keys():
        return None
    if tries := re.fullmatch(r"pass\^(\d+)", label):
        return f"the chance that {tries[1]} tries of a task all pass"
    return _MEANINGS.get(label.partition(" (")[0])


def explained(sections: Sequence[Section]) -> dict[str, str]:
    return {label: text for section in sections for label in section.rows if (text := meaning(section, label))}
