"""Advice on a budget: how much a study needs to finish. Every command that suggests a `budget_usd` asks here."""

import json
from typing import TYPE_CHECKING

from evalkit.store.folders import study_folder
from evalkit.store.spending import Outlook

if TYPE_CHECKING:
    from evalkit.store.results import Results

__all__ = ["Outlook", "budget_to_finish", "mean_trial_usd"]

_SPARE = 1.25  # times the mean cost, since trials vary


def mean_trial_usd(results: "Results", study: str) -> float:
    """What a finished trial of the study has cost on average, with its judge. 0 if that is unknown."""
    cost = "avg(coalesce(cost_usd, 0) + coalesce(judge_cost_usd, 0))"
    (row,) = results.rows(f"SELECT {cost} AS usd FROM trials WHERE study = ? AND status != 'error'", [study])
    return float(row["usd"] or 0)


def budget_to_finish(results: "Results", study: str, trials: int) -> float | None:
    """A `budget_usd` that covers so many more trials. None if the study has no budget, or its budget is enough."""
    runs = results.rows("SELECT spec FROM runs WHERE study = ? ORDER BY started_at DESC LIMIT 1", [study])
    if not (budget := runs and json.loads(runs[0]["spec"] or "{}").get("budget_usd")):
        return None
    outlook = Outlook.load(study_folder(results.root, study)) or Outlook(_SPARE * mean_trial_usd(results, study))
    (used,) = results.rows("SELECT coalesce(sum(spent_usd), 0) AS usd FROM spending WHERE study = ?", [study])
    return outlook.raised_budget(budget, trials, used["usd"])
