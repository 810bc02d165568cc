"""The commands that a reader can run next, complete with their study and store."""

import json
import math
import shlex
from dataclasses import dataclass
from pathlib import Path

from evalkit.analysis.review import Review
from evalkit.analysis.searches import TUNING_SUFFIX
from evalkit.analysis.summary import Row

_SPARE = 1.25  # times the expected cost, since trials vary
_NOT_FOR_A_MODEL = ("driver", "study", "replay")


@dataclass(frozen=True)
class NextStep:
    purpose: str  # ends in a colon
    command: str


def on_study(review: Review, name: str, *options: str, study: str | None = None) -> str:
    """A command such as `compare` or `show`."""
    store = [f"--results={folder}" for folder in _store(review)]
    return shlex.join(["evalkit", name, *store, f"--study={study or review.summary.study}", *options])


def resume(review: Review) -> NextStep | None:
    """None for a search, whose command is not stored."""
    if review.search:
        return None
    summary = review.summary
    return NextStep("Resume with:", _run(review, *_budget(review, summary.missing + summary.errors)))


def more_repeats(review: Review, repeats: int) -> NextStep | None:
    """None where the study has that many, or belongs to a search, which runs its own trials."""
    present = max((run["max_repeats"] or run["repeats"] or 1 for run in _runs(review)), default=None)
    if present is None or repeats <= present or review.search:
        return None
    trials = repeats * sum(int((group.cells.trials > 0).sum()) for group in review.summary.groups) - _trials(review)
    price = f", for about ${cost:,.2f}" if (cost := trials * _trial_cost(review)) >= 0.005 else ""
    up_to = "up to " if _runs(review)[-1]["max_repeats"] else ""
    return NextStep(
        f"Run {up_to}{trials:,} more trials{price}:", _run(review, f"repeats={repeats}", *_budget(review, trials))
    )


def with_a_model(review: Review) -> NextStep | None:
    """None unless one command line gave all of the study's variants."""
    runs = _runs(review)
    if not runs or any(run["arms"] != runs[0]["arms"] for run in runs):
        return None
    if not (settings := _without(runs[0]["arguments"], *_NOT_FOR_A_MODEL)):
        return None
    command = shlex.join(["evalkit", *settings, "driver=model", "model=anthropic", "model.name=NAME"])
    return NextStep("Run it with a model, putting in your provider and the model's name:", command)


def held_out_study(review: Review) -> str:
    return review.summary.study.removesuffix(TUNING_SUFFIX) if review.is_tuning else review.summary.study


def _without(arguments: list[str] | None, *keys: str) -> list[str]:
    return [each for each in arguments or () if each.lstrip("+").partition("=")[0].partition(".")[0] not in keys]


def _run(review: Review, *settings: str) -> str:
    store = [f"results={folder}" for folder in _store(review)]
    return shlex.join(["evalkit", *store, f"study={review.summary.study}", *settings])


def _store(review: Review) -> list[Path]:
    """Its folder, unless that is the default one."""
    root, here = review.results.root, Path.cwd()
    if root == here / "results":
        return []
    return [root.relative_to(here) if root.is_relative_to(here) else root]


def _budget(review: Review, trials: int) -> list[str]:
    """The setting that lets these further trials run, if the study's budget may not."""
    runs, cost = _runs(review), _SPARE * trials * _trial_cost(review)
    budget = json.loads(runs[-1]["spec"] or "{}").get("budget_usd") if runs else None
    if not budget or not cost:
        return []
    spent = review.results.rows("SELECT coalesce(sum(spent_usd), 0) AS usd FROM spending")[0]["usd"]
    ran_out = review.results.rows("FROM trials WHERE failure = 'out_of_budget' LIMIT 1")
    if spent + cost <= budget and not ran_out:
        return []
    return [f"budget_usd={math.ceil(100 * (max(budget, spent) + cost)) / 100:.10g}"]


def _runs(review: Review) -> list[Row]:
    return review.results.rows("SELECT arguments, arms, repeats, max_repeats, spec FROM runs ORDER BY started_at")


def _trials(review: Review) -> int:
    return sum(int(group.cells.trials.sum()) for group in review.summary.groups)


def _trial_cost(review: Review) -> float:
    mean = "SELECT avg(coalesce(cost_usd, 0) + coalesce(judge_cost_usd, 0)) AS usd FROM trials WHERE status != 'error'"
    return float(review.results.rows(mean)[0]["usd"] or 0)
