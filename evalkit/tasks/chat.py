"""A prompt that a table gives as chat messages."""

from typing import Any

from evalkit.errors import EvalkitError
from evalkit.tasks.cells import decoded
from evalkit.tasks.fields import listed

_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}


def with_messages_mapped(task: dict[str, Any], place: str) -> dict[str, Any]:
    """Leading system messages become `system`, the first user message `prompt`, and the others `followups`."""
    messages = [message for turn in listed(decoded(task.get("prompt"))) for message in listed(turn)]
    if not any(isinstance(message, dict) and _is_message(message) for message in messages):
        if isinstance(task.get("prompt"), list):
            raise EvalkitError(f"{place}: the prompt is a list, but not of chat messages with a role and a content.")
        return task
    texts: dict[str, list[str]] = {"system": [], "user": []}
    for number, message in enumerate(messages, start=1):
        where = f"{place}: message {number} of the prompt"
        role, text = _read(message, where)
        if role == "system" and texts["user"]:
            raise EvalkitError(f"{where} is a system message after a user's. A task has those only at its start.")
        texts[role].append(text)
    if not texts["user"]:
        raise EvalkitError(f"{place}: the prompt has no user message. Add one, or drop the row.")
    prompt, *followups = texts["user"]
    others = {"system": "\n\n".join(texts["system"]).strip(), "followups": followups}
    others = {key: value for key, value in others.items() if value}
    for key in others:
        if task.get(key):
            raise EvalkitError(f"{place}: both the mapping and the prompt's messages give {key}. Remove one.")
    return task | others | {"prompt": prompt}


def _is_message(message: dict[str, Any]) -> bool:
    return {"role", "content"} <= message.keys() or {"from", "value"} <= message.keys()


def _read(message: Any, where: str) -> tuple[str, str]:
    """The message's role and its text."""
    if not isinstance(message, dict) or not message.keys() & {"role", "from"}:
        raise EvalkitError(f"{where} has no role.")
    role = str(message.get("role", message.get("from"))).lower()
    if role not in _ROLES:
        raise EvalkitError(
            f"{where} has the role {role!r}. A task holds only system and user messages, since the model writes the "
            "replies. Drop the row, or pick one message, as in {{messages.0.content}}."
        )
    texts = []
    for part in listed(message.get("content", message.get("value"))):
        text = part.get("text") if isinstance(part, dict) else part
        if not isinstance(text, str):
            raise EvalkitError(f"{where} holds something other than text. Give it as a file, or drop the row.")
        texts.append(text)
    return _ROLES[role], "\n".join(texts)
