"""How long a model's trials will be on average, as a range: from its earlier trials in the store, or else guessed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean, pvariance
from typing import NamedTuple

from evalkit.errors import EvalkitError
from evalkit.store.folders import FORMAT_FILE, study_names
from evalkit.support.json_data import Json, to_json
from evalkit.tasks import Task
from evalkit.variants.matching import MOST_MATCHES
from evalkit.variants.presentation import BYTES_PER_TOKEN

ENOUGH_TRIALS = 5  # with this many trials of the same tasks, the model's other trials are ignored
_MOST_TRIALS = 10_000
_LEEWAY = 1.25  # either way, since new texts change what a model does, and a token is not always four bytes
_ERRORS = 2.5  # standard errors that the range spans on each side, besides that


class Shape(NamedTuple):
    """The size of a trial, without the presentation that every turn sends again."""

    turns: float
    input_tokens: float
    output_tokens: float

    def times(self, factor: float) -> "Shape":
        return Shape(*(factor * part for part in self))


def prompt_tokens(task: Task) -> float:
    turns = "".join(turn.model_dump_json(exclude_defaults=True) for turn in [*task.history, *task.begun])
    return len(f"{task.system or ''}{task.prompt}{turns}{to_json(task.tools)}".encode()) / BYTES_PER_TOKEN


def guessed_shapes(tasks: Sequence[Task], most_turns: int, *, reasons: bool) -> tuple[Shape, Shape]:
    """A short and a long trial: one call and an answer; and four turns, or more if the tasks' scripts are long."""

    def shape(task: Task, turns: float, added: int, written: int) -> Shape:
        turns = 1 if task.ends_at_first_call else min(turns, most_turns)
        return Shape(turns, turns * prompt_tokens(task) + added * turns * (turns - 1) / 2, turns * written)

    def long(task: Task) -> Shape:
        steps = len(task.scripts[0]) if task.scripts else 0
        return shape(task, max(4, steps + 2) + 2 * len(task.followups), 400, 1000 if reasons else 160)

    short = _mean([shape(task, 2, 50, 40) for task in tasks])
    return short.times(0.9), _mean([long(task) for task in tasks]).times(_LEEWAY)


def with_searches(shape: Shape, behind_search: Sequence[Json]) -> Shape:
    """The shape if a tool search came before each turn. Each search's reply is sent again on every later turn."""
    if not behind_search:
        return shape
    reply = min(MOST_MATCHES / len(behind_search), 1) * len(to_json(behind_search).encode()) / BYTES_PER_TOKEN
    doubled = shape.times(2)
    return doubled._replace(input_tokens=doubled.input_tokens + reply * shape.turns**2)


def measured_shapes(earlier: Sequence[Json], tasks: Sequence[Task], trials: int) -> tuple[Shape, Shape]:
    """A low and a high shape around the earlier trials' mean. The range is wider for tasks that they did not run."""
    by_task = defaultdict(list)
    for row in earlier:
        by_task[row["task"]].append(row)
    own = [
        _mean([Shape(r["turns"], r["input_tokens"] - r["turns"] * r["shown"], r["output_tokens"]) for r in rows])
        for rows in by_task.values()
    ]
    sizes = [[row["input_tokens"] + row["output_tokens"] for row in rows] for rows in by_task.values()]
    usual = fmean(map(fmean, sizes)) or 1
    within = fmean(map(pvariance, sizes)) / usual**2
    between = max(pvariance([fmean(each) for each in sizes]) / usual**2, 0.25 / len(sizes))
    unseen = fmean(task.id not in by_task for task in tasks)
    variance = within / len(earlier) + within / trials + unseen * between / len(sizes)
    width = _LEEWAY * (1 + _ERRORS * math.sqrt(variance)) * (1.5 if unseen == 1 else 1)
    return _mean(own).times(1 / width), _mean(own).times(width)


def _mean(shapes: Sequence[Shape]) -> Shape:
    return Shape(*map(fmean, zip(*shapes, strict=True)))


def earlier_trials(root: Path, studies: list[str] | None = None) -> list[Json]:
    """The latest scored trials that a model ran, in these studies or in all. `shown` is their presentation's tokens."""
    if not (root / FORMAT_FILE).exists():
        return []
    from evalkit.store.results import Results

    with suppress(EvalkitError):  # damage elsewhere in the store is no reason to refuse an estimate
        return Results(root, studies or study_names(root)).rows(f"""
            SELECT t.study, t.variant, t.driver, t.model, t.client, task, passed, cost_usd,
                turns, input_tokens, coalesce(cached_tokens, 0) AS cached_tokens, output_tokens,
                coalesce(strlen(json_merge_patch(sent, '{{"extras": null}}')), presentation_bytes) / {BYTES_PER_TOKEN}
                    AS shown
            FROM trials AS t JOIN variants USING (study, variant)
            LEFT JOIN sent AS s ON (s.study, s.variant, s.model, s.driver) = (t.study, t.variant, t.model, t.driver)
                AND s.client IS NOT DISTINCT FROM t.client
            WHERE passed NOT NULL AND reads_prose AND NOT recheck AND reused_from IS NULL
            ORDER BY t.finished_at DESC LIMIT {_MOST_TRIALS}""")
    return []
