"""The floor's trials under Inspect AI, with the same Console settings. Run with the Python that has Inspect.

Usage: inspect_trials.py TRIALS CONCURRENCY VENV_WITH_CONSOLE
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import solver
from inspect_ai.tool import mcp_connection, mcp_server_stdio

TRIALS, CONCURRENCY, VENV = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
CONFIG = {
    "python": VENV,
    "r": {"resolution": "disabled"},
    "cache": "host",
    "languages": ["python", "sql"],
    "sandbox": {"profile": "workspace"},
}


@solver
def three_cells():
    async def solve(state, generate):
        with tempfile.TemporaryDirectory() as workspace:
            Path(workspace, "config.json").write_text(json.dumps(CONFIG))
            server = mcp_server_stdio(
                command=f"{VENV}/bin/mcp-console",
                args=["serve", "--config-file", "config.json"],
                cwd=workspace,
                env={"PATH": os.defpath, "MCP_CONSOLE_HOME": f"{workspace}/home"},
            )
            async with mcp_connection(server):
                (send,) = await server.tools()
                for cell in ("import pandas as pd", f"s = pd.Series(range({state.input_text}))", "int(s.sum())"):
                    reply = await send(python=cell)
        state.output.completion = reply[0].text
        return state

    return solve


samples = [Sample(str(n), target=str(sum(range(n)))) for n in range(10, TRIALS + 10)]
task = inspect_ai.Task(samples, solver=three_cells(), scorer=match(numeric=True))
(log,) = inspect_ai.eval(task, model="none", max_samples=CONCURRENCY, display="none")
assert log.status == "success", log.error
assert log.results.scores[0].metrics["accuracy"].value == 1
