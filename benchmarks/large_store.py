"""Write a synthetic store, to measure reading at scale: `large_store.py DIR TRIALS [STUDIES]`.

TRIALS are shared among the studies. Each study is a 2 x 2 x 2 factorial under a model with 5 repeats, in random order,
with three calls and a transcript for each trial. The outcomes are random numbers and say nothing about any tool.
"""

import argparse
import json
import math
from datetime import datetime
from itertools import product
from pathlib import Path

import numpy as np

from evalkit.store.writer import StudyWriter, create_store
from evalkit.variants.presentation import Presentation

AXES = {"languages": ["python", "sql"], "hide": ["none", "timeout_ms"], "description": ["generated", "minimal"]}
LEVELS = [dict(zip(AXES, levels, strict=True)) for levels in product(*AXES.values())]
LABELS = [" ".join(f"{axis}={level}" for axis, level in levels.items()) for levels in LEVELS]
SCOPE = {"driver": "model", "model": "synthetic", "client": "plain"}
REPEATS = 5
ROWS_A_FILE = 20_000
NOW = datetime(2026, 1, 1)


def write_study(writer: StudyWriter, trials: int, seed: int) -> None:
    random = np.random.default_rng(seed)
    tasks = math.ceil(trials / len(LABELS) / REPEATS)
    for label, levels in zip(LABELS, LEVELS, strict=True):
        hidden = levels["hide"]
        parameters = {name: {"type": "string"} for name in (levels["languages"], "timeout_ms") if name != hidden}
        description = "Run a cell. " * (150 if levels["description"] == "generated" else 1)
        shown = Presentation(
            None, [{"name": "send", "description": description, "inputSchema": {"properties": parameters}}]
        )
        row = {"variant": label, "axes": json.dumps(levels), "presentation": shown.to_json(), "created_at": NOW}
        writer.add_once("variants", label, row | shown.sizes())
    plan = {"arms": [{"variant": label, **SCOPE} for label in LABELS], "tasks": [f"task-{i}" for i in range(tasks)]}
    writer.add(
        "runs", [plan | {"run_id": "run", "look": 1, "started_at": NOW, "baseline": LABELS[0], "repeats": REPEATS}]
    )

    ease, order = random.beta(2, 2, tasks), random.permutation(trials)
    for start in range(0, trials, ROWS_A_FILE):
        writer.add("attempts", [trial(int(number), ease, random) for number in order[start : start + ROWS_A_FILE]])


def trial(number: int, ease: np.ndarray, random: np.random.Generator) -> dict[str, object]:
    task, rest = divmod(number, len(LABELS) * REPEATS)
    variant, repeat = divmod(rest, REPEATS)
    language, minimal = LEVELS[variant]["languages"], LEVELS[variant]["description"] == "minimal"
    passed = bool(random.random() < ease[task] - 0.05 * minimal)
    tokens = int(random.lognormal(8.5 - 0.2 * minimal, 0.5))
    messages = [{"role": "user", "text": f"What is the total of column {task}?"}]
    steps = []
    for step in (1, 2, 3):
        call = {"tool": "send", "arguments": json.dumps({language: f"total({task}, {step})"})}
        output = f"{random.random():.12f}\n" * 20
        steps.append({"step": step, **call, "output": output, "outcome": "ok", "seconds": 0.1})
        messages += [{"role": "assistant", "text": "", "calls": [call]}, {"role": "tool", "text": output, "step": step}]
    identity = random.bytes(16).hex()
    return SCOPE | {
        "trial_id": identity,
        "attempt_id": identity,
        "attempt": 1,
        "variant": LABELS[variant],
        "task": f"task-{task}",
        "cluster": f"cluster-{task // 2}",
        "repeat": repeat,
        "status": "passed" if passed else "failed",
        "passed": passed,
        "failure": None if passed else ("wrong_answer", "no_call", "wrong_result")[number % 3],
        "reason": None if passed else f"expected {task}, got {number}",
        "tags": ["totals", f"topic-{task % 7}"],
        "grader": "synthetic",
        "grades": [{"number": 1, "check": "called", "passed": passed, "expected_tool": "send", "called_tool": "send"}],
        "seconds": random.lognormal(2, 0.7),
        "calls": 3,
        f"{language}_calls": 3,
        "polls": int(random.poisson(0.3)),
        "rejected_calls": 0,
        "total_tokens": tokens,
        "cost_usd": tokens * 3e-6,
        "look": 1,
        "run_id": "run",
        "started_at": NOW,
        "finished_at": NOW,
        "steps": steps,
        "transcript": json.dumps(messages),
    }


def write_store(root: Path, trials: int, studies: int = 1) -> None:
    create_store(root)
    for index in range(studies):
        write_study(StudyWriter(root, f"synthetic-{index}"), trials // studies + (index < trials % studies), seed=index)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("trials", type=int)
    parser.add_argument("studies", type=int, nargs="?", default=1)
    options = parser.parse_args()
    write_store(options.folder, options.trials, options.studies)
