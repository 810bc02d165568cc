"""A server of 25 tools on the SDK's FastMCP, now named MCPServer. Given any argument, it prints them as JSON."""

import asyncio
import json
import sys
from itertools import product
from typing import Annotated, Literal

from mcp.server.mcpserver import MCPServer
from pydantic import Field

server = MCPServer("desk")


def act(
    id: Annotated[int, Field(description="The number of the record, as the desk shows it.")],
    note: Annotated[str | None, Field(description="A remark that is kept in the record's history.")] = None,
    urgency: Annotated[Literal["low", "normal", "high"], Field(description="How soon it is carried out.")] = "normal",
    notify: Annotated[list[str] | None, Field(description="The addresses of those who are to be told.")] = None,
) -> str:
    return str(id)


for verb, noun in product(("close", "open", "read", "move", "merge"), ("ticket", "order", "invoice", "lead", "task")):
    description = (
        f"{verb.capitalize()} one {noun} of the help desk. Use it when the user names the {noun} by its number, and "
        f"asks to {verb} it. It changes no other record, and returns the number of the {noun} once it is done."
    )
    server.add_tool(act, name=f"{verb}_{noun}", description=description)

if __name__ == "__main__":
    if sys.argv[1:]:
        print(
            json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in asyncio.run(server.list_tools())])
        )
    else:
        server.run()
