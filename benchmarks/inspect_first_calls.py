"""First-call trials under Inspect AI at its fastest: the tools are given as data, and no server is started.

Usage, with the Python that has Inspect: inspect_first_calls.py TRIALS CONCURRENCY BASE_URL MODEL TOOLS.json
"""

import json
import os
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolDef, ToolParams

TRIALS, CONCURRENCY, URL, MODEL = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3], sys.argv[4]
os.environ |= {"LOCAL_BASE_URL": URL, "LOCAL_API_KEY": "dummy"}


def as_tool(tool: dict) -> ToolDef:
    async def never_run(**arguments: object) -> str:
        raise AssertionError

    parameters = ToolParams.model_validate(tool["inputSchema"])
    return ToolDef(never_run, name=tool["name"], description=tool["description"], parameters=parameters)


@scorer(metrics=[accuracy()])
def first_call():
    async def score(state, target):
        return Score(value=int(state.output.message.tool_calls[0].function == target.text))

    return score


tools = [as_tool(tool) for tool in json.loads(Path(sys.argv[5]).read_text())]
samples = [Sample(f"Close ticket {number}", target="close_ticket") for number in range(TRIALS)]
task = inspect_ai.Task(samples, solver=[use_tools(tools), generate(tool_calls="none")], scorer=first_call())
(log,) = inspect_ai.eval(
    task,
    model=f"openai-api/local/{MODEL}",
    model_args={"strict_tools": False},
    max_connections=CONCURRENCY,
    display="none",
)
assert log.status == "success", log.error.message
assert log.results.scores[0].metrics["accuracy"].value == 1
