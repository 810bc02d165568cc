"""An example MCP server, `server=helpdesk`: five tools that are easy to take for one another.

It speaks the protocol with the standard library alone, so that each trial's copy starts at once.
"""

import json
import sys
from typing import Any

DESCRIPTIONS = {
    "close": "Close a ticket.",
    "purge": "Purge a ticket.",
    "bump": "Bump a ticket.",
    "park": "Park a ticket.",
    "peek": "Peek at a ticket.",
}
CHANGES = {"close": {"status": "solved"}, "bump": {"priority": "urgent"}, "park": {"status": "on hold"}}
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer", "description": "Ticket"}}, "required": ["id"]}
SUBJECTS = ["Printer jams", "Cannot log in", "Wrong invoice", "Slow network"]

tickets = {id: {"subject": SUBJECTS[id % 4], "status": "open", "priority": "normal"} for id in range(1, 100)}


def call(tool: str, id: object) -> dict[str, Any]:
    if tool not in DESCRIPTIONS:
        return text(f"There is no tool {tool}.", is_error=True)
    if not isinstance(id, int) or id not in tickets:
        return text(f"There is no ticket {id}.", is_error=True)
    if tool == "purge":
        del tickets[id]
        return text(f"Ticket {id} is deleted.")
    tickets[id].update(CHANGES.get(tool, {}))
    return text(json.dumps(tickets[id]))


def text(content: str, *, is_error: bool = False) -> dict[str, Any]:
    return {"content": [{"type": "text", "text": content}], "isError": is_error}


def respond(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        about = {"name": "helpdesk", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        tools = [{"name": name, "description": about, "inputSchema": SCHEMA} for name, about in DESCRIPTIONS.items()]
        return {"result": {"tools": tools}}
    if method == "tools/call":
        return {"result": call(params["name"], params.get("arguments", {}).get("id"))}
    if method == "ping":
        return {"result": {}}
    return {"error": {"code": -32601, "message": f"Method not found: {method}"}}


def serve() -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:  # a notification has none, and gets no reply
            response = respond(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)


if __name__ == "__main__":
    serve()
