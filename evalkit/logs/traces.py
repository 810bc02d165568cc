"""Traces of chat messages, in the form of any provider's API."""

from evalkit.logs.log import Log, LoggedCall, Prompt
from evalkit.support.json_data import Json
from evalkit.tasks.definitions import tool_definitions
from evalkit.tasks.fields import listed
from evalkit.tasks.history import Chat, UnreadableChat, is_message


def read_traces(records: list[Json]) -> list[Log]:
    """The conversations in a trace. Raises ValueError for a bad tool definition.

    Each record is a conversation, or a request with its response. Or all the records are the messages of one
    conversation.
    """
    if records and is_message(records[0]):
        records = [{"messages": records}]
    return [log for record in records if (log := _trace(record))]


def _trace(record: Json) -> Log | None:
    request, response = (
        record[key] if isinstance(record.get(key), dict) else record for key in ("request", "response")
    )
    asked = request.get("messages") or request.get("input")
    messages = [{"role": "user", "content": asked}] if isinstance(asked, str) else list(listed(asked))
    if not any(map(is_message, messages)):
        return None
    messages += [choice.get("message") for choice in listed(response.get("choices"))[:1] if isinstance(choice, dict)]
    messages += [response] if is_message(response) else listed(response.get("output"))

    log, chat = Log(None), Chat(for_other_parts="[not text]")
    for message in [{"role": "system", "content": request.get("instructions") or request.get("system")}, *messages]:
        try:
            chat.add(message)
        except UnreadableChat:  # such as a system message in mid-conversation
            log.skipped["messages that cannot be read"] += 1
    for turn in chat.turns:
        if "user" in turn:
            log.entries.append(Prompt(turn["user"]))
            continue
        reply = log.last_reply if log.last_reply and not log.last_reply.calls else log.add_reply()
        if "call" in turn:
            call = LoggedCall(turn["call"], turn["arguments"], turn.get("result"), is_error=bool(turn.get("is_error")))
            reply.calls.append(call)
        else:
            reply.say(turn["assistant"])
    tools = listed(request.get("tools"))
    log.tools = tool_definitions(
        [each for each in tools if isinstance(each, dict) and each.keys() & {"name", "function"}]
    )
    log.system = "\n\n".join(chat.system)
    return log
