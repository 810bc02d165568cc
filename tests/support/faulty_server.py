"""An MCP server whose tool `rows` fails in the way that its `fault` names. With a port, it speaks HTTP."""

import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}, "fault": {"type": "string"}}}
TOOLS = [{"name": name, "description": f"Gives {name}.", "inputSchema": SCHEMA} for name in ("rows", "plain", "where")]
TEXTS = {
    "error_json": '{"error": "quota used up"}',
    "odd_row": '{"rows": [{"id": 1, "n": "n/a"}]}',
    "prose": "No rows.",
    "nan": '{"rows": [{"id": NaN, "n": 5}]}',
    "half_emoji": "cut \ud83d",
    "deep_text": "[" * 3000 + "]" * 3000,
}
SOUND = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
FOR_USER = {"type": "text", "text": "For you.", "annotations": {"audience": ["user"]}}
tasks, greeted = {}, threading.Event()


def text(content):
    return {"type": "text", "text": content}


def rows(n, fault):
    table = {"rows": [{"id": n, "n": 2, "note": fault}, {"id": -1, "n": 0, "note": ""}]}
    result = {"content": [text(TEXTS.get(fault) or json.dumps(table))]}
    extras = {
        "is_error": {"isError": True},
        "blocks": {"content": [*result["content"], FOR_USER]},
        "audio": {"content": [text("Listen."), SOUND]},
        "bad_block": {"content": [{"type": "image", "data": 5}]},
        "no_list": {"content": 7},
        "numbers": {"structuredContent": {"x": "<numbers>"}},
        "deep": {"structuredContent": {"x": "<deep>"}},
    }
    return result | extras.get(fault, {})


def answer(request):
    """The lines to send."""
    method, params = request["method"], request.get("params") or {}
    arguments, reply = params.get("arguments") or {}, {}
    fault = arguments.get("fault", "")
    if method == "initialize":
        about = {"name": "faulty", "version": "1"}
        reply["result"] = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}
    elif not greeted.is_set():
        reply["error"] = {"code": -32600, "message": "Not initialized."}
    elif method == "tools/list":
        reply["result"] = {"tools": TOOLS}
    elif method == "tasks/result":
        reply["result"] = tasks[params["taskId"]]
    elif method != "tools/call":
        reply["result"] = {}
    elif params["name"] == "where":
        reply["result"] = {"content": [text(json.dumps([os.environ.get("API_URL"), sys.argv[1:]]))]}
    elif fault == "exit":
        os._exit(1)
    elif fault == "rpc_error":
        reply["error"] = {"code": -32000, "message": "Refused."}
    elif fault == "no_id":
        return [json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": "Parse error."}})]
    elif "task" in params:
        tasks["t1"] = rows(arguments.get("n"), fault)
        reply["result"] = {"task": {"taskId": "t1", "status": "working"}}
    else:
        reply["result"] = rows(arguments.get("n"), fault)
    line = json.dumps(reply | {"jsonrpc": "2.0", "id": request["id"]})  # the id comes last, as from TypeScript's SDK
    line = line.replace('"<deep>"', "[" * 210 + "]" * 210).replace('"<numbers>"', "[NaN, 0.10000000000000000000001]")
    return {"twice": [line, line], "log": ["Working…", line], "torn": [line[:25] + line[28:]]}.get(fault, [line])


def hear(message):
    if message["method"] == "notifications/initialized":
        greeted.set()
    return answer(message) if "id" in message else []


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, session = "HTTP/1.1", True, 1

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        fault = ((message.get("params") or {}).get("arguments") or {}).get("fault")
        Handler.session += fault == "forget"
        if self.headers.get("authorization") != os.environ.get("EXPECTED_AUTHORIZATION"):
            return self.send(401, "Who are you?")
        if message["method"] != "initialize" and self.headers.get("mcp-protocol-version") != "2025-11-25":
            return self.send(400, "No revision.")
        if message["method"] != "initialize" and self.headers.get("mcp-session-id") != str(Handler.session):
            return self.send(404, "No such session.")
        if fault == "drop":
            self.close_connection = True
            return None
        if fault == "502":
            return self.send(502, "<html>Bad gateway</html>")
        lines = hear(message)
        return self.send(200, lines[-1], "application/json") if lines else self.send(202, "")

    def do_GET(self):
        self.send(405, "")

    do_DELETE = do_GET

    def send(self, status, body, content_type="text/html"):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body.encode())))
        self.send_header("mcp-session-id", str(Handler.session))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    if sys.argv[1:] == ["--http"]:
        ThreadingHTTPServer.request_queue_size = 64
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        print(server.server_port, flush=True)
        server.serve_forever()
    for received in sys.stdin:
        for each in hear(json.loads(received)):
            print(each, flush=True)
