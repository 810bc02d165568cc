"""Run a study of 900 trials, to time the commands that read one: `python -m benchmarks.desk_study DIR`.

It has 6 variants, 50 tasks and 3 repeats. evalkit itself runs them, on 25 mocked tools and a loopback model, so each
trial has calls, a transcript, grades, tokens and a cost. The model's choices are seeded and say nothing about any tool.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

from tests.support.model_servers import ModelServer, Say, call

HERE = Path(__file__).resolve().parent
SWEEP = [
    "overrides.close_ticket.description=null,Closes,Archives",
    "overrides.read_ticket.description=null,Reads",
    "repeats=3",
    "recheck=false",
]


def task(number):
    history = [{"day": day, "author": f"agent-{day % 4}", "note": f"Tried fix {number + day}."} for day in range(12)]
    return {
        "id": f"ticket-{number}",
        "prompt": f"Say which queue it is in, and close ticket {number}",
        "tags": ["tickets", f"team-{number % 5}"],
        "mocks": {
            "read_ticket": {"result": json.dumps({"id": number, "queue": number % 7, "history": history})},
            "close_ticket": [{"when": {"urgency": "high"}, "error": "403 Needs a manager"}, {"result": "Closed."}],
            "move_ticket": {"result": "Moved."},
        },
        "check": [{"number": number % 7}, {"called": "close_ticket"}],
    }


class Agent:
    """Reads the ticket, closes it and answers. It errs more on some tasks, and under the description "Archives"."""

    def __init__(self):
        self._asked = Counter()

    def __call__(self, request):
        number, wordings = int(request.prompt.split()[-1]), tuple(tool["description"] for tool in request.tools)
        self._asked[situation := (number, wordings, request.turn)] += 1
        luck = Random(f"{situation} {self._asked[situation]}").random()
        slips = luck < 0.3 * Random(number).random() + 0.2 * ("Archives" in wordings)
        if not request.turn:
            reply = call("read_ticket", id=number)
        elif request.turn == 1:
            urgency = "high" if luck > 0.85 else "normal"
            reply = call("move_ticket" if slips else "close_ticket", id=number, urgency=urgency)
        elif "403" in request.results[-1]:
            reply = call("close_ticket", id=number)
        else:
            reply = Say(f"The ticket is closed now.\nANSWER: {number % 7 + (luck > 0.95)}")
        return replace(reply, tokens=(len(json.dumps(request.body)) // 4, 0, 30 + int(40 * luck)))


def run(store):
    with tempfile.TemporaryDirectory() as folder, ModelServer("compatible", Agent(), keep_requests=False) as server:
        tools = subprocess.check_output([sys.executable, HERE / "desk_server.py", "tools"])
        Path(folder, "tools.json").write_bytes(tools)
        Path(folder, "suite.yaml").write_text(json.dumps([task(number) for number in range(50)]))
        settings = "server=mocked", "server.tools=tools.json", "tasks=suite.yaml", *SWEEP, f"results={store}"
        model = *server.settings, "model.prices.input=3", "model.prices.output=15", "concurrency=8"
        subprocess.run([sys.executable, "-m", "evalkit", *settings, *model], cwd=folder, check=True)


if __name__ == "__main__":
    run(Path(sys.argv[1]).absolute())
