"""Trials for the page: a list of them, and their transcripts. The browser unpacks only the task that is looked at."""

import base64
import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from evalkit.analysis.data import Group
from evalkit.analysis.trial_filters import NO_TOOL
from evalkit.store.results import Results
from evalkit.store.views import sql_text
from evalkit.support.json_data import Json
from evalkit.support.placeholders import fill, names_in

MOST_BYTES = 24_000_000
MOST_TRIALS = 12_000
MOST_REPEATS = 10  # of each status, for one task and variant, in a study of more than MOST_TRIALS
_TRIALS_AT_ONCE = 2_000
_MOST_TRIALS_SCANNED = 600_000  # each batch scans the whole study, so a huge study gets fewer batches
_LISTED = ("trial_id", "task", "variant", "repeat", "status", "failure", "reason", "answer")
_OWN_COLUMNS = "* EXCLUDE (study, variant, driver, model, client, task, repeat)"


@dataclass
class Packed:
    """The trials of one group that the page holds."""

    transcripts: dict[int, str] = field(default_factory=dict)  # by task, compressed
    listed: list[Json] = field(default_factory=list)  # what the page's list shows and filters by


def compressed(data: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 3, mtime=0)).decode()


def pack(results: Results, group: Group, tasks: Sequence[int], share: float) -> Packed:
    """As many of the first tasks as fit in this group's share of the page."""
    packed, room = Packed(), MOST_BYTES * share
    all_fit = group.cells.trials.sum() <= MOST_TRIALS * share
    most_repeats = MOST_TRIALS if all_fit else MOST_REPEATS
    for batch in _batches(group, tasks, share, most_repeats):
        found = _read(results, group, [group.cells.tasks[task] for task in batch], most_repeats)
        for task in batch:
            content = found[group.cells.tasks[task]]
            packed.listed += map(_listed, content["trials"])
            if room >= MOST_BYTES * share / 100 and len(text := compressed(content)) <= room:
                packed.transcripts[task], room = text, room - len(text)
    if any(each.missing for each in group.facts):
        packed.listed += results.rows(f"""
            SELECT task, variant, repeat, status FROM {group.rows("unfinished")} WHERE status = 'missing'
            ORDER BY ALL LIMIT {int(MOST_TRIALS * share)}""")
    return packed


def _batches(group: Group, tasks: Sequence[int], share: float, most_repeats: int) -> list[list[int]]:
    batches: dict[int, list[int]] = {}
    trials = 0
    for task in tasks:
        if trials < MOST_TRIALS * share:
            batches.setdefault(trials // _TRIALS_AT_ONCE, []).append(task)
            trials += int(group.cells.trials[:, task].clip(max=2 * most_repeats).sum())
    affordable = _MOST_TRIALS_SCANNED * share // max(group.cells.trials.sum(), 1)
    return list(batches.values())[: max(int(affordable), 1)]


def _read(results: Results, group: Group, names: list[str], most_repeats: int) -> dict[str, dict[str, Any]]:
    """The trials of these tasks. The names go into the SQL as constants, so DuckDB skips other tasks' long texts."""
    of_tasks = f"task IN ({', '.join(map(sql_text, names))})"
    found: dict[str, dict[str, Any]] = {name: {"prompt": None, "trials": [], "images": []} for name in names}
    for row in results.rows(f"SELECT task, prompt FROM tasks WHERE {of_tasks}"):
        found[row["task"]]["prompt"] = row["prompt"]

    chosen = f"""
        SELECT trial_id, task, variant, repeat, status, failure, tags, reason, answer, calls, total_tokens,
            CASE WHEN isfinite(seconds) THEN seconds END AS seconds
        FROM {group.rows("trials")} WHERE {of_tasks}
        QUALIFY row_number() OVER (PARTITION BY task, variant, status ORDER BY repeat) <= {most_repeats}
        ORDER BY repeat"""
    trials: dict[str, Json] = {row["trial_id"]: row | {"steps": [], "grades": []} for row in results.rows(chosen)}

    def rows(view: str, order: str, columns: str = _OWN_COLUMNS) -> list[Json]:
        # The ids travel as JSON, since DuckDB imports pandas to bind a Python list.
        query = f"""
            SELECT {columns} FROM {view}
            WHERE {of_tasks} AND trial_id IN (SELECT unnest(from_json(?, '["VARCHAR"]'))) ORDER BY {order}"""
        return results.rows(query, [json.dumps(list(trials))])

    for row in rows("transcripts", "trial_id"):
        trials[row["trial_id"]]["messages"] = json.loads(row["transcript"] or "null")
    templates = {name: task["prompt"] for name, task in found.items() if names_in(task["prompt"])}
    for row in rows("evidence", "trial_id", "trial_id, task, setup_values") if templates else ():
        template = templates.get(row["task"], "")
        if (prompt := fill(template, json.loads(row["setup_values"] or "{}"))) != template:
            trials[row["trial_id"]]["prompt"], found[row["task"]]["prompt"] = prompt, None  # each trial has its own
    for grade in rows("grades", "number"):
        trials[grade.pop("trial_id")]["grades"].append(grade)
    for step in rows("calls", "step"):
        trial = trials[step.pop("trial_id")]
        step["images"] = [_place(image, found[trial["task"]]["images"]) for image in step["images"] or ()]
        trial["steps"].append(step)
    for trial in sorted(trials.values(), key=lambda trial: group.variants.index(trial["variant"])):
        found[trial["task"]]["trials"].append(trial)
    return found


def _listed(trial: Json) -> Json:
    """The values that `analysis.trial_filters` would match."""
    choices = [grade for grade in trial["grades"] if grade["check"] in ("first_call", "called")]
    tools = {step["server_tool"] or step["tool"] for step in trial["steps"]}
    tools |= {choice["expected_tool"] for choice in choices if choice["expected_tool"]}
    return {key: trial[key] for key in _LISTED} | {
        "tags": trial["tags"] or [],
        "tools": sorted(tools),
        "choices": [
            {
                "expected": choice["expected_tool"] or NO_TOOL,
                "called": choice["called_tool"] or NO_TOOL,
                "arguments": choice["wrong_arguments"] or [],
            }
            for choice in choices
            if choice["passed"] is not None
        ],
    }


def _place(image: dict[str, Any], images: list[str]) -> int:
    """The image's place in the list. Trials often draw the same plot, so it is added only once."""
    address = f"data:{image['media_type']};base64,{base64.b64encode(image['data']).decode()}"
    if address not in images:
        images.append(address)
    return images.index(address)
