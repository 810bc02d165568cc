"""The batch APIs of Anthropic and OpenAI, on a `ModelServer`. Its policy answers each request of a batch."""

import json
import re
import threading
import time
from datetime import UTC, datetime

from tests.support.model_servers import ModelServer, Request, Say, _Handler


class BatchServer(ModelServer):
    """A batch ends once `finishing` is set. `loses_receipt` drops the reply to the next one that is created."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.RequestHandlerClass = _BatchHandler
        self.batches, self.files, self.finishing, self.loses_receipt = [], [], threading.Event(), False
        self.finishing.set()

    def create(self, requests, headers, metadata=None):
        results = []
        for key, body in requests:
            assert "stream" not in body
            assert re.fullmatch(r"[\w-]{1,64}", key)
            self.requests.append(request := Request(headers, body, "batch"))
            reply = self.decide(self.api.prefix + self.api.path, request)
            is_said = isinstance(reply, Say)
            results.append(
                (key, 200, self.api.reply(reply, body)) if is_said else (key, reply.status, self.api.error(reply))
            )
        self.batches.append({"results": results, "at": time.time(), "metadata": metadata})
        return self.about(len(self.batches) - 1)

    def about(self, number):
        batch, is_done = self.batches[number], self.finishing.is_set()
        if self.provider == "openai":
            state = {"status": "completed", "output_file_id": f"out{number}"} if is_done else {"status": "in_progress"}
            return {"id": f"batch{number}", "created_at": int(batch["at"]), "metadata": batch["metadata"], **state}
        return {
            "id": f"batch{number}",
            "created_at": datetime.fromtimestamp(batch["at"], UTC).isoformat(),
            "processing_status": "ended" if is_done else "in_progress",
            "request_counts": {
                "processing": len(batch["results"]),
                "succeeded": 0,
                "errored": 0,
                "canceled": 0,
                "expired": 0,
            },
            "results_url": f"{self.base_url}/v1/messages/batches/batch{number}/results",
        }

    def lines(self, number):
        for key, status, body in reversed(self.batches[number]["results"]):  # their order is not promised
            if self.provider == "openai":
                yield {"custom_id": key, "response": {"status_code": status, "body": body}}
            else:
                result = {"type": "succeeded", "message": body} if status == 200 else {"type": "errored", "error": body}
                yield {"custom_id": key, "result": result}


class _BatchHandler(_Handler):
    def do_POST(self):
        server = self.server
        if not re.search(r"/(batches|files)$", self.path):
            return super().do_POST()
        content = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if self.path.endswith("files"):
            server.files.append([json.loads(line) for line in content.splitlines() if line.startswith(b'{"custom_id"')])
            return self._send(200, {"id": str(len(server.files) - 1)})
        body = json.loads(content)
        lines = body.get("requests") or server.files[int(body["input_file_id"])]
        requests = [(line["custom_id"], line.get("params") or line["body"]) for line in lines]
        about = server.create(requests, headers, body.get("metadata"))
        if server.loses_receipt:
            server.loses_receipt, self.close_connection = False, True
        else:
            self._send(200, about)

    def do_GET(self):
        server = self.server
        if found := re.search(r"(\d+)/(results|content)$", self.path):
            self._send(200, "".join(f"{json.dumps(line)}\n" for line in server.lines(int(found[1]))))
        elif found := re.search(r"batch(\d+)$", self.path):
            self._send(200, server.about(int(found[1])))
        else:
            self._send(
                200, {"data": [server.about(n) for n in reversed(range(len(server.batches)))], "has_more": False}
            )
