"""The MCP server behind `server=shell`. It needs only the standard library, so that it starts at once."""

import json
import subprocess
import sys
import tempfile
from typing import Any

TOOL = {
    "name": "shell",
    "description": "Run a Bash command in the working folder, and get its output. Each call starts a new shell.",
    "inputSchema": {
        "type": "object",
        "properties": {"command": {"type": "string", "description": "The command."}},
        "required": ["command"],
    },
}
MOST_BYTES = 30_000


def run(command: object) -> dict[str, Any]:
    if not isinstance(command, str) or "\0" in command:
        return {"content": [{"type": "text", "text": "`command` is required, and must be text."}], "isError": True}
    with tempfile.TemporaryFile() as output:  # a pipe would wait for what the command leaves running
        status = subprocess.call(["bash", "-c", command], stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        size = output.seek(0, 2)
        output.seek(0)
        text = output.read(MOST_BYTES).decode(errors="replace")
    if size > MOST_BYTES:
        text += f"\n[cut: these are the first {MOST_BYTES:,} of {size:,} bytes]"
    if status:
        text += f"\n[exit status {status}]"
    return {"content": [{"type": "text", "text": text}], "isError": bool(status)}


def respond(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"name": "shell", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        return {"result": {"tools": [TOOL]}}
    if method == "tools/call":
        return {"result": run(params.get("arguments", {}).get("command"))}
    return {"error": {"code": -32601, "message": f"Method not found: {method}"}}


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            response = respond(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
