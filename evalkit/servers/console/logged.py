"""Reads Console's calls in a client's log, which does not mark cells that raised or are still running."""

from collections.abc import Sequence

from evalkit.calls import Call, Outcome
from evalkit.servers.console.behaviours import BEHAVIOURS
from evalkit.servers.console.replies import TOOL, ConsoleReader, language_of


def read_console_calls(calls: Sequence[Call]) -> dict[str, float]:
    """Set the outcome of each Console call as a trial would, and return the counts of Console's behaviours.

    A log does not say which server is Console, so it is recognised by a `send` call with a cell. With no such call, the
    counts are empty.
    """
    readers = {call.tool: ConsoleReader() for call in calls if call.server_tool == TOOL and language_of(call.arguments)}
    own = [call for call in calls if call.tool in readers]
    for call in own:
        if call.outcome is not Outcome.UNANSWERED:
            readers[call.tool].read(call, {})
    return {each.name: each.count(own) for each in BEHAVIOURS} if own else {}
