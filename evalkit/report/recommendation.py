"""What to ship or keep, and what to run if that is still open: the first thing that every output says."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from evalkit.analysis.giving_up import main_cost, saved_share
from evalkit.analysis.review import Review
from evalkit.analysis.searches import Search
from evalkit.analysis.words import count
from evalkit.report import commands, content, grounds, headlines, next_steps
from evalkit.report.commands import NextStep
from evalkit.report.standings import Candidate, Standing, candidates, hangs_on_unread_answers, largest_loss
from evalkit.store.folders import study_names

Action = Literal["ship", "keep", "open", "none"]  # none: the study asks for no decision


@dataclass(frozen=True)
class Recommendation:
    action: Action
    headline: str
    grounds: dict[str, str] = field(default_factory=dict)  # under labels such as Effect and Cost
    next_step: NextStep | None = None
    candidate: Candidate | None = None  # the variant that it is about


def recommend(review: Review, failing_gate: Collection[str] = ()) -> Recommendation:
    summary = review.summary
    if not summary.groups:
        return Recommendation("open", "No decision: the study has no trials.")
    if review.is_tuning:
        return _for_tuning(review)
    ranked = candidates(review, failing_gate)
    if not summary.complete:
        headline = f"No decision yet: the study is incomplete, with {content.shortfall(summary)}."
        so_far = grounds.so_far(review, ranked)
        if review.search:
            so_far["To finish"] = f"Run the same evalkit {review.search.command} again, with study={summary.study}."
        return Recommendation("open", headline, so_far, commands.resume(review))
    if not ranked:
        return _without_comparison(review)
    action, headline = _headline(review, ranked)
    return Recommendation(action, headline, grounds.of(review, ranked), next_steps.for_best(review, ranked), ranked[0])


def _for_tuning(review: Review) -> Recommendation:
    headline, held_out = (
        "No decision here: these trials only served to choose a wording.",
        commands.held_out_study(review),
    )
    if held_out not in study_names(review.results.root):
        return Recommendation("none", headline, {"Result": "No wording has been compared on the held-out tasks."})
    step = NextStep("See the comparison on the held-out tasks:", commands.on_study(review, "compare", study=held_out))
    return Recommendation("none", headline, next_step=step)


def _without_comparison(review: Review) -> Recommendation:
    counts = [row for part in review.groups for row in part.group.counts.values()]
    variants = {variant for part in review.groups for variant in part.group.variants}
    if len(variants) > 1:
        return Recommendation("open", f"No decision: no current variant ran alongside {review.summary.baseline}.")
    if len(counts) > 1:
        headline = "One variant ran, so there is nothing to choose between."
    else:
        trials = int(review.groups[0].group.cells.trials.sum())
        headline = f"{min(variants)} passed {counts[0]['passed']:,} of {count(trials, 'trial')}. No other variant ran."
    failing = [part for part in review.groups if part.failures_by_kind]
    step = next_steps.see_failures(review, failing[0], min(variants)) if failing else None
    return Recommendation("none", headline, grounds.alone(review), step)


def _headline(review: Review, ranked: list[Candidate]) -> tuple[Action, str]:
    best = ranked[0]
    item, variant, baseline = best.item, best.variant, best.item.contrast.baseline
    under = headlines.under(review.summary, best.part.group)
    is_better = f"is better{headlines.under(review.summary, *best.better_under)}"
    if review.search and _misses_the_goal(review.search, best):
        return "keep", f"Keep {baseline}: the held-out tasks did not confirm {variant}."
    match best.standing:
        case Standing.BETTER:
            return "ship", f"Ship {variant}: it {_gain(best)} than {baseline}{under}."
        case Standing.CHEAPER:
            return "ship", f"Ship {variant}: it {_saving(best)}{under}, and {_no_worse(best)}."
        case Standing.NO_WORSE:
            return "ship", f"Safe to ship {variant}: it {_no_worse(best)}, though it shows no gain."
        case Standing.TRADE_OFF:
            gain = _saving(best) if saved_share(item) else _gain(best)
            loss = (item.passes or item).metric.size(largest_loss(item))
            return "open", f"Your call: {variant} {gain}{under}, but its pass rate may be up to {loss} lower."
        case Standing.OPEN if best.better_under:
            return "open", f"No decision yet: {variant} {is_better}, but unproven{under}."
        case Standing.OPEN if best.had_enough_trials:
            finding = "no variant shows a" if ranked[1:] else f"{variant} shows no"
            return "keep", f"Keep {baseline}: {finding} gain in {item.metric.label}."
        case Standing.OPEN if ranked[1:]:
            return "open", f"Keep {baseline} for now: no variant is shown to be better."
        case Standing.OPEN:
            return "open", f"Keep {baseline} for now: there is too little evidence on {variant}{under}."
        case Standing.NEEDS_MODEL:
            return "open", f"No decision: {variant} changes what a model reads, and a script reads none of it."
        case Standing.UNSOUND:
            return "open", f"No decision: {_flaw(best)}."
        case Standing.UNSEEN:
            return "keep", f"Keep {baseline}: the wording of {variant} never reached the model."
        case Standing.FAILS_GATE:
            return "keep", f"Keep {baseline}: {variant} fails the gate."
        case Standing.FALSE_SAVING:
            return "keep", f"Keep {baseline}: the saving of {variant} comes from trials that failed or gave up."
        case Standing.HARMFUL:
            elsewhere = f", though it {is_better}" if best.better_under else ""
            return "keep", f"Keep {baseline}: {variant} {_harm(best)}{under}{elsewhere}."


def _misses_the_goal(search: Search, best: Candidate) -> bool:
    """To be no worse is not enough for a search, unless it is an ablation that uses no more tokens."""
    if best.standing == Standing.NO_WORSE and search.command == "ablate":
        cost = main_cost(best.item)
        return cost is not None and cost.suite_low > 0
    return best.standing in (Standing.NO_WORSE, Standing.TRADE_OFF)


def _gain(best: Candidate) -> str:
    metric = best.item.metric
    return "passes more often" if metric.name == "passed" else f"is {metric.better} in {metric.label}"


def _saving(best: Candidate) -> str:
    cost = main_cost(best.item) or best.item.estimate
    return f"saves {saved_share(best.item):.0%} of {cost.metric.label}"


def _no_worse(best: Candidate) -> str:
    item = best.item
    if item.margin is None:  # only a script's facts need none
        return f"passes the same tasks as {item.contrast.baseline}"
    return f"is within {item.metric.size(item.margin)} of {item.contrast.baseline} in {item.metric.label}, or better"


def _harm(best: Candidate) -> str:
    item = best.item
    if lost := item.script_losses or item.dropped:
        return f"loses {count(len(lost), 'task')}"
    if item.passes_less or item.metric.name == "passed":
        return "passes less often"
    return f"is worse in {item.metric.label}"


def _flaw(best: Candidate) -> str:
    item, both = best.item, f"{best.variant} and {best.item.contrast.baseline}"
    if item.mixed_graders:
        return f"{both} were graded by different checks"
    if item.never_passed:
        return f"{both} passed no trial"
    if hangs_on_unread_answers(item):
        return f"the verdict on {best.variant} depends on answers that the checks could not read"
    return f"{both} were not measured on the same tasks"
