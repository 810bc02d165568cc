"""A real SDK server with nested schemas and a paged tool list: `mcp_server.py [PORT]`, over stdio without a port.

The variable SHOP_STATE names a file; once that exists, the server lists one tool more.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, Field, ValidationError


class Address(BaseModel):
    city: str = Field(description="The city.")
    note: str | None = Field(None, description="A note for the courier.")


class Order(BaseModel):
    item: str = Field(description="What to order.")
    account: str = Field(description="Who pays.")
    to: Address
    bill: Address | None = None


def tools():
    plain = {"type": "object", "properties": {}}
    listed = [
        types.Tool(name="order", description="Place an order.", input_schema=Order.model_json_schema()),
        types.Tool(name="refund", description="Refund everything.", input_schema=plain),
        types.Tool(name="token", input_schema=plain),
        types.Tool(name="spawn", description="Start a daemon.", input_schema={"type": "object"}),
        types.Tool(name="grow", description="Add a tool.", input_schema=plain),
    ]
    if Path(os.environ.get("SHOP_STATE", "/nonexistent")).exists():
        listed.append(types.Tool(name="new", input_schema=plain))
    return listed


async def list_tools(context, params):
    start = int(params.cursor) if params and params.cursor else 0
    return types.ListToolsResult(
        tools=tools()[start : start + 2], next_cursor=str(start + 2) if tools()[start + 2 :] else None
    )


async def call_tool(context, params):
    text, failed = json.dumps(params.arguments, sort_keys=True), False
    if params.name == "order":
        try:
            Order.model_validate(params.arguments)
        except ValidationError as error:
            text, failed = str(error), True
    elif params.name == "refund":
        text, failed = "The till is empty.", True
    elif params.name == "token":
        text = f"{len(context.request.headers.get('authorization', ''))} characters"
    elif params.name == "spawn":
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        subprocess.Popen(["sleep", params.arguments["seconds"]], start_new_session=True, **quiet)
    elif params.name == "grow":
        Path(os.environ["SHOP_STATE"]).touch()
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)


server = Server("shop", version="1.0", instructions="A shop.", on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__" and sys.argv[1:]:
    import uvicorn

    uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
elif __name__ == "__main__":
    anyio.run(serve_stdio)
