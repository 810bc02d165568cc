"""Write a synthetic study with ten varied calls in each trial, to time `evalkit explain`: `busy_store.py DIR TRIALS`.

Under `changed` the agent calls `purge` more often, which spoils trials. All else is random.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from benchmarks.large_store import NOW, REPEATS, ROWS_A_FILE, SCOPE
from evalkit.store.writer import StudyWriter, create_store
from evalkit.variants.presentation import Presentation

VARIANTS, TOOLS, CALLS = ("baseline", "changed"), [f"tool_{number}" for number in range(50)], 10


def trial(number: int, random: np.random.Generator) -> dict[str, object]:
    task, rest = divmod(number, len(VARIANTS) * REPEATS)
    variant, repeat = divmod(rest, REPEATS)
    tools = [TOOLS[pick] for pick in random.integers(len(TOOLS), size=CALLS)]
    if purges := random.random() < 0.1 + 0.3 * variant:
        tools[random.integers(CALLS)] = "purge"
    steps = []
    for step, (tool, luck) in enumerate(zip(tools, random.random(CALLS).tolist(), strict=True), 1):
        arguments = {"id": number + step, "state": "open" if luck < 0.5 else "closed", "query": f"printer {luck:.5f}"}
        reply = {"outcome": "ok", "output": f"{luck:.12f}\n" * 20}
        if luck < 0.05:
            reply = {"outcome": "exception", "output": f"Error: ticket {number} not found in /queues/{step}"}
        steps.append({"step": step, "tool": tool, "server_tool": tool, "arguments": json.dumps(arguments), **reply})
    passed, tokens = bool(random.random() < 0.85 - 0.5 * purges), int(random.lognormal(10.3, 0.1))
    identity = random.bytes(8).hex()
    return SCOPE | {
        "trial_id": identity,
        "attempt_id": identity,
        "attempt": 1,
        "variant": VARIANTS[variant],
        "task": f"task-{task}",
        "repeat": repeat,
        "status": "passed" if passed else "failed",
        "passed": passed,
        "failure": None if passed else "wrong_answer",
        "calls": CALLS,
        "turns": CALLS + 1,
        "first_input_tokens": 1500,
        "input_tokens": tokens,
        "output_tokens": 500,
        "total_tokens": tokens + 500,
        "cost_usd": tokens * 3e-6,
        "look": 1,
        "run_id": "run",
        "started_at": NOW,
        "finished_at": NOW,
        "steps": steps,
    }


def write_store(root: Path, trials: int) -> None:
    create_store(root)
    writer, random, shown = StudyWriter(root, "busy"), np.random.default_rng(0), Presentation(None, [])
    for variant in VARIANTS:
        row = {"variant": variant, "presentation": shown.to_json(), "created_at": NOW}
        writer.add_once("variants", variant, row | shown.sizes())
    tasks = [f"task-{number}" for number in range(trials // len(VARIANTS) // REPEATS)]
    plan = {"arms": [{"variant": variant, **SCOPE} for variant in VARIANTS], "tasks": tasks, "repeats": REPEATS}
    writer.add("runs", [plan | {"run_id": "run", "look": 1, "started_at": NOW, "baseline": VARIANTS[0]}])
    for start in range(0, trials, ROWS_A_FILE):
        writer.add("attempts", [trial(number, random) for number in range(start, min(trials, start + ROWS_A_FILE))])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", type=int)
    options = parser.parse_args()
    write_store(options.folder, options.trials)
