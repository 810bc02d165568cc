"""What `optimize` and `ablate` have stored: the optimiser's path, and the marked-up texts of an ablation.

A search has two studies. NAME-tuning holds the trials that chose a finalist, and gives no verdict. NAME holds the
comparison of that finalist with the baseline on the held-out tasks. The readers here take either.
"""

import json
from dataclasses import dataclass, fields
from typing import Literal

from evalkit.store.progress import stored_rows
from evalkit.store.results import Results
from evalkit.support.json_data import Json

TUNING_SUFFIX = "-tuning"
TUNING_NOTE = "These trials only chose a finalist, so they give no verdict. The held-out comparison does."

StepOutcome = Literal["baseline", "kept", "dropped", "refused"]
Mark = Literal["helps", "may help", "no effect seen", "hurts", "untested"]


@dataclass(frozen=True)
class SearchStep:
    """One wording that the optimiser tried. Its figures are from tuning trials, and flatter the best one."""

    step: int  # 0 is the baseline
    variant: str | None  # its label in the tuning study; None if it never ran
    parent: str | None
    outcome: StepOutcome
    reason: str | None  # why it was refused or dropped
    changes: list[dict[str, str]]  # against its parent; each has `name`, `before` and `after`
    tasks: int  # how many it ran. A dropped wording ran only a few, so its figures cannot be compared.
    pass_rate: float | None
    total_tokens: float | None  # per trial
    trials_used: int  # by the search so far


@dataclass(frozen=True)
class Sentence:
    """A sentence or a parameter's text, with how much it raises the pass rate on the tuning tasks."""

    name: str  # of its text: `instructions`, TOOL.description or TOOL.parameters.NAME
    text: str  # with the white space after it, so that a text is its sentences joined
    tokens: int  # estimated from its size
    effect: float
    low: float  # the intervals of all sentences hold together at 95%
    high: float
    mark: Mark
    kept: bool  # in the shortened version


def _tuning_study(results: Results) -> str | None:
    """The name of the search's tuning study. None if the study belongs to no search."""
    rows = results.rows("SELECT tuning_study FROM searches ORDER BY started_at DESC LIMIT 1")
    return rows[0]["tuning_study"] if rows else None


def optimizer_path(results: Results) -> list[SearchStep]:
    rows = sorted(_tuning_rows(results, "steps", SearchStep), key=lambda row: row["step"])
    return [SearchStep(**row) for row in rows]


def why_tuning_stopped(results: Results) -> str | None:
    """The rest of a sentence that starts "Tuning stopped because". None if that was not stored."""
    tuning = _tuning_study(results)
    rows = [row for row in stored_rows(results.root, tuning, "searches") if row["stopped"]] if tuning else []
    return max(rows, key=lambda row: row["started_at"])["stopped"] if rows else None


def winning_path(results: Results, steps: list[SearchStep]) -> list[int]:
    """The steps from the baseline to the wording that went to the held-out tasks; none if there is none yet."""
    tuning = _tuning_study(results)
    rows = stored_rows(results.root, tuning.removesuffix(TUNING_SUFFIX), "searches") if tuning else []
    finalist = next((json.loads(row["finalist"]) for row in rows if row["finalist"]), None)
    paths: dict[str | None, list[SearchStep]] = {}
    for step in steps if finalist else ():
        path = paths.setdefault(step.variant, [*paths.get(step.parent, []), step]) if step.variant else []
        texts = {change["name"]: change["after"] for each in path for change in each.changes}
        first = {change["name"]: change["before"] for each in reversed(path) for change in each.changes}
        if {name: text for name, text in texts.items() if text != first[name]} == finalist:
            return [each.step for each in path]
    return []


def marked_texts(results: Results) -> dict[str, list[Sentence]]:
    """Each text's sentences in order, by the text's name."""
    texts: dict[str, list[Sentence]] = {}
    for row in _tuning_rows(results, "sentences", Sentence):
        texts.setdefault(row["name"], []).append(Sentence(**row))
    return texts


def _tuning_rows(results: Results, table: str, record: type[SearchStep | Sentence]) -> list[Json]:
    tuning = _tuning_study(results)
    rows = stored_rows(results.root, tuning, table) if tuning else []
    return [{field.name: row[field.name] for field in fields(record)} for row in rows]
