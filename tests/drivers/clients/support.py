"""The pinned clients, and loopback providers that answer them. A script, not a model, decides each reply."""

import json
import os
import socket
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tests.support.model_servers import Events, Fail, ModelServer
from tests.support.model_servers_stream import EVENTS

PRICES = {"input": 1.0, "output": 10.0}
INPUT_TOKENS, OUTPUT_TOKENS, REQUEST_USD = 1000, 50, 0.0015
_ids = count()


@dataclass(frozen=True)
class Setup:
    """A client with a model, which decides how that model comes by the tools."""

    driver: str
    command: str
    provider: str
    model: str
    mode: str

    @property
    def executable(self):
        """Never one from PATH, and never where there is a network."""
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run these tests with `make test-clients`."
        return str(Path(os.environ["EVALKIT_TEST_CLIENTS"], "node_modules/.bin", self.command))

    @property
    def settings(self):
        return [f"driver={self.driver}", f"driver.executable={self.executable}"]

    def search(self):
        if self.driver == "claude_code":
            return self.function("ToolSearch", {"query": "select:mcp__console__send"})
        if self.mode == "code":
            return self._script("text(ALL_TOOLS.filter(tool => /console/.test(tool.name)))")
        return _item("tool_search_call", execution="client", arguments={"query": "python"})

    def call(self, tool="send", **arguments):
        if self.driver == "claude_code":
            return self.function(f"mcp__console__{tool}", arguments)
        if self.mode == "code":
            call = f"await tools.mcp__console__{tool}({json.dumps(arguments)})"
            return self._script(f"for (const part of ({call}).content) part.text ? text(part.text) : image(part)")
        return self.function(tool, arguments) | {"namespace": "mcp__console"}

    def shell(self, command):
        if self.driver == "claude_code":
            return self.function("Bash", {"command": command})
        if self.mode == "code":
            return self._script(f"text(await tools.exec_command({json.dumps({'cmd': command})}))")
        return self.function("exec_command", {"cmd": command})

    def function(self, name, arguments):
        """Arguments that are a text go out as they are."""
        if self.driver == "claude_code":
            return {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": arguments}
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        return _item("function_call", name=name, arguments=written)

    def _script(self, source):
        return _item("custom_tool_call", name="exec", input=source)


CODE_MODE = Setup("codex", "codex", "openai", "gpt-6.3-astra", "code")
TOOL_SEARCH = Setup("codex", "codex", "openai", "gpt-5.5", "search")
CLAUDE_CODE = Setup("claude_code", "claude", "anthropic", "claude-haiku-4-5", "search")


def _item(kind, **fields):
    number = next(_ids)
    return {"type": kind, "id": f"item_{number}", "call_id": f"call_{number}", **fields}


class Provider(ModelServer):
    """Takes one step a turn, and repeats the last. A step is a call, a text, a `Fail`, or a function of the request."""

    def __init__(self, setup, *steps, first=()):
        super().__init__(setup.provider, None, first=first, models=(setup.model,))
        self.setup, self.steps = setup, steps

    @property
    def settings(self):
        prices = [f"model.prices.{name}={usd}" for name, usd in PRICES.items()]
        return [*self.setup.settings, *super().settings[1:], *prices]

    def decide(self, path, request):
        if self.key not in (
            request.headers.get("x-api-key"),
            request.headers.get("authorization", "")[len("Bearer ") :],
        ):
            return Fail(401, "Incorrect API key provided", "invalid_api_key")
        if self.first:
            return self.first.pop(0)
        history = request.body.get("messages") or request.body["input"]
        turn = sum(each.get("role") == "assistant" or each.get("type", "").endswith("_call") for each in history)
        step = self.steps[min(turn, len(self.steps) - 1)]
        step = step(request) if callable(step) else step
        return step if isinstance(step, Fail | Events) else self.reply(step)

    def reply(self, step, *, cut_off=False, delay=0.0):
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        body = {"id": f"reply_{next(_ids)}", "model": self.setup.model, "usage": usage}
        if self.provider == "anthropic":
            block = {"type": "text", "text": step} if isinstance(step, str) else step
            ending = "max_tokens" if cut_off else "end_turn" if isinstance(step, str) else "tool_use"
            thought = {"type": "thinking", "thinking": "Let me see.", "signature": "signed"}
            body |= {"type": "message", "role": "assistant", "content": [thought, block], "stop_reason": ending}
            return Events(list(EVENTS["anthropic"](body, {})), delay)
        if isinstance(step, str):
            step = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
        usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
        body |= {"output": [step], "status": "completed"}
        if cut_off:
            body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        done = {"type": "response.output_item.done", "output_index": 0, "item": step}
        return Events([done, {"type": f"response.{body['status']}", "response": body}], delay)


def last_result(request):
    """The text of the latest tool result, as JSON."""
    for entry in reversed(request.body.get("messages") or request.body["input"]):
        if "output" in entry:
            return json.dumps(entry["output"])
        for block in entry.get("content") if isinstance(entry.get("content"), list) else ():
            if block["type"] == "tool_result":
                return json.dumps(block["content"])
    raise AssertionError("The request has no result.")
