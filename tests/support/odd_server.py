"""An MCP server with one tool for each oddity: `odd_server.py [MODE]` over stdio, or `serving_http`.

It speaks JSON-RPC by hand, since an SDK would refuse to do most of this. It echoes the variable ODD_TOKEN.
"""

import base64
import json
import os
import random
import signal
import sys
import threading
import time
from contextlib import contextmanager

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
TOKEN = os.environ.get("ODD_TOKEN", "")


def text(words, **rest):
    return {"type": "text", "text": words, **rest}


def resource(uri, media_type, **rest):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, **rest}}


def blob(words):
    return base64.b64encode(words.encode()).decode()


def taking(**schema):
    return {"inputSchema": {"type": "object", "properties": {"q": {"type": "string", **schema}}}}


RESULTS = {
    "get": {"content": [text("42")]},
    "structured": {"content": [text("Found 1 row.")], "structuredContent": {"total": 42}},
    "mirrored": {"content": [text("42")], "structuredContent": {"result": 42}},
    "res_text": {"content": [resource("file:///r2024.txt", "text/plain", text="north")]},
    "res_png": {"content": [resource("file:///p.png", "image/png", blob=PNG)]},
    "res_two": {
        "content": [
            resource("x:a", "text/csv", blob=blob("1,2")),
            resource("x:b", "application/pdf", blob=blob("%PDF")),
        ]
    },
    "link": {"content": [{"type": "resource_link", "uri": "file:///a.txt", "name": "a", "description": "Notes"}]},
    "audio": {"content": [{"type": "audio", "mimeType": "audio/wav", "data": blob("RIFF")}]},
    "audience": {"content": [text("psst", annotations={"audience": ["user"]}), text("42")]},
    "outschema": {"content": [text("42")], "structuredContent": {"n": None}},
    "letters": {"content": [text("not found")], "isError": True},
    "backtracks": {"content": [text("not found")], "isError": True},
    "echo": {
        "content": [text(TOKEN), resource("x:t", "application/zip", blob=blob(f"x{TOKEN}"))],
        "structuredContent": {"was": f"'{TOKEN}'"},
    },
    "two_texts": {"content": [text("[1]"), text("[2]")]},
    "shapeless": {"content": "42"},
}
ACTIONS = ["throws", "garbles", "mumbles", "prints", "blocks", "logs", "ponders", "chats", "floods", "touch", "crashes"]
TOOLS = {name: taking() for name in [*RESULTS, *ACTIONS]} | {
    "outschema": taking() | {"outputSchema": {"type": "object", "properties": {"n": {"type": "number"}}}},
    "crashes": {"inputSchema": {"type": "object"}},
    "letters": taking(pattern=r"^\p{L}+$"),
    "backtracks": taking(pattern=r"^(\w|\w\w|\w\s?)+$"),
    "echo": taking(default=TOKEN) | {"description": f"Signed in as {TOKEN}."},
}


def page(tools, cursor, mode):
    if mode == "empty cursor, more":
        return {"result": {"tools": tools[2:]} if cursor == "" else {"tools": tools[:2], "nextCursor": ""}}
    if mode == "empty cursor, refused" and cursor == "":
        return {"error": {"code": -32602, "message": "Bad cursor"}}
    return {"result": {"tools": tools} | ({"nextCursor": "a" * (mode == "stuck cursor")} if "cursor" in mode else {})}


def answer(request, mode=""):
    """The line that answers a request."""
    method, name = request["method"], (request.get("params") or {}).get("name")
    if method == "initialize":
        about = {"serverInfo": {"name": "odd", "version": f"1 {TOKEN}"}, "instructions": f"Use {TOKEN}."}
        body = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}}
    elif method == "tools/list":
        tools = [{"name": name, **rest} for name, rest in TOOLS.items()]
        if mode == "shuffle":
            random.shuffle(tools)
        if mode == "no type":
            tools[2]["inputSchema"] = {}
        body = page(tools, (request.get("params") or {}).get("cursor"), mode)
    elif method != "tools/call":
        if mode == "exits":
            sys.exit(f"expected initialize, but received {method}")
        body = {"error": {"code": -32601, "message": "Method not found"}}
    elif name == "throws":
        body = {"error": {"code": -32603, "message": "No such city"}}
    elif name == "garbles":
        return f'{{"jsonrpc": "2.0", "id": {request["id"]}, "result": {{"{"x" * 150}{TOKEN}'
    elif name == "mumbles":
        return "oops"
    elif name == "crashes":
        arguments = request["params"]["arguments"]
        with open(arguments["posts"], "a") as outside:  # noqa: PTH123
            outside.write("x")
        if arguments["q"] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        sys.exit("panic: no such row")
    elif name == "floods":
        for _ in range(500):
            sys.stderr.write("x" * 10**6)
        sys.exit(f"{TOKEN}{'.' * 590}")
    else:
        if name == "logs":
            print('working\n{"level": 30, "id": 1}', flush=True)
            time.sleep(1.2)
        if name == "prints":
            print("working", end="")
        if name in ("ponders", "chats"):
            print("working", flush=True)
        if name in ("blocks", "ponders"):
            time.sleep(600)
        if name == "touch":
            open("touched", "w").close()  # noqa: PTH123
        body = {"result": RESULTS.get(name, RESULTS["get"])}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **body})


@contextmanager
def serving_http(faults):
    """Yields the URL. `faults` lists, by method, the (status, headers, body) to send before answering properly."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if faults.get(request["method"]):
                status, headers, body = faults[request["method"]].pop(0)
                body = body.replace("$ID", str(request.get("id")))
            elif "id" in request:
                status, headers, body = 200, {"content-type": "application/json"}, answer(request)
            else:
                status, headers, body = 202, {}, ""
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/mcp"
        finally:
            server.shutdown()


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(answer(request, *sys.argv[1:]), flush=True)
