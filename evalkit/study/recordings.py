"""The calls of an earlier study, to replay."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

from evalkit.calls import Outcome, RecordedCall, Recording
from evalkit.errors import EvalkitError, suggest

if TYPE_CHECKING:
    from evalkit.store.results import Results


def study_recordings(results: "Results", variant: str | None) -> dict[str, list[Recording]]:
    """The calls of one variant's finished trials, by task. The default is the study's baseline."""
    labels = [row["variant"] for row in results.rows("SELECT variant FROM variants")]
    variant = variant or results.rows("SELECT last(baseline ORDER BY started_at) AS label FROM runs")[0]["label"]
    if variant not in labels:
        raise EvalkitError(f"replay.variant: the study has no variant {variant!r}. {suggest(str(variant), labels)}")
    query = """SELECT calls.task, trial_id, tool, arguments, output, outcome FROM calls JOIN trials USING (trial_id)
               WHERE trials.variant = ? AND status != 'error' ORDER BY calls.task, calls.repeat, trial_id, step"""
    trials: dict[str, dict[str, Recording]] = defaultdict(lambda: defaultdict(list))
    for row in results.rows(query, [variant]):
        outcome, arguments = Outcome(row["outcome"]), row["arguments"]
        with suppress(ValueError):
            arguments = parsed if isinstance(parsed := json.loads(arguments), dict | str) else arguments
        output = None if outcome is Outcome.UNANSWERED else row["output"]
        trials[row["task"]][row["trial_id"]].append(RecordedCall(row["tool"], arguments, output, outcome.rejected))
    if not trials:
        raise EvalkitError(f"replay.study: variant {variant} of that study made no calls.")
    return {task: list(repeats.values()) for task, repeats in trials.items()}
