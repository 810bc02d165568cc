"""The batch APIs of Anthropic and OpenAI, on a `ModelServer`. Its policy answers each request of a batch."""

import json
import re
import threading
import time
from datetime import UTC, datetime

from tests.support.model_servers import Fail, ModelServer, Request, Say, _Handler

EXPIRED = Fail(0)  # for a policy: the batch did not get to this request


class BatchServer(ModelServer):
    """A batch ends once `finishing` is set.

    `trouble` is called with "create", "poll" or "fetch" before each such request, and may return a fault:
    an HTTP status, or for "create" also "drop" or "late". Those two create the batch, and lose the receipt. After
    "late", which is HTTP 504, the batch is not listed for `listing_delay` seconds.
    """

    listing_delay = 0.3
    most_queued = None  # requests. OpenAI fails a larger batch after it has taken it.
    results_host = None  # that Anthropic's batches name

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.RequestHandlerClass = _BatchHandler
        self.batches, self.files, self.finishing, self.lock = [], [], threading.Event(), threading.RLock()
        self.trouble = lambda step: None
        self.finishing.set()

    @property
    def sizes(self):
        return [batch["size"] for batch in self.batches]

    def troubled(self, step, *faults):
        """The next requests of this step meet these faults."""
        left = list(faults)
        self.trouble = lambda asked: left.pop(0) if asked == step and left else None

    def create(self, requests, headers, metadata=None, delay=0.0):
        assert len({key for key, _ in requests}) == len(requests)
        batch = {"size": len(requests), "at": time.time(), "metadata": metadata, "listed": time.time() + delay}
        batch |= {"results": [], "state": "failed" if len(requests) > (self.most_queued or len(requests)) else None}
        for key, body in requests if not batch["state"] else ():
            assert "stream" not in body
            assert re.fullmatch(r"[\w-]{1,64}", key)
            self.requests.append(request := Request(headers, body, "batch"))
            reply = self.decide(self.api.prefix + self.api.path, request)
            answer = (
                (200, self.api.reply(reply, body)) if isinstance(reply, Say) else (reply.status, self.api.error(reply))
            )
            batch["results"].append((key, *answer))
        with self.lock:
            self.batches.append(batch)
            return self.about(len(self.batches) - 1)

    def cancel(self, number):
        """Half of its requests were done by then."""
        batch, half = self.batches[number], self.batches[number]["size"] // 2
        batch["results"][half:] = [(key, EXPIRED.status, None) for key, _, _ in batch["results"][half:]]
        batch["state"] = "cancelled"
        return self.about(number)

    def about(self, number):
        batch = self.batches[number]
        state = batch["state"] or ("completed" if self.finishing.is_set() else "in_progress")
        if self.provider == "openai":
            about = {"id": f"batch{number}", "created_at": int(batch["at"]), "metadata": batch["metadata"]}
            if state == "failed":
                error = {"code": "token_limit_exceeded", "message": "Enqueued token limit reached for this model."}
                about["errors"] = {"object": "list", "data": [error]}
            return about | {"status": state} | ({} if state == "in_progress" else {"output_file_id": f"out{number}"})
        return {
            "id": f"batch{number}",
            "created_at": datetime.fromtimestamp(batch["at"], UTC).isoformat(),
            "processing_status": "in_progress" if state == "in_progress" else "ended",
            "request_counts": {"processing": batch["size"], "succeeded": 0, "errored": 0, "canceled": 0, "expired": 0},
            "results_url": f"{self.results_host or self.base_url}/v1/messages/batches/batch{number}/results",
        }

    def lines(self, number):
        for key, status, body in reversed(self.batches[number]["results"]):  # their order is not promised
            if self.provider == "openai":
                response = {"status_code": status, "body": body} if status else None
                yield {"custom_id": key, "response": response, "error": None if status else {"code": "batch_expired"}}
            else:
                kinds = {200: {"type": "succeeded", "message": body}, EXPIRED.status: {"type": "expired"}}
                yield {"custom_id": key, "result": kinds.get(status, {"type": "errored", "error": body})}


class _BatchHandler(_Handler):
    def do_POST(self):
        server = self.server
        if not re.search(r"/(batches|files|cancel)$", self.path):
            return super().do_POST()
        content = self._content()
        headers = {name.lower(): value for name, value in self.headers.items()}
        if found := re.search(r"(\d+)/cancel$", self.path):
            return self._send(200, server.cancel(int(found[1])))
        if self.path.endswith("files"):
            with server.lock:
                lines = content.splitlines()
                server.files.append([json.loads(line) for line in lines if line.startswith(b'{"custom_id"')])
                return self._send(200, {"id": str(len(server.files) - 1)})
        if isinstance(fault := server.trouble("create"), int):
            return self._fail(fault)
        body = json.loads(content)
        lines = body.get("requests") or server.files[int(body["input_file_id"])]
        requests = [(line["custom_id"], line.get("params") or line["body"]) for line in lines]
        about = server.create(requests, headers, body.get("metadata"), server.listing_delay * (fault == "late"))
        if fault == "drop":
            self.close_connection = True
        else:
            self._fail(504) if fault else self._send(200, about)

    def do_GET(self):
        server, fetched = self.server, re.search(r"(\d+)/(results|content)$", self.path)
        if status := server.trouble("fetch" if fetched else "poll"):
            self._fail(status)
        elif fetched:
            self._send(200, "".join(f"{json.dumps(line)}\n" for line in server.lines(int(fetched[1]))))
        elif found := re.search(r"batch(\d+)$", self.path):
            self._send(200, server.about(int(found[1])))
        else:
            listed = [server.about(n) for n, batch in enumerate(server.batches) if batch["listed"] <= time.time()]
            self._send(200, {"data": listed[::-1], "has_more": False})

    def _fail(self, status):
        self._send(status, self.server.api.error(Fail(status)))
