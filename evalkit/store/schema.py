"""The store's format. Every file is written with these schemas, so an all-null column keeps its type.

To add a column or a nested field, add its line here. Older files read as null there, and are rewritten by `upgrade`.
"""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

Row = Mapping[str, Any]

_TEXT, _COUNT, _REAL, _FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
_TEXTS, _TIME = pa.list_(_TEXT), pa.timestamp("us")  # times are UTC

_STEP = pa.struct(
    {
        "step": _COUNT,
        "tool": _TEXT,
        "arguments": _TEXT,
        "output": _TEXT,
        "images": pa.list_(pa.struct({"media_type": _TEXT, "data": pa.binary()})),
        "outcome": _TEXT,
        "seconds": _REAL,
        "display_only": _FLAG,
        "recorded_output": _TEXT,
        "changed": _FLAG,
        "server_tool": _TEXT,
        "printed": _TEXT,  # null where it equals `output`
        "is_error": _FLAG,
        "structured": _TEXT,
        "content": _TEXT,
        "given": _TEXT,  # what the variant's `output` made of `output`; null where that is the same
        "is_unfit": _FLAG,
        "questions": _TEXT,
        "server_arguments": _TEXT,  # as the server got them; null where they equal `arguments`
        "mocked": _FLAG,  # a task's mock answered, and not the server
        "unmocked": _FLAG,  # under `server=mocked`, no mock answered
    }
)

_GRADE = pa.struct(
    {
        "number": _COUNT,
        "check": _TEXT,
        "passed": _FLAG,
        "failure": _TEXT,
        "reason": _TEXT,
        "judge": _TEXT,
        "expected_tool": _TEXT,
        "called_tool": _TEXT,
        "wrong_arguments": _TEXTS,
        "critical": _FLAG,
    }
)

# See trial/token_sources.py. `input_tokens` includes the cached ones.
_TOKEN_SOURCE = pa.struct(
    {"kind": _TEXT, "tool": _TEXT, "input_tokens": _REAL, "cached_tokens": _REAL, "output_tokens": _REAL}
)

IMPORTED = "imported"  # the `driver` of runs that were made elsewhere
# The behaviours of Console that have a column. Those of any other server are in `metrics`.
CONSOLE_COUNTS = tuple("restarts interrupts resubmissions polls short_polls python_calls sql_calls r_calls".split())  # noqa: SIM905

ARM = {"variant": _TEXT, "driver": _TEXT, "model": _TEXT, "client": _TEXT}

_PROVENANCE = {"config": _TEXT, "evalkit_version": _TEXT, "user": _TEXT, "host": _TEXT, "git_commit": _TEXT}

# An attempt holds its calls, so one atomic rename publishes a trial whole.
ATTEMPTS = pa.schema(
    {
        "trial_id": _TEXT,
        "study": _TEXT,
        **ARM,
        "languages": _TEXTS,
        "hidden": _TEXTS,
        "description": _TEXT,
        "presentation_digest": _TEXT,
        "schema_digest": _TEXT,
        "task": _TEXT,
        "cluster": _TEXT,
        "tags": _TEXTS,
        "repeat": _COUNT,
        "status": _TEXT,
        "passed": _FLAG,
        "reason": _TEXT,
        "answer": _TEXT,
        "seconds": _REAL,
        "waited_seconds": _REAL,
        "used_tool": _FLAG,
        "calls": _COUNT,
        "python_calls": _COUNT,
        "sql_calls": _COUNT,
        "r_calls": _COUNT,
        "rejected_calls": _COUNT,
        "hidden_attempts": _COUNT,
        "invalid_calls": _COUNT,
        "cell_errors": _COUNT,
        "recovered": _FLAG,
        "polls": _COUNT,
        "short_polls": _COUNT,
        "resubmissions": _COUNT,
        "interrupts": _COUNT,
        "restarts": _COUNT,
        "changed_outputs": _COUNT,
        "decoy_calls": _COUNT,
        "searches": _COUNT,
        "turns": _COUNT,
        "input_tokens": _COUNT,
        "cached_tokens": _COUNT,
        "output_tokens": _COUNT,
        "total_tokens": _COUNT,
        "cost_usd": _REAL,
        "look": _COUNT,
        "run_id": _TEXT,
        "attempt_id": _TEXT,
        "attempt": _COUNT,
        "host": _TEXT,
        "started_at": _TIME,
        "finished_at": _TIME,
        "steps": pa.list_(_STEP),
        "transcript": _TEXT,
        "failure": _TEXT,
        "first_input_tokens": _COUNT,
        "max_repeats": _COUNT,
        "grader": _TEXT,
        "judge": _TEXT,
        "judge_cost_usd": _REAL,
        "grades": pa.list_(_GRADE),
        "reply": _TEXT,
        "kept_files": pa.list_(pa.struct({"name": _TEXT, "data": pa.binary()})),
        "not_kept": _TEXT,  # what a regrade would need and the store lacks
        "served_model": _TEXT,  # as the provider named it
        "replies_digest": _TEXT,  # of the replies' ids and content; equal only if a cache served the same replies
        "redraw_causes": _TEXTS,  # of each request that was sent again
        "metrics": pa.map_(_TEXT, _REAL),
        "result_bytes": _COUNT,
        "changed_results": _COUNT,
        "unfit_results": _COUNT,
        "mocked_calls": _COUNT,
        "unmocked_calls": _COUNT,  # under `server=mocked`, the calls that no mock answered
        "state": _TEXT,  # what the task's `state` command printed
        "setup_values": _TEXT,  # JSON: what its placeholders stood for
        "task_tools": _TEXT,  # JSON: the server's tools, if the task's own server settings changed them
        "programs": _TEXTS,  # for each of `grades`: a digest of the user's function or command, if it ran one
        "ending": _TEXT,  # JSON: the status, reason and failure that it had before a check on calls overruled them
        "reads_prose": _FLAG,  # whether its driver does; a script does not
        "recheck": _FLAG,  # a rerun of a task that was picked for its outcome, so no estimate uses it
        "subagent_tokens": _COUNT,  # of an imported run; they are not in `total_tokens`
        "token_sources": pa.list_(_TOKEN_SOURCE),  # null unless the provider counted each request
        "reused_from": _TEXT,  # the study that ran it and paid for it, if that is another
    }
)

