"""A server whose one tool returns about 50 bytes of JSON for each row that is asked for."""

import json

import anyio
from mcp.server.mcpserver import MCPServer

server = MCPServer("rows", log_level="CRITICAL")


@server.tool(structured_output=False)
async def rows(count: int) -> str:
    await anyio.sleep(0.002)
    return json.dumps([{"id": number, "name": f"row {number}", "open": True} for number in range(count)])


if __name__ == "__main__":
    server.run()
