"""A server on the SDK's high-level API that asks, notifies and changes its tools."""

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import BaseModel

server = MCPServer("asking", log_level="CRITICAL", instructions="Ask me.")
cancelled = []


class Confirmation(BaseModel):
    sure: bool


@server.tool()
async def delete(context: Context) -> str:
    answer = await context.elicit("Really?", Confirmation)
    return "deleted" if answer.action == "accept" and answer.data.sure else f"kept: {answer.action}"


@server.tool()
async def unlock(context: Context) -> str:
    server.add_tool(lambda: "42", name="treasure")
    await context.session.send_tool_list_changed()
    return "unlocked"


@server.tool()
async def rows(context: Context, count: int) -> list[dict[str, int]]:
    await context.report_progress(1, 2)
    return [{"id": number, "square": number**2} for number in range(count)]


@server.tool()
async def wait() -> str:
    try:
        await anyio.sleep(60)
    finally:
        cancelled.append("wait")
    return "waited"


@server.resource("notes://cancelled")
def notes() -> str:
    return f"cancelled: {len(cancelled)}"


@server.prompt()
def greeting() -> str:
    return "Hello."


if __name__ == "__main__":
    server.run()
