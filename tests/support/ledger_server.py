"""A quick MCP server before a key-value backend at $LEDGER_URL: over stdio, or over HTTP with `--port PORT`."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

KEY, TEXT = {"key": {"type": "string"}}, {"type": "string"}
VERSION = "1"


def tools():
    def tool(name, properties, **more):
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        return {"name": name, "description": f"{name} at {os.environ.get('LEDGER_URL')}", "inputSchema": schema, **more}

    read_only = {"annotations": {"readOnlyHint": True}}
    count = {"outputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}}
    listed = [tool("put", KEY | {"value": TEXT}), tool("get", KEY, **read_only), tool("about", {}, **read_only)]
    listed.append(tool("twice", {"n": {"type": "integer"}}, **read_only, **count))
    return listed + ([tool("wipe", {})] if "--admin" in sys.argv else [])


def call(name, arguments):
    if arguments.get("key") == "crash":
        os._exit(3)
    if arguments.get("key") == "hang up":
        raise ConnectionError
    if name == "twice":
        data = {"n": 2 * arguments["n"]}
        return {"content": [{"type": "text", "text": json.dumps(data)}], "structuredContent": data}
    if name in ("about", "wipe"):
        text, status = json.dumps({"args": sys.argv[1:], "mode": os.environ.get("MODE"), "version": VERSION}), 200
    else:
        url = urlsplit(os.environ["LEDGER_URL"])
        connection = HTTPConnection(url.netloc)
        connection.request(name.upper(), f"{url.path}/{quote(arguments['key'])}", arguments.get("value", "").encode())
        response = connection.getresponse()
        text, status = response.read().decode(), response.status
    failed = status >= 500  # like many servers, it passes a 404 on as an ordinary result
    return {"content": [{"type": "text", "text": f"HTTP {status}: {text}" if failed else text}], "isError": failed}


def reply_to(message):
    params = message.get("params", {})
    if "id" not in message:
        return None
    if message["method"] == "initialize":
        info = {"name": "ledger", "version": "1"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    elif message["method"] == "tools/list":
        result = {"tools": tools()}
    elif message["method"] == "tools/call":
        result = call(params["name"], params.get("arguments", {}))
    else:
        return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "No such method"}}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def serve_http(port):
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            reply = reply_to(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200 if reply else 202)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode() if reply else b"")

    time.sleep(0.2)  # so that a client which does not wait finds nothing there
    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__" and "--port" in sys.argv:
    serve_http(int(sys.argv[sys.argv.index("--port") + 1]))
elif __name__ == "__main__":
    for line in sys.stdin:
        if reply := reply_to(json.loads(line)):
            print(json.dumps(reply), flush=True)
