"""Reads the calls and replies of Console's one tool, `send`.

Console sets isError only for a rejected call or a dead worker. Other outcomes are read from the reply's text.
"""

import re
from typing import Any

from evalkit.calls import Call, Outcome
from evalkit.servers.replies import SERVER_GONE, Reader
from evalkit.support.json_data import Json
from evalkit.variants.settings import LANGUAGES

TOOL = "send"

# A notice of state ends the reply on a line of its own, with no newline after it. A cell that prints the same words
# ends its line, and lacks the notice of elapsed time.
_RUNNING = re.compile(r"(\n\[elapsed: [^\n]*\]\n\[running; poll with an empty send\]|(^|\n)\[worker starting\])\Z")
_WAITING = re.compile(r"\n\[waiting for stdin\]\Z")
_FINISHED = re.compile(r"(^|\n)\[(done|idle)\]\Z")
_ASIDES = re.compile(
    r"^\[(worker stopped: in-memory state lost|starting new worker|input requested: .*)\](\n|\Z)", re.M
)
_DIED = re.compile(r"\[worker (exited with|terminated by|stopped:|sideband)|cannot prepare or start a replacement")
# It exited, or got a signal that only its own code raises: SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE or SIGSEGV.
_CRASHED = re.compile(r"\[worker (exited with status \d+|terminated by signal (4|5|6|7|8|11))\]")
_HIDDEN = re.compile(r"`[\w.]+` (is|source fields are) hidden by `")

# An exception in a cell is ordinary text. Each pattern takes linear time, whatever a cell prints.
_RAISED = {
    "python": re.compile(r'^[ |]*File "<mcp-console:python:e\d+>", line \d+', re.M),
    "sql": re.compile(r"^Error: ", re.M),
    "r": re.compile(r"^Error: |^(?>.*?Error in (?!try\()).+? :", re.M),
}
_INTERRUPTED = re.compile(r"^KeyboardInterrupt$|^Error: .*([Qq]uery interrupted|INTERRUPT).*$", re.M)


def language_of(arguments: dict[str, Any] | str) -> str | None:
    """The language of the cell that a call carries, if it carries one."""
    cells = [name for name in LANGUAGES if isinstance(arguments, dict) and arguments.get(name) is not None]
    return max(cells, key=lambda name: isinstance(arguments, dict) and bool(arguments[name]), default=None)


def is_poll(arguments: dict[str, Any] | str) -> bool:
    """Whether the call only waits for output."""
    acts = language_of(arguments) or isinstance(arguments, str)
    return not acts and isinstance(arguments, dict) and not any(v for k, v in arguments.items() if k != "timeout_ms")


def crashed(reply: str) -> bool:
    """Whether a dead worker ended by itself, and was not killed."""
    return bool(_CRASHED.search(reply))


class ConsoleReader(Reader):
    runs_calls_apart = True

    def __init__(self) -> None:
        self._language: str | None = None  # of the latest cell, whose output a poll returns
        self._interrupted = False

    def read(self, call: Call, schema: Json) -> None:
        text = call.output
        call.printed = _ASIDES.sub("", _FINISHED.sub("", _WAITING.sub("", _RUNNING.sub("", text))))
        if call.is_error:
            rejection = Outcome.HIDDEN if _HIDDEN.match(text) else Outcome.INVALID
            call.outcome = Outcome.DIED if _DIED.search(text) or text == SERVER_GONE else rejection
            return
        if language := language_of(call.arguments):
            self._language, self._interrupted = language, False
        if isinstance(call.arguments, dict) and call.arguments.get("control") == "interrupt":
            self._interrupted = True
        if _RUNNING.search(text):
            call.outcome = Outcome.RUNNING
        elif _WAITING.search(text):
            call.outcome = Outcome.WAITING
        else:
            call.outcome = Outcome.EXCEPTION if self._raised(call.printed) else Outcome.OK

    def deals_with_running_work(self, arguments: Json) -> bool:
        return bool(arguments.get("control") or arguments.get("stdin")) or is_poll(arguments)

    def awaits_same_input(self, call: Call) -> bool:
        return call.outcome is Outcome.WAITING and "[input requested: " not in call.output

    def _raised(self, text: str) -> bool:
        if self._interrupted:  # that traceback is what the caller asked for
            stopped = _INTERRUPTED.search(text)
            text = text[stopped.end() :] if stopped else text
        if self._language == "r":  # a value that is printed after an error shows that it was caught
            text = text.rpartition("\n[1] ")[2]
        return self._language is not None and bool(_RAISED[self._language].search(text))
