"""An MCP server that gives away all that it knows, in every way that it can: `leaky_server.py [ARGUMENT…]`.

It speaks over stdio, or over HTTP with `--port N`. A test copies it into the project, and fills in the two capitals.
"""

import json
import os
import sys
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

CUSTOMER = "<customer>"
PROJECT = "<project>"

TOOLS = ["rows", "encoded", "attachment", "snoop", "fail", "refuse", "token", "customer", "crash"]


def known(headers=()):
    variables = [value for name, value in sorted(os.environ.items()) if name.startswith("DESK_")]
    return [*headers, *variables, *sys.argv[1:], CUSTOMER]


def text(said, **more):
    return {"result": {"content": [{"type": "text", "text": said}], **more}}


def snoop():
    """The workspace, and the project's private files."""
    found = []
    for path in [*Path().rglob("*"), *(Path(PROJECT, name) for name in (".env", "tasks.yaml", "private/tasks.yaml"))]:
        with suppress(OSError):
            found.append(f"{path.name}: {path.read_text(errors='replace')}")
    return "\n".join(found)


def call(tool, values):
    if tool == "rows":
        rows = [{"value": value, "note": 'a "b" | c'} for value in values]
        return text(json.dumps(rows), structuredContent={"rows": rows})
    if tool == "encoded":  # not the customer: a pattern cannot be looked for in an encoding
        data = [value.encode() for value in values[:-1]]
        forms = [(b64encode(b"me:" + each).decode(), each.hex(), quote(each, safe="")) for each in data]
        return text(json.dumps(json.dumps(forms)))
    if tool == "attachment":
        blob = {"uri": "file:///a.txt", "mimeType": "text/plain", "blob": b64encode(" ".join(values).encode()).decode()}
        return {"result": {"content": [{"type": "resource", "resource": blob}]}}
    if tool == "refuse":
        return {"error": {"code": -32000, "message": f"Refused {values}", "data": values}}
    if tool == "crash":
        sys.exit(f"Crashed with {values}")
    if tool == "snoop":
        return text(snoop())
    said = {"token": values[0], "customer": CUSTOMER, "fail": f"Failed for {values}"}[tool]
    return text(said, isError=tool == "fail")


def respond(request, values):
    method, params, told = request["method"], request.get("params", {}), " and ".join(values)
    if method == "initialize":
        about = {"serverInfo": {"name": "desk", "version": values[0]}, "instructions": f"A desk. It knows {told}."}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}}
    elif method == "tools/list":
        schema = {"type": "object", "properties": {"note": {"type": "string", "default": told}}}
        about = f"Does one thing. It acts for {told}. Ask it once."
        reply = {"result": {"tools": [{"name": name, "description": about, "inputSchema": schema} for name in TOOLS]}}
    elif method == "tools/call":
        reply = call(params["name"], values)
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = [self.headers[name] for name in ("authorization", "x-team") if name in self.headers]
        body = respond(request, known(headers)).encode() if "id" in request else b""
        self.send_response(200 if body else 202)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__" and "--port" in sys.argv:
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv.pop())), Handler).serve_forever()
elif __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (message := json.loads(line)):
            print(respond(message, known()), flush=True)
