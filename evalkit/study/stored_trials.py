"""Reading from the store what a trial needs to be graded again."""

import json
from collections import defaultdict

from evalkit.json_data import Json
from evalkit.store.results import Results
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ResponseHandling, ToolOverride
from evalkit.variants.variant import Variant

_AMONG = "IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"


def stored_evidence(results: Results, attempt_ids: list[str]) -> list[Json]:
    """Rows of `trials` with their calls, transcript, kept files and earlier gradings."""
    ids = [json.dumps(attempt_ids)]
    chosen = f"(FROM trials WHERE attempt_id {_AMONG})"
    rows = results.rows(
        f"""SELECT t.*, reply, kept_files, transcript FROM {chosen} AS t
            JOIN evidence USING (trial_id) JOIN transcripts USING (trial_id)
            ORDER BY t.task, t.repeat, t.variant""",
        ids,
    )
    steps, gradings = defaultdict(list), defaultdict(list)
    for step in results.rows(f"FROM calls SEMI JOIN {chosen} USING (trial_id) ORDER BY step", ids):
        steps[step["trial_id"]].append(step)
    for grading in results.rows(f"FROM gradings WHERE attempt_id {_AMONG} ORDER BY grading", ids):
        gradings[grading["attempt_id"]].append(grading)
    return [row | {"steps": steps[row["trial_id"]], "gradings": gradings[row["attempt_id"]]} for row in rows]


def stored_overlay(variant: Json) -> Overlay:
    """From a row of `variants`, with no server."""
    settings = json.loads(variant["settings"])
    stored = Variant(
        name=variant["name"],
        server_name=variant["server"],
        axes={},
        config={},
        instructions=settings["instructions"],
        overrides={tool: ToolOverride.model_validate(each) for tool, each in settings["overrides"].items()},
        defaults=ResponseHandling.model_validate(settings["defaults"]),
    )
    return Overlay(Presentation.from_json(variant["advertised"]), stored)
