"""How an agent can use Console. Each behaviour is counted in every trial, and `evalkit explain` weighs it."""

from collections.abc import Callable, Sequence
from functools import partial

from evalkit.calls import Call, Outcome
from evalkit.servers.base import ServerBehaviour
from evalkit.servers.console.replies import TOOL, is_poll, language_of
from evalkit.support.json_data import Json

SHORT_POLL_MS = 5000


def _sends(calls: Sequence[Call]) -> list[tuple[Call, Json]]:
    return [(call, call.arguments) for call in calls if call.server_tool == TOOL and isinstance(call.arguments, dict)]


def _accepted(fits: Callable[[Json], bool]) -> Callable[[Sequence[Call]], int]:
    """Counts the calls that were not rejected, and whose arguments fit."""
    return lambda calls: sum(fits(arguments) for call, arguments in _sends(calls) if not call.outcome.rejected)


def _cells(language: str, calls: Sequence[Call]) -> int:
    return sum(language_of(arguments) == language for _, arguments in _sends(calls))


def _is_short_poll(arguments: Json) -> bool:
    return is_poll(arguments) and isinstance(wait := arguments.get("timeout_ms"), int) and wait < SHORT_POLL_MS


def _resubmissions(calls: Sequence[Call]) -> int:
    count, running = 0, None  # the code of the unfinished cell
    for call, arguments in _sends(calls):
        code = str(arguments[language]).strip() if (language := language_of(arguments)) else None
        count += code is not None and code == running and not arguments.get("control")
        if not call.outcome.rejected:
            running = (code or running) if call.outcome in (Outcome.RUNNING, Outcome.WAITING) else None
    return count


BEHAVIOURS = (
    ServerBehaviour("restarts", "restarts the session", _accepted(lambda sent: sent.get("control") == "restart")),
    ServerBehaviour("interrupts", "interrupts a cell", _accepted(lambda sent: sent.get("control") == "interrupt")),
    ServerBehaviour("resubmissions", "sends the running cell again", _resubmissions),
    ServerBehaviour("polls", "polls a running cell", _accepted(is_poll)),
    ServerBehaviour("short_polls", "polls with a wait under 5 seconds", _accepted(_is_short_poll)),
    ServerBehaviour("python_calls", "uses Python", partial(_cells, "python")),
    ServerBehaviour("sql_calls", "uses SQL", partial(_cells, "sql")),
    ServerBehaviour("r_calls", "uses R", partial(_cells, "r")),
)