VARIANTS = pa.schema(
    {
        "study": _TEXT,
        "variant": _TEXT,
        "name": _TEXT,
        "fingerprint": _TEXT,
        "axes": _TEXT,
        "settings": _TEXT,
        "presentation": _TEXT,
        "advertised": _TEXT,
        "presentation_bytes": _COUNT,
        "instructions_bytes": _COUNT,
        "description_bytes": _COUNT,
        "parameters_bytes": _COUNT,
        "server": _TEXT,
        "server_version": _TEXT,
        "sources": _TEXT,  # JSON: a digest of each file that it was read from, by its path from the project
        "behaviours": _TEXT,  # JSON: the phrase for each behaviour that its server declares, by name
        **_PROVENANCE,
        "created_at": _TIME,
    }
)

RUNS = pa.schema(
    {
        "study": _TEXT,
        "run_id": _TEXT,
        "look": _COUNT,
        "started_at": _TIME,
        "arguments": _TEXTS,
        "question": _TEXT,
        "baseline": _TEXT,
        "arms": pa.list_(pa.struct(ARM)),
        "tasks": _TEXTS,
        "repeats": _COUNT,
        "replaces": _TEXTS,
        **_PROVENANCE,
        "spec": _TEXT,
        "max_repeats": _COUNT,
        "origin": _TEXT,  # identifies the store that it ran in; see repeats.py
        "surroundings": _TEXT,  # JSON: by variant, a digest of its server's variables and data files, if it has any
        "needless": _TEXTS,  # first-call tasks that were not run, since every variant presents the same
    }
)

DEFINITIONS = pa.schema({"study": _TEXT, "kind": _TEXT, "name": _TEXT, "parts": _TEXT})

SENT = pa.schema({"study": _TEXT, "variant": _TEXT, "model": _TEXT, "client": _TEXT, "sent": _TEXT, "driver": _TEXT})

# The columns of an attempt that a regrade replaces.
GRADING: tuple[str, ...] = ("status", "passed", "failure", "reason", "ending", "answer", "grader", "judge")
GRADING += ("judge_cost_usd", "grades", "metrics")

REGRADES = pa.schema(
    {
        "study": _TEXT,
        "attempt_id": _TEXT,
        "trial_id": _TEXT,
        "run_id": _TEXT,  # of the command that graded again, whose account paid the judge
        "graded_at": _TIME,
        **{name: ATTEMPTS.field(name).type for name in GRADING},
    }
)

# A row each time `optimize` or `ablate` starts on one of its two studies. The latest counts.
SEARCHES = pa.schema(
    {
        "study": _TEXT,
        "command": _TEXT,
        "tuning_study": _TEXT,
        "started_at": _TIME,
        "parts": _TEXT,  # what a resumed search must still match
        "budget_usd": _REAL,  # of both studies together
        "held_out": _TEXTS,  # these three in the held-out study only: a digest of each task
        "earlier_looks": _COUNT,
        "finalist": _TEXT,
        "stopped": _TEXT,  # in the tuning study, in a row added when tuning ends: why it ended
    }
)

# The next three belong to a tuning study. analysis/searches.py explains the columns of the last two.
DRAFTS = pa.schema(
    {
        "study": _TEXT,
        "draft": _COUNT,
        "name": _TEXT,
        "writer": _TEXT,
        "prompt": _TEXT,
        "reply": _TEXT,
        "problem": _TEXT,  # why no whole reply came
        "cost_usd": _REAL,
    }
)

STEPS = pa.schema(
    {
        "study": _TEXT,
        "step": _COUNT,
        "variant": _TEXT,
        "parent": _TEXT,
        "outcome": _TEXT,
        "reason": _TEXT,
        "changes": pa.list_(pa.struct({"name": _TEXT, "before": _TEXT, "after": _TEXT})),
        "tasks": _COUNT,
        "pass_rate": _REAL,
        "total_tokens": _REAL,
        "trials_used": _COUNT,
    }
)

SENTENCES = pa.schema(
    {
        "study": _TEXT,
        "name": _TEXT,
        "text": _TEXT,
        "tokens": _COUNT,
        "effect": _REAL,
        "low": _REAL,
        "high": _REAL,
        "mark": _TEXT,
        "kept": _FLAG,
    }
)

# In the order in which they are listed for reading: what a row refers to was written before it.
TABLES = {
    "regrades": REGRADES,
    "attempts": ATTEMPTS,
    "variants": VARIANTS,
    "runs": RUNS,
    "definitions": DEFINITIONS,
    "sent": SENT,
    "sentences": SENTENCES,
    "steps": STEPS,
    "drafts": DRAFTS,
    "searches": SEARCHES,
}
