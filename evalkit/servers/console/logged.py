"""Console's calls in a client's log, which marks neither a cell's exception nor a cell that still runs."""

from collections.abc import Sequence

from evalkit.calls import Call, Outcome
from evalkit.servers.console.behaviours import BEHAVIOURS
from evalkit.servers.console.replies import TOOL, ConsoleReader, language_of


def read_console_calls(calls: Sequence[Call]) -> dict[str, float]:
    """Give Console's calls the outcomes that they have in a trial, and count its behaviours. Empty if it has none.

    A log does not say which server is Console, so it is known by a `send` that carries a cell.
    """
    readers = {call.tool: ConsoleReader() for call in calls if call.server_tool == TOOL and language_of(call.arguments)}
    own = [call for call in calls if call.tool in readers]
    for call in own:
        if call.outcome is not Outcome.UNANSWERED:
            readers[call.tool].read(call, {})
    return {each.name: each.count(own) for each in BEHAVIOURS} if own else {}
