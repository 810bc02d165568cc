"""Makes `first_call` tasks from logs. Each expects the call that was recorded, which may not have been right."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalkit.calls import UNKNOWN_TOOL
from evalkit.logs.log import Log, LoggedCall, LoggedReply, Prompt
from evalkit.redaction import REDACTED
from evalkit.support.json_data import Json, digest, to_json

TAG = "as-recorded"
LONGEST_RESULT = 8000  # characters


@dataclass(frozen=True)
class Extract:
    """Settings for which calls in a log become tasks, and what those tasks hold."""

    server: str | None = None
    each: int = 3  # the most tasks for one user message
    back: int = 2  # how many earlier user messages a task's history includes
    arguments: bool = False  # whether the recorded arguments are expected too

    def tasks(self, log: Log, skipped: Counter[str]) -> Iterator[Json]:
        """The tasks in one log. Calls that cannot be traced to a prompt are counted in `skipped`."""
        earlier: list[list[Json]] = []
        for prompt, replies in _exchanges(log):
            calls = [call for reply in replies for call in reply.calls]
            if not prompt.is_typed or not prompt.text.strip():
                skipped["calls whose prompt was not typed, or is not in the log"] += self._count(calls, log)
                earlier = [] if replies else earlier
                continue
            before = [turn for turns in earlier[max(0, len(earlier) - self.back) :] for turn in turns]
            turns: list[Json] = [{"user": prompt.text}]
            made, is_whole = 0, True
            for reply in replies:
                turns += [{"assistant": reply.text}] if reply.text.strip() else []
                for call in reply.calls:
                    is_whole = is_whole and call.name != UNKNOWN_TOOL
                    if not (turn := self._turn(call, log)):
                        continue
                    if not is_whole:
                        skipped["calls that follow one that cannot be read"] += 1
                    elif made < self.each and not call.is_error:  # one that failed or was refused is not expected
                        made += 1
                        yield self._task(log, [*before, *turns], self._expected(turn))
                    turns += [turn] if "result" in turn else []
            if turns[1:] and not calls and not any(reply.may_lack_calls for reply in replies):
                yield self._task(log, [*before, turns[0]], "none")
            earlier.append(turns)

    def _count(self, calls: list[LoggedCall], log: Log) -> int:
        return sum(self._turn(call, log) is not None for call in calls)

    def _turn(self, call: LoggedCall, log: Log) -> Json | None:
        """The call as a history turn, under the server's name for its tool. None if it went to another server."""
        server, name = call.mcp if call.mcp and self.server else (None, call.name)
        if server != self.server if server else log.client:
            return None
        turn: Json = {"call": name, "arguments": call.arguments}
        if call.result is not None:
            is_long = len(call.result) > LONGEST_RESULT
            turn["result"] = f"{call.result[:LONGEST_RESULT]}\n[the rest is left out]" if is_long else call.result
        return turn | ({"is_error": True} if call.is_error else {})

    def _expected(self, turn: Json) -> Json:
        arguments = {name: value for name, value in turn["arguments"].items() if REDACTED not in to_json(value)}
        return {"tool": turn["call"]} | ({"arguments": arguments} if self.arguments and arguments else {})

    def _task(self, log: Log, turns: list[Json], expected: Any) -> Json:
        while "assistant" in turns[-1]:  # drop what the model said as it made the call
            turns.pop()
        asked = {"history": turns[:-1], "prompt": turns[-1]["user"]} if "user" in turns[-1] else {"history": turns}
        task = {"system": log.system, **asked, "tools": [] if self.server else log.tools}
        task = {key: value for key, value in task.items() if value} | {"check": {"first_call": expected}}
        opening = next(entry.text for entry in log.entries if isinstance(entry, Prompt) and entry.is_typed)
        cluster = f"session-{digest({'user': opening})[:8]}"
        return {"id": f"recorded-{digest(task)[:8]}", "tags": [TAG], "cluster": cluster} | task


def _exchanges(log: Log) -> list[tuple[Prompt, list[LoggedReply]]]:
    """Each prompt, with the replies that follow it."""
    exchanges: list[tuple[Prompt, list[LoggedReply]]] = [(Prompt("", is_typed=False), [])]
    for entry in log.entries:
        if isinstance(entry, Prompt):
            exchanges.append((entry, []))
        else:
            exchanges[-1][1].append(entry)
    return exchanges
