"""OpenAI's Responses API, without state on the server."""

from typing import ClassVar

from evalkit.drivers.model.faults import Fault, FaultKind
from evalkit.drivers.model.messages import Ending, Reply, Tokens, ToolCall, ToolResult
from evalkit.drivers.model.wire.base import Wire, data_url, definition, echo_call, openai_tokens
from evalkit.drivers.model.wire.streams import ResponsesAssembler
from evalkit.support.json_data import Json

_INCOMPLETE: dict[str, Ending] = {
    "content_filter": "refused",
    "max_output_tokens": "cut_off",
    "reasoning_deadline_exceeded": "cut_off",
}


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
        return {"type": "function", **definition(tool, "parameters"), "strict": False}

    def request(self, system: str, tools: list[Json], history: list[Json]) -> Json:
        # With nothing stored, reasoning can only return in its encrypted form.
        return self._body(
            tools, instructions=system, input=history, store=False, include=["reasoning.encrypted_content"]
        )

    def read(self, body: Json) -> Reply:
        if (status := body.get("status") or "completed") not in ("completed", "incomplete"):
            raise Fault(FaultKind.TRANSIENT, f"the response is {status}")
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
                raise Fault(FaultKind.TRANSIENT, f"the response is incomplete: {reason}")
            ending = _INCOMPLETE[reason]
        return Reply(
            text="\n".join(part.get("text") or part.get("refusal") or "" for part in parts),
            reasoning="\n".join(thoughts),
            calls=[_call(item) for item in items if item["type"] == "function_call"],
            ending=ending,
            echo=[item | echo_call(_call(item)) if item["type"] == "function_call" else item for item in items],
        )

    def tokens(self, body: Json) -> Tokens | None:
        return openai_tokens(body, "input_tokens", "output_tokens")

    def results(self, results: list[ToolResult]) -> list[Json]:
        return [{"type": "function_call_output", "call_id": each.call.id, "output": _output(each)} for each in results]


def _call(item: Json) -> ToolCall:
    return ToolCall(item["call_id"], item["name"], item["arguments"])


def _output(result: ToolResult) -> str | list[Json]:
    if not result.images:
        return result.text
    text = [{"type": "input_text", "text": result.text}] if result.text else []
    return [*text, *({"type": "input_image", "image_url": data_url(image)} for image in result.images)]
