"""Loopback stand-ins for the hosted model APIs. A policy, not a model, decides each reply.

    policy = script(call("send", python="6 * 7"), answer_with_last_result)
    with ModelServer("anthropic", policy) as server:
        evalkit.run(*server.settings, "tasks=…")
    server.requests  # every request, the refused ones too

The wire formats, and what each API refuses, are in `model_servers_wire.py`. A `Say` is streamed when the
request asks for that.
"""

import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_servers_stream import EVENTS, KEEP_ALIVES, aws_frame, server_sent
from tests.support.model_servers_wire import APIS, Refusal

PROVIDERS = list(APIS)
KEY_VARIABLE, KEY = "LOOPBACK_MODEL_KEY", "loopback-0123456789-not-a-real-secret"
MODEL = "loopback-model"


@dataclass
class Say:
    """A reply. A call is a tool's name and its arguments; arguments given as text go out as they are."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    ending: str = "finished"  # or "cut_off", "refused"
    tokens: tuple | None = (1000, 400, 50)  # input, of which cached, and output; None reports no usage
    delay: float = 0.0
    pace: float = 0.0  # seconds between the events of a stream
    stall: tuple | None = None  # after so many events, only keep-alives for so many seconds


@dataclass
class Events:
    """A stream of these very events."""

    events: list
    delay: float = 0.0


@dataclass
class Fail:
    """An error in the API's own envelope."""

    status: int
    message: str = "failed"
    code: str | None = None
    headers: dict = field(default_factory=dict)
    delay: float = 0.0


@dataclass
class Raw:
    """A reply of HTTP 200 with this JSON or text. None drops the connection instead."""

    body: object
    delay: float = 0.0


DROP = Raw(None)


@dataclass
class Request:
    """A request as it arrived and, once it proved valid, what it says in any provider's form."""

    headers: dict
    body: dict
    path: str = ""
    refused: str | None = None
    system: str = ""
    prompt: str = ""
    tools: list = field(default_factory=list)  # in MCP's form
    results: list = field(default_factory=list)  # the text of each tool result so far
    images: int = 0
    turn: int = 0  # replies so far

    @property
    def unmarked_tools(self):
        """As they were sent, without cache marks."""
        return [{key: tool[key] for key in tool if key != "cache_control"} for tool in self.body["tools"]]


def call(tool, /, **arguments):
    return Say(calls=[(tool, arguments)])


def answer_with_last_result(request):
    return Say(f"ANSWER: {request.results[-1]}")


def script(*steps):
    """A policy that takes one step a turn, and repeats the last. A step is a reply or a policy."""

    def policy(request):
        step = steps[min(request.turn, len(steps) - 1)]
        return step(request) if callable(step) else step

    return policy


class ModelServer(ThreadingHTTPServer):
    """`first` are replies for the first valid requests, before the policy has a say. `delay` precedes every reply."""

    request_queue_size = 256

    def __init__(self, provider, policy, *, first=(), delay=0.0, models=(MODEL,), keep_requests=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.policy, self.first, self.delay = provider, policy, list(first), delay
        self.api, self.models, self.keep_requests = APIS[provider](), models, keep_requests
        self.key = None if provider == "compatible" else KEY
        self.base_url = f"http://127.0.0.1:{self.server_port}{self.api.prefix}"
        self.requests, self.closing = [], threading.Event()

    @property
    def model(self):
        """The fields of `ModelSettings` that point here."""
        key = {"api_key_env": KEY_VARIABLE} if self.key else {}
        return {"provider": self.provider, "name": self.models[0], "base_url": self.base_url, **key}

    @property
    def settings(self):
        """The same for the command line."""
        fields = [f"model.{key}={value}" for key, value in self.model.items() if key != "provider"]
        return ["driver=model", f"model={self.provider}", *fields]

    def __enter__(self):
        os.environ.setdefault(KEY_VARIABLE, KEY)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def decide(self, path, request):
        given = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        if path != self.api.prefix + self.api.path:
            return Fail(404, "Not found")
        if self.key and given != self.key:
            return Fail(401, f"Incorrect API key provided: {given}", "invalid_api_key")
        if request.body.get("model") not in self.models:
            return Fail(404, f"The model `{request.body.get('model')}` does not exist", "model_not_found")
        try:
            self.api.read(request)
        except Refusal as refusal:
            request.refused = str(refusal)
            return Fail(400, request.refused)
        with suppress(IndexError):
            return self.first.pop(0)
        return self.policy(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # a cancelled trial hangs up
            super().handle()

    def do_POST(self):
        server = self.server
        body = json.loads(self._content())
        request = Request({name.lower(): value for name, value in self.headers.items()}, body, self.path)
        if server.keep_requests:
            server.requests.append(request)
        reply = server.decide(self.path, request)
        server.closing.wait(server.delay + reply.delay)
        if isinstance(reply, Say) and body.get("stream"):
            self._stream(list(EVENTS[server.provider](server.api.reply(reply, body), body)), reply.pace, reply.stall)
        elif isinstance(reply, Events):
            self._stream(reply.events)
        elif isinstance(reply, Say):
            self._send(200, server.api.reply(reply, body))
        elif isinstance(reply, Fail):
            self._send(reply.status, server.api.error(reply), reply.headers)
        elif reply.body is None:
            self.close_connection = True
        else:
            self._send(200, reply.body)

    def _content(self):
        size = int(self.headers.get("content-length", 0))
        if len(content := self.rfile.read(size)) < size:  # the client was killed
            raise ConnectionResetError
        return content

    def _stream(self, events, pace=0.0, stall=None):
        is_aws = self.path.endswith("invoke-with-response-stream")
        encode, kind = (
            (aws_frame, "application/vnd.amazon.eventstream") if is_aws else (server_sent, "text/event-stream")
        )
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for sent, event in enumerate(events):
            if stall and stall[0] == sent:
                for _ in range(int(stall[1] / 0.02)):
                    self._chunk(b"\n: waiting\n\n" + encode(KEEP_ALIVES[self.server.provider]), 0.02)
            self._chunk(encode(event), pace)
        self._chunk(b"")

    def _chunk(self, data, pause=0.0):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if pause and self.server.closing.wait(pause):
            raise ConnectionAbortedError

    def _send(self, status, body, headers=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
