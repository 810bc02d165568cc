"""A streamed reply, put together into the body that the same request would have got in one piece."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress

from evalkit.drivers.model.faults import Fault
from evalkit.support.json_data import Json


class Assembler(ABC):
    """For one reply."""

    def __init__(self) -> None:
        self.written = 0  # characters that the model has written. Keep-alives add none.
        self.is_whole = False
        self.thinks_unseen = False  # the provider has announced reasoning, and shows none of it

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json: ...


class MessagesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)  # by block and field

    def add(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self._message = event["message"]
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                self.thinks_unseen = event["content_block"]["type"] == "thinking"
                self.written += 1
            case "content_block_delta":
                for field in ("text", "thinking", "signature", "partial_json"):
                    if piece := event["delta"].get(field):
                        self._pieces[event["index"], field].append(piece)
                        self.written += 1 if field == "signature" else len(piece)
                        self.thinks_unseen = False
            case "content_block_stop":
                self.thinks_unseen = False
            case "message_delta":
                counts = {key: count for key, count in (event.get("usage") or {}).items() if count is not None}
                self._message |= event["delta"] | {"usage": (self._message.get("usage") or {}) | counts}
                self.is_whole = True

    def body(self) -> Json:
        for (index, field), pieces in self._pieces.items():
            block, text = self._blocks[index], "".join(pieces)
            if field == "partial_json":
                block["input"] = text  # stays a text if it is malformed, or was cut off
                with suppress(ValueError, RecursionError):
                    block["input"] = json.loads(text)
            else:
                block[field] = (block.get(field) or "") + text
        return self._message | {"content": list(self._blocks.values())}


class ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "error":
                raise Fault.from_reply(event)
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response, self.is_whole = event["response"], True
            case "response.output_item.added":
                self.thinks_unseen = event["item"]["type"] == "reasoning"
                self.written += 1
            case "response.output_item.done":
                self._items.append(event["item"])
                self.thinks_unseen = False
                self.written += 1
            case _ if event.get("delta"):
                self.written += len(event["delta"])  # a summary of reasoning too, between whose parts it goes on unseen

    def body(self) -> Json:
        return self._response | {"output": self._response.get("output") or self._items}


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._body: Json = {}
        self._choice: Json = {}
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)  # by field of the message
        self._details: list[Json] = []
        self._calls: list[Json] = []
        self._call_at: dict[int | None, Json] = {}

    def add(self, event: Json) -> None:
        self._body |= {key: event[key] for key in ("usage", "model", "provider") if event.get(key)}
        if event.get("usage") and not event.get("choices"):  # the closing count
            self.is_whole = True
        for choice in event.get("choices") or []:
            if not choice.get("index"):
                self._add_delta(choice.get("delta") or {})
                for key in ("finish_reason", "native_finish_reason", "error"):
                    if choice.get(key):
                        self._choice[key], self.is_whole = choice[key], True

    def body(self) -> Json:
        message: Json = {field: "".join(pieces) for field, pieces in self._pieces.items()}
        message |= {"tool_calls": self._calls, "reasoning_details": self._details or None}
        return self._body | {"choices": [self._choice | {"message": message}]}

    def _add_delta(self, delta: Json) -> None:
        for field in ("content", "refusal", "reasoning_content", "reasoning"):
            if (piece := delta.get(field)) is None:
                continue
            if isinstance(piece, list):  # Mistral's parts, of which some are thinking
                self.written += len(piece)
                piece = "".join(part.get("text", "") for part in piece)
            self._pieces[field].append(piece)
            self.written += len(piece)
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        for piece in delta.get("tool_calls") or []:
            self._add_call(piece)

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a reasoning block in pieces, and wants it back whole."""
        self.written += 1
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
        if field and (last.get("type"), last.get("index")) == (detail["type"], detail.get("index")):
            text = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: text}
        else:
            self._details.append(detail)

    def _add_call(self, piece: Json) -> None:
        """Some servers give every call the same index, or none. A name under another id then starts the next call."""
        function, call = piece.get("function") or {}, self._call_at.get(piece.get("index"))
        if call is None or (function.get("name") and call["function"]["name"] and _is_another(piece, call)):
            call = self._call_at[piece.get("index")] = {"function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        call |= {key: piece[key] for key in ("id", "extra_content") if piece.get(key)}
        arguments = function.get("arguments") or ""
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        call["function"]["arguments"] += written
        self.written += len(written) + len(function.get("name") or "")


def _is_another(piece: Json, call: Json) -> bool:
    return piece.get("index") is None or (piece.get("id") or call.get("id")) != call.get("id")
