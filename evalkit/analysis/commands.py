"""The commands that a reader can run next, complete with their study and store."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from evalkit.analysis.review import GroupReview, Review
from evalkit.analysis.searches import TUNING_SUFFIX
from evalkit.analysis.standings import Candidate, Standing
from evalkit.analysis.summary import Row
from evalkit.store.folders import study_folder, study_names
from evalkit.store.spending import Outlook

_SPARE = 1.25  # times the expected cost, since trials vary
_PILOT_REPEATS = 5  # for a study too small to estimate how many it needs
_NOT_FOR_A_MODEL = ("driver", "study", "replay")


@dataclass(frozen=True)
class NextStep:
    purpose: str  # ends in a colon
    command: str


def on_study(review: Review, name: str, *options: str, study: str | None = None) -> str:
    """A command such as `compare` or `show`."""
    store = [f"--results={folder}" for folder in _store(review)]
    return shlex.join(["evalkit", name, *store, f"--study={study or review.summary.study}", *options])


def export(review: Review, variant: str) -> NextStep:
    return NextStep("To ship it:", on_study(review, "export", f"--variant={variant}"))


def towards_a_decision(review: Review, best: Candidate) -> NextStep | None:
    """What takes a reader further, where the best variant is not shipped."""
    case, item = best.case, best.case.item
    part = next(part for part in review.groups if part.group.cells is case.cells)
    if objection := case.objection("unsound", "critical", "harm", "doubt"):
        if item.hangs_on_redraws:
            causes = "SELECT variant, unnest(redraw_causes) AS cause FROM trials"
            query = f"SELECT *, count(*) AS redraws FROM ({causes}) GROUP BY ALL ORDER BY ALL"
            return NextStep("See what was drawn again:", on_study(review, "sql", query))
        is_harm = objection.kind in ("critical", "harm")
        return see_failures(review, part, best.variant, *objection.filters) if is_harm else None
    match best.standing:
        case Standing.TRADE_OFF if not review.search:
            return _set_margin(review, 0.05 if case.largest_loss < 0.05 else 0.1)
        case Standing.OPEN if item.passes and item.suite.verdict == "no_worse":
            return _set_margin(review, 0.1)
        case Standing.OPEN if case.unfit_suite or not item.gains_from_repeats:
            return see_failures(review, part, best.variant) if item.estimate.variant_mean < 0.5 else None
        case Standing.OPEN if item.rounds[0] < item.rounds[1]:  # stop=decided has rounds left
            return resume(review)
        case Standing.OPEN if not case.had_enough_trials:
            repeats = item.suite.advice.repeats if item.suite.advice else _PILOT_REPEATS
            return _more_repeats(review, repeats) if repeats else None
        case Standing.NEEDS_MODEL:
            return _with_a_model(review)
        case Standing.UNSOUND if item.mixed_graders:
            return NextStep("Grade them all alike:", on_study(review, "regrade"))
        case Standing.UNSOUND if case.hangs_on_unread_answers:
            return NextStep("Read those answers:", on_study(review, "show", "--failure=unread_answer"))
        case Standing.UNSOUND | Standing.FALSE_SAVING | Standing.HARMFUL:
            return see_failures(review, part, best.variant)
    return None


def see_failures(review: Review, part: GroupReview, variant: str, *filters: str) -> NextStep | None:
    if not any(part.group.counts[variant][status] for status in ("failed", "limit", "unsupported")):
        return None
    options = [f"--variant={variant}", "--status=not_passed", *filters]
    if review.groups[1:]:
        options += [f"--{key}={value}" for key, value in vars(part.group.agent).items() if value]
    return NextStep("See what went wrong:", on_study(review, "show", *options))


def see_held_out(review: Review) -> NextStep | None:
    """From a tuning study; None until its search has compared a finalist."""
    held_out = review.summary.study.removesuffix(TUNING_SUFFIX)
    if held_out not in study_names(review.results.root):
        return None
    return NextStep("See the comparison on the held-out tasks:", on_study(review, "compare", study=held_out))


def resume(review: Review) -> NextStep | None:
    """None for a search, whose command is not stored."""
    if review.summary.is_running:
        return NextStep("Watch it with:", on_study(review, "status"))
    if review.search:
        return None
    summary = review.summary
    return NextStep("Resume with:", _run(review, *_budget(review, summary.missing + summary.errors)))


def _more_repeats(review: Review, repeats: int) -> NextStep | None:
    """None where the study has that many, or belongs to a search, which runs its own trials."""
    runs = _runs(review)
    present = max((run["max_repeats"] or run["repeats"] or 1 for run in runs), default=None)
    if present is None or repeats <= present or review.search:
        return None
    trials = repeats * sum(int((group.cells.trials > 0).sum()) for group in review.summary.groups) - _trials(review)
    price = f", for about ${cost:,.2f}" if (cost := trials * _trial_cost(review)) >= 0.005 else ""
    up_to = "up to " if runs[-1]["max_repeats"] else ""
    return NextStep(
        f"Run {up_to}{trials:,} more trials{price}:", _run(review, f"repeats={repeats}", *_budget(review, trials))
    )


def _with_a_model(review: Review) -> NextStep | None:
    """None unless one command line gave all of the study's variants."""
    runs = _runs(review)
    if not runs or any(run["arms"] != runs[0]["arms"] for run in runs):
        return None
    if not (settings := _without(runs[0]["arguments"], *_NOT_FOR_A_MODEL)):
        return None
    command = shlex.join(["evalkit", *settings, "driver=model", "model=anthropic", "model.name=NAME"])
    return NextStep("Run it with a model, putting in your provider and the model's name:", command)


def _set_margin(review: Review, margin: float) -> NextStep:
    purpose = f"Name the loss of pass rate that you would accept, such as {100 * margin:g} points:"
    baseline = [f"--baseline={review.summary.baseline}"] if review.summary.baseline else []
    return NextStep(purpose, on_study(review, "compare", *baseline, f"--margin={margin}"))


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
    runs, results = _runs(review), review.results
    if not (budget := json.loads(runs[-1]["spec"] or "{}").get("budget_usd") if runs else None):
        return []
    outlook = Outlook.load(study_folder(results.root, review.summary.study)) or Outlook(_SPARE * _trial_cost(review))
    spent = results.rows("SELECT coalesce(sum(spent_usd), 0) AS usd FROM spending")[0]["usd"]
    needed = outlook.raised_budget(budget, trials, spent)
    return [f"budget_usd={needed:g}"] if needed else []


def _runs(review: Review) -> list[Row]:
    return review.results.rows("SELECT arguments, arms, repeats, max_repeats, spec FROM runs ORDER BY started_at")


def _trials(review: Review) -> int:
    return sum(int(group.cells.trials.sum()) for group in review.summary.groups)


def _trial_cost(review: Review) -> float:
    mean = "SELECT avg(coalesce(cost_usd, 0) + coalesce(judge_cost_usd, 0)) AS usd FROM trials WHERE status != 'error'"
    return float(review.results.rows(mean)[0]["usd"] or 0)
