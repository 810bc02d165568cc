"""The least that first-call trials can cost: one streamed request each through the openai SDK, and nothing stored.

Usage: floor_first_calls.py TRIALS CONCURRENCY BASE_URL MODEL TOOLS.json
"""

import asyncio
import json
import sys
from pathlib import Path

from openai import AsyncOpenAI

TRIALS, CONCURRENCY, URL, MODEL = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]
TOOLS = [
    {
        "type": "function",
        "function": {"name": tool["name"], "description": tool["description"], "parameters": tool["inputSchema"]},
    }
    for tool in json.loads(Path(sys.argv[5]).read_text())
]


async def main() -> None:
    client, room = AsyncOpenAI(base_url=URL, api_key="dummy"), asyncio.Semaphore(CONCURRENCY)

    async def trial(number: int) -> bool:
        async with room:
            messages = [{"role": "user", "content": f"Close ticket {number}"}]
            # As extra_body, the tools skip the SDK's slow walk over typed parameters.
            stream = await client.chat.completions.create(
                model=MODEL, messages=messages, stream=True, extra_body={"tools": TOOLS}
            )
            names = [call.function.name async for chunk in stream for call in chunk.choices[0].delta.tool_calls or ()]
            return names[0] == "close_ticket"

    assert all(await asyncio.gather(*map(trial, range(TRIALS))))


asyncio.run(main())
