"""A task's `history`: the turns before the trial starts, and how to read them from providers' chat formats."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import Field, model_validator

from evalkit.support.json_data import Json
from evalkit.support.strict import Strict
from evalkit.support.yaml_files import typed
from evalkit.tasks.fields import Arguments, Filled, Text, decoded, listed
from evalkit.tasks.steps import Expectation

_ROLES = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "model", "ai"], "assistant"),
}
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")


class Turn(Strict):
    """A message from the user or the assistant, or a call. A call without a result is really made."""

    user: Filled | None = None
    assistant: Filled | None = None
    call: Filled | None = Field(None, description="A tool, by the server's own name for it.")
    arguments: Arguments = Field({})
    result: Text | None = Field(None, description="What the call returned. Without this key, the call is really made.")
    is_error: bool = False
    expect: Expectation | None = Field(None, description="What a call that is really made must show.")

    @property
    def is_live(self) -> bool:
        return self.call is not None and self.result is None

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if [self.user, self.assistant, self.call].count(None) != 2:
            raise ValueError("a turn must have exactly one of user, assistant and call. Start each with '- '")
        given = self.model_fields_set
        if not self.call and (beside := sorted(given & {"arguments", "result", "is_error", "expect"})):
            raise ValueError(f"{beside[0]} needs call beside it")
        if self.is_live and given & {"result", "is_error"}:
            raise ValueError(
                f"the call to {self.call} needs its result beside it. To really make it, leave out result and is_error"
            )
        if self.expect and not self.is_live:
            raise ValueError("expect is for a call that is really made. Remove either expect or result")
        return self


class UnreadableChat(ValueError):
    """A message holds what a task cannot, such as an image."""


@dataclass
class Chat:
    """Messages in the form of Chat Completions, the Responses API, Anthropic's API or ShareGPT, as a task's turns."""

    system: list[str] = field(default_factory=list)
    turns: list[Json] = field(default_factory=list)  # in a task file's form. A call gets its `result` later
    for_other_parts: str | None = None  # text to put in place of an image or the like. None refuses them
    _unanswered: list[tuple[str | None, Json]] = field(default_factory=list)  # with the call's id

    @classmethod
    def of(cls, messages: Iterable[Any]) -> "Chat":
        chat = cls()
        for number, message in enumerate(messages, start=1):
            try:
                chat.add(message)
            except UnreadableChat as error:
                raise UnreadableChat(f"message {number} {error}") from None
        return chat

    def add(self, message: Any) -> None:
        if not isinstance(message, dict):
            raise UnreadableChat("has no role")
        role = str(message.get("role", message.get("from"))).lower()
        if message.get("type") in _THOUGHTS:
            return
        if message.get("type") == "function_call":
            self._call(message.get("call_id"), message.get("name"), message.get("arguments"))
        elif message.get("type") == "function_call_output":
            self._result(message.get("call_id"), message.get("output"))
        elif role in ("tool", "function"):
            self._result(message.get("tool_call_id"), message.get("content"))
        elif role in _ROLES:
            self._message(_ROLES[role], message)
        else:
            raise UnreadableChat("has no role" if role == "none" else f"has the unknown role {role!r}")

    def _message(self, role: str, message: Json) -> None:
        parts = listed(message.get("content", message.get("value")))
        blocks = [part for part in parts if isinstance(part, dict) and part.get("type") in ("tool_use", "tool_result")]
        for block in blocks:
            if block["type"] == "tool_result":
                self._result(block.get("tool_use_id"), block.get("content"), is_error=bool(block.get("is_error")))
        if (text := self._text([part for part in parts if part not in blocks])).strip():
            self._say(role, text)
        for block in blocks:
            if block["type"] == "tool_use":
                self._call(block.get("id"), block.get("name"), block.get("input"))
        for call in listed(decoded(message.get("tool_calls") or message.get("function_call"))):
            function = call.get("function", call) if isinstance(call, dict) else {}
            self._call(call.get("id") if function else None, function.get("name"), function.get("arguments"))

    def _say(self, role: str, text: str) -> None:
        if role != "system":
            self.turns.append({role: text})
        elif self.turns:
            raise UnreadableChat("is a system message in mid-conversation. A task can have one only at its start")
        else:
            self.system.append(text)

    def _call(self, call_id: str | None, name: Any, arguments: Any) -> None:
        arguments = typed(decoded(arguments or {}))
        if not isinstance(name, str) or not isinstance(arguments, dict):
            raise UnreadableChat("has a call without a name, or whose arguments are not a JSON object")
        self.turns.append({"call": name, "arguments": arguments})
        self._unanswered.append((call_id, self.turns[-1]))

    def _result(self, call_id: str | None, content: Any, *, is_error: bool = False) -> None:
        """Attach a result to the call with its id or, if there are no ids, to the oldest unanswered call."""
        at = next((at for at, (own, _) in enumerate(self._unanswered) if call_id in (own, None) or not own), None)
        if at is None:
            raise UnreadableChat("is a result that matches no earlier call")
        is_data = isinstance(content, dict) and "type" not in content
        text = json.dumps(typed(content), ensure_ascii=False) if is_data else self._text(listed(content))
        self._unanswered.pop(at)[1].update({"result": text} | ({"is_error": True} if is_error else {}))

    def _text(self, parts: list[Any]) -> str:
        said = (part for part in parts if not (isinstance(part, dict) and part.get("type") in _THOUGHTS))
        texts: list[Any] = [part.get("text", self.for_other_parts) if isinstance(part, dict) else part for part in said]
        if not all(isinstance(text, str) for text in texts):
            raise UnreadableChat("holds something other than text")
        return "\n".join(texts)


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and (
        ("role" in value and bool(value.keys() & {"content", "tool_calls"})) or {"from", "value"} <= value.keys()
    )
