"""How an agent used Console, counted from its calls."""

from collections.abc import Sequence

from evalkit.calls import Call, Outcome
from evalkit.servers.console.parameters import TOOL, is_poll, language_of
from evalkit.variants.settings import LANGUAGES

SHORT_POLL_MS = 5000


def console_behaviour(calls: Sequence[Call]) -> dict[str, int]:
    counts = dict.fromkeys(["polls", "short_polls", "resubmissions", "interrupts", "restarts"], 0)
    counts |= {f"{language}_calls": 0 for language in LANGUAGES}
    running: str | None = None  # the code of the unfinished cell
    for call in calls:
        if call.server_tool != TOOL or not isinstance(arguments := call.arguments, dict):
            continue
        code = None
        if language := language_of(arguments):
            counts[f"{language}_calls"] += 1
            code = str(arguments[language]).strip()
            counts["resubmissions"] += code == running and not arguments.get("control")
        if call.outcome.rejected:
            continue
        if is_poll(arguments):
            wait = arguments.get("timeout_ms")
            counts["polls"] += 1
            counts["short_polls"] += isinstance(wait, int) and wait < SHORT_POLL_MS
        counts["interrupts"] += arguments.get("control") == "interrupt"
        counts["restarts"] += arguments.get("control") == "restart"
        running = (code or running) if call.outcome in (Outcome.RUNNING, Outcome.WAITING) else None
    return counts
