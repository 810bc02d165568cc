"""Transcripts for the page, compressed task by task. The browser unpacks only the task that is looked at."""

import base64
import gzip
import json
from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.analysis.summary import Group
from evalkit.store.results import Results

MOST_BYTES = 24_000_000
MOST_TRIALS = 12_000
MOST_REPEATS = 10  # of each status, for one task and variant
_TRIALS_AT_ONCE = 1_000


def pack(results: Results, group: Group, tasks: Sequence[int], share: float) -> dict[int, str]:
    """Base64 of gzipped JSON for as many of the first tasks as fit in this group's share of the page."""
    packed: dict[int, str] = {}
    room = MOST_BYTES * share
    for batch in _batches(group, tasks, share):
        found = _read(results, group, [group.cells.tasks[task] for task in batch])
        for task in batch:
            text = json.dumps(found[group.cells.tasks[task]], separators=(",", ":"))
            content = base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()
            if len(content) <= room:
                packed[task], room = content, room - len(content)
        if batch[-1] not in packed and room < MOST_BYTES * share / 10:
            break
    return packed


def _batches(group: Group, tasks: Sequence[int], share: float) -> Iterator[list[int]]:
    batches: dict[int, list[int]] = {}
    trials = 0
    for task in tasks:
        if trials < MOST_TRIALS * share:
            batches.setdefault(trials // _TRIALS_AT_ONCE, []).append(task)
            trials += int(group.cells.trials[:, task].clip(max=2 * MOST_REPEATS).sum())
    yield from batches.values()


def _read(results: Results, group: Group, names: list[str]) -> dict[str, dict[str, Any]]:
    # Lists travel as JSON, since DuckDB imports pandas to bind a Python list.
    among = "IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
    found: dict[str, dict[str, Any]] = {name: {"prompt": None, "trials": [], "images": []} for name in names}
    for row in results.rows(f"SELECT task, prompt FROM tasks WHERE task {among}", [json.dumps(names)]):
        found[row["task"]]["prompt"] = row["prompt"]

    chosen = f"""
        SELECT trial_id, task, variant, repeat, status, reason, answer, calls, total_tokens,
            CASE WHEN isfinite(seconds) THEN seconds END AS seconds
        FROM {group.agent.rows("trials")} WHERE task {among}
        QUALIFY row_number() OVER (PARTITION BY task, variant, status ORDER BY repeat) <= {MOST_REPEATS}
        ORDER BY repeat"""
    trials: dict[str, dict[str, Any]] = {
        row["trial_id"]: row | {"steps": []} for row in results.rows(chosen, [json.dumps(names)])
    }
    ids = [json.dumps(list(trials))]
    for row in results.rows(f"SELECT trial_id, transcript FROM transcripts WHERE trial_id {among}", ids):
        trials[row["trial_id"]]["messages"] = json.loads(row["transcript"] or "null")
    steps = f"""
        SELECT * EXCLUDE (study, variant, driver, model, client, repeat)
        FROM calls WHERE trial_id {among} ORDER BY step"""
    for step in results.rows(steps, ids):
        images = found[step.pop("task")]["images"]
        step["images"] = [_place(image, images) for image in step["images"] or ()]
        trials[step.pop("trial_id")]["steps"].append(step)
    for trial in trials.values():
        found[trial.pop("task")]["trials"].append(trial | {"variant": group.variants.index(trial["variant"])})
    return found


def _place(image: dict[str, Any], images: list[str]) -> int:
    """Variants and repeats often draw the same plot; keep it once."""
    address = f"data:{image['media_type']};base64,{base64.b64encode(image['data']).decode()}"
    if address not in images:
        images.append(address)
    return images.index(address)
