"""A stdio server that starts at once, and does what a server with file tools can. Tests copy it into a package."""

import json
import os
import socket
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path


def read(path):
    return Path(path).read_text()


def append(path):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("a") as file:
        file.write("x")
    return read(path)


def started():
    return json.dumps({"cwd": str(Path.cwd()), "arguments": sys.argv[1:], "env": dict(os.environ)})


def connect(port):
    socket.create_connection(("127.0.0.1", port)).close()
    return "connected"


def hang(seconds):
    subprocess.Popen(["/bin/sleep", seconds], env={}, start_new_session=True)
    time.sleep(600)


def price():
    return str(import_module("desk.prices").PRICE)


TOOLS = {tool.__name__: tool for tool in (read, append, started, connect, hang, price)}


def answer(method, params):
    if method == "initialize":
        about = {"serverInfo": {"name": "desk", "version": "1"}, "instructions": f"Files are in {Path.cwd()}"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    try:
        text, failed = TOOLS[params["name"]](**params.get("arguments", {})), False
    except OSError as error:
        text, failed = type(error).__name__, True
    return {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}


def main():
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = answer(message["method"], message.get("params"))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
