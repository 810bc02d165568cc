"""OpenAI's Responses API, without state on the server."""

import re
from typing import ClassVar

from evalkit.drivers.model.faults import FaultKind, ProviderFault
from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.wire.base import Assembler, Wire, data_url, echo_call, openai_definition, openai_tokens
from evalkit.support.json_data import Json

_INCOMPLETE: dict[str, Ending] = {
    "content_filter": "refused",
    "max_output_tokens": "cut_off",
    "reasoning_deadline_exceeded": "cut_off",
}


class ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "error":
                raise ProviderFault.from_reply(event)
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


class Responses(Wire):
    path = "/responses"
    assembler = ResponsesAssembler
    limit_fields = ("max_output_tokens",)
    optional_fields: ClassVar = {
        "include": r"encrypted.content|\Winclude['\"`]",  # a model that does not reason
        "stream": r"\bstream(ing)?\b",
    }

    def tool(self, tool: Json) -> Json:
        # Left out, `strict` turns itself on, and models then fill in every parameter.
        return {"type": "function", **openai_definition(tool), "strict": False}

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        told: Json = {"instructions": system, "input": history}
        if system and self.model.cache and _caches_at_breakpoints(self.model.name):
            marked = {"type": "input_text", "text": system, "prompt_cache_breakpoint": {"mode": "explicit"}}
            told = {"input": [{"role": "developer", "content": [marked]}, *history]}
        # With nothing stored, reasoning can only return in its encrypted form.
        return self._body(tools, **told, store=False, include=["reasoning.encrypted_content"])

    def read(self, body: Json) -> Reply:
        if (status := body.get("status") or "completed") not in ("completed", "incomplete"):
            raise ProviderFault(FaultKind.TRANSIENT, f"the response is {status}")
        items = body["output"]
        messages = [item for item in items if item["type"] == "message"]
        final = [message for message in messages if message.get("phase") == "final_answer"]
        parts = [part for message in final or messages for part in message["content"]]
        thoughts = [
            part["text"]
            for item in items
            if item["type"] == "reasoning" or (final and item.get("phase") == "commentary")
            for part in item.get("content") or item.get("summary") or []
        ]
        ending: Ending = "refused" if any(part["type"] == "refusal" for part in parts) else "finished"
        if status == "incomplete":
            reason = (body.get("incomplete_details") or {}).get("reason")
            if reason not in _INCOMPLETE:
                raise ProviderFault(FaultKind.TRANSIENT, f"the response is incomplete: {reason}")
            ending = _INCOMPLETE[reason]
        return Reply(
            text="\n".join(part.get("text") or part.get("refusal") or "" for part in parts),
            reasoning="\n".join(thoughts),
            calls=[read_call(item) for item in items if item["type"] == "function_call"],
            ending=ending,
            echo=[item | echo_call(read_call(item)) if item["type"] == "function_call" else item for item in items],
        )

    def calling(self, text: str, call: ToolCall) -> list[Json]:
        said = [self.message("assistant", text)] if text else []
        return [*said, {"type": "function_call", "call_id": call.id, **echo_call(call)}]

    def structured(self, schema: Json) -> Json:
        return {"text": {"format": {"type": "json_schema", "name": "reply", "strict": True, "schema": schema}}}

    def tokens(self, body: Json) -> Tokens | None:
        return openai_tokens(body, "input_tokens", "output_tokens")

    def results(self, results: list[ToolResult]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": each.call.id, "output": _output(each)} for each in results]


def _caches_at_breakpoints(name: str) -> bool:
    """Whether the model needs an explicit cache breakpoint for tasks to share a prefix, as from GPT-5.6 on."""
    version = re.search(r"gpt-(\d{1,2})(?:\.(\d+))?", name)
    return version is not None and version[1] != "35" and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def read_call(item: Json) -> ToolCall:
    return ToolCall(item["call_id"], item["name"], item["arguments"])


def _output(result: ToolResult) -> str | list[Json]:
    if not result.images:
        return result.text
    text = [{"type": "input_text", "text": result.text}] if result.text else []
    return [*text, *({"type": "input_image", "image_url": data_url(image)} for image in result.images)]
