"""What stands behind a server, such as a database or an API: whether trials share it, and how its faults show."""

import re
from dataclasses import dataclass

from evalkit.blame import Event, Incident
from evalkit.calls import Call, Outcome
from evalkit.redaction import redact
from evalkit.servers.replies import Reader
from evalkit.support.json_data import Json
from evalkit.tasks.checks.isolation import has_match

# An error that names one of these HTTP statuses is an outage, unless `server.outages` says what is.
_USUAL_OUTAGE = re.compile(
    r"(?i)\b(?:http(?:/[\d.]+)?|status)(?:[ _]?(?:error|code))?\W{1,4}50[234]\b"
    r"|\b50[234]\W{1,3}(?:server error\W{1,3})?(?:bad gateway|service (?:temporarily )?unavailable|gateway time)"
)


@dataclass(frozen=True)
class Backend:
    """What a server's settings reveal about its backend. study/turns.py uses this to decide if trials may overlap."""

    overlap: bool | None = None  # `server.overlap`, if the user set it
    is_shared: bool = False  # every trial reaches the same state, as on a remote server or in a writable folder
    is_reachable: bool = False  # the server has the network
    is_named: bool = False  # it is given an address or a credential
    placeholders: frozenset[str] = frozenset()  # in its settings


class BackendReader(Reader):
    """Applies `server.errors` and `server.outages`."""

    def __init__(self, errors: list[str], outages: list[str] | None, *, tells_of_exit: bool = True) -> None:
        self._errors, self._outages, self.tells_of_exit = errors, outages, tells_of_exit

    def read(self, call: Call, schema: Json) -> None:
        super().read(call, schema)
        if call.outcome is Outcome.OK and _fits(self._errors, call):
            call.outcome = Outcome.EXCEPTION  # the agent is still shown what the server sent

    def require_backend(self, call: Call) -> None:
        if call.mocked:  # a planted failure is part of the task
            return
        is_usual = call.outcome is Outcome.EXCEPTION and _USUAL_OUTAGE.search(call.output)
        if is_usual if self._outages is None else _fits(self._outages, call):
            said = " ".join(redact(call.output).split())[:300]
            raise Incident(Event.OUTAGE, f"the backend was down when {call.tool} was called: {said}")


def _fits(patterns: list[str], call: Call) -> bool:
    return any(has_match(pattern, call.output, ignore_case=False) for pattern in patterns)
