"""A real model drives the real Console. It is tiny and often wrong, so the wire is asserted and its score is not."""

import json
from pathlib import Path

import pytest

import evalkit

pytestmark = pytest.mark.local_model

TASKS = Path(__file__).with_name("tasks.yaml")
SETTINGS = ["languages=python", "concurrency=1", "model.settings.temperature=0", "model.settings.max_tokens=100"]


def test_a_call_that_the_model_wrote_is_executed_and_stored(local_model, tmp_path):
    results = evalkit.run(*local_model, *SETTINGS, f"tasks={TASKS}", "limits.turns=2", f"results={tmp_path}")
    trials, calls = results.trials, results.calls
    print(trials[["task", "status", "turns", "calls", "input_tokens", "seconds", "answer", "reason"]].to_string())
    print(calls[["task", "step", "arguments", "outcome", "output"]].to_string())

    assert len(trials) == 3
    assert set(trials.status) <= {"passed", "failed", "limit"}
    assert trials.cost_usd.isna().all()
    # The template's examples hold none of these sums, so only the model can have written one.
    right = {"product": "56211", "sum": "16546", "power": "40353607"}
    executed = calls[(calls.outcome == "ok") & (calls.output.str.strip() == calls.task.map(right))]
    assert len(executed) >= 1
    assert "python" in json.loads(executed.arguments.iloc[0])


def test_the_servers_own_words_for_a_full_context_are_understood(local_model, tmp_path):
    task = tmp_path / "long.yaml"
    task.write_text(json.dumps({"id": "long", "prompt": "Count: " + "one two " * 5000, "check": {"number": 10000}}))
    (trial,) = evalkit.run(*local_model, *SETTINGS, f"tasks={task}", f"results={tmp_path}/results").trials.itertuples()
    assert trial.status == "limit"
    assert "context is full" in trial.reason
