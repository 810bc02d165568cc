"""What is printed before a run's first trial."""

import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.config.arguments import key_of
from evalkit.support import terminal
from evalkit.support.json_data import leaves, to_json
from evalkit.support.words import count
from evalkit.variants.presentation import BYTES_PER_TOKEN

if TYPE_CHECKING:
    from evalkit.money.estimate import CostEstimate
    from evalkit.study.briefing import Briefing
    from evalkit.study.forecast import Forecast, Goal
    from evalkit.study.plan import Plan


say = partial(terminal.say, wrap=True)
_MOST_LINT = 3


def command(arguments: Sequence[str]) -> str:
    return shlex.join(["evalkit", *arguments])


def print_briefing(briefing: "Briefing") -> None:
    plan, spec = briefing.plan, briefing.plan.spec
    if taken := leaves(briefing.taken_over):
        settings = [f"{key}={value if isinstance(value, str) else to_json(value)}" for key, value in taken.items()]
        say(f"Using the study's earlier settings: {shlex.join(settings)}")
    if spec.folder != Path.cwd():
        say(f"Its tasks and texts are read from {spec.folder}.")
    if spec.question:
        say(spec.question, style="bold")
    arms = count(len(plan.subjects), "variant")
    if len(plan.arms) > len(plan.subjects):
        arms = f"{len(plan.arms)} combinations of variant, driver, model and client"
    factors = " × ".join([arms, count(len(plan.tasks), "task"), count(plan.repeats, "repeat")])
    left = f", {briefing.remaining:,} of them still to run" if briefing.resumes else ""
    if spec.stop:
        left = " at most, in rounds that stop once each variant is decided"
    say(f"Study {plan.study}: {factors} = {count(plan.size, 'trial')}{left}.")
    if most := briefing.recheck.trials:
        say(f"Before a variant ships, tasks that seem broken run again: at most {most:,} more trials.")
    if spec.budget_usd:
        say(f"Budget: ${spec.budget_usd:g} for the whole study.")
    for note in briefing.notes:
        say(f"Note: {note}", style="yellow")
    if briefing.needs_a_model:
        kept = [each for each in spec.command if key_of(each).partition(".")[0] not in ("driver", "study", "replay")]
        with_model = command([*kept, "driver=model", "model=anthropic", "model.name=NAME"])
        say(
            "Note: some variants differ in wording alone, and a script reads no prose, so this run cannot rank them. "
            + (f"A model can:\n  {with_model}" if kept else "A model can, with driver=model."),
            style="yellow",
        )
    by_finding: dict[str, list[str]] = {}
    for finding in briefing.lint:
        label = next((each.label for each in plan.subjects if finding.startswith(f"{each.label}: ")), "")
        by_finding.setdefault(finding.removeprefix(f"{label}: "), []).append(label)
    for finding, (label, *others) in list(by_finding.items())[:_MOST_LINT]:
        where = f"{len(others) + 1} variants" if others else label
        say(f"Lint: {': '.join(filter(None, [where, finding]))}", style="yellow")
    if more := list(by_finding)[_MOST_LINT:]:
        say(f"Lint: {len(more)} more, which evalkit lint lists.", style="yellow")


def print_dry_run(briefing: "Briefing") -> None:
    for arm in briefing.plan.arms:
        size = arm.subject.presentation.sizes()["presentation_bytes"]
        tokens = _rounded(size / BYTES_PER_TOKEN)
        say(f"  {arm.subject.label}  ({arm.driven_by}; {size:,} bytes, an estimated {tokens} tokens)")
    names = [task.id for task in briefing.plan.tasks]
    say(f"  Tasks: {', '.join(names[:30])}{', …' if names[30:] else ''}")
    if briefing.forecast:
        _print_forecast(briefing.forecast, briefing.plan)
    _print_costs(briefing)


def _print_forecast(forecast: "Forecast", plan: "Plan") -> None:
    def takes(goal: "Goal") -> str:
        """What it would take to reach a goal that the plan is too small for."""
        more = "more tasks" if goal.repeats is None else f"about {count(goal.repeats, 'repeat')}"
        steady = goal.repeats_if_steady
        if steady is None or steady == goal.repeats or (forecast.pilot_trials and steady > plan.repeats):
            return more
        return f"{more}, or {count(steady, 'repeat')} if a task's repeats always agree"

    def is_reached(goal: "Goal") -> bool:
        return goal.repeats is not None and goal.repeats <= plan.repeats

    effect, margin, rate = forecast.effect, forecast.margin, forecast.pilot_pass_rate
    noise = "if outcomes are as noisy as coin tosses (a pilot study would measure that)"
    if forecast.pilot_trials:
        noise = f"given the noise in {count(forecast.pilot_trials, 'earlier trial')}"
    say(f"What this plan can show 4 times in 5, {noise}:")
    if forecast.detectable > 1:
        detects = "This plan is too small to detect any difference."
    else:
        detects = f"This plan can detect a difference of about {_points(forecast.detectable)}."
    if rate is not None and rate + effect.size > 1:
        say(f"  The weakest variant so far passed {rate:.0%}: there is no room to gain {_points(effect.size)}.")
    elif is_reached(effect):
        say(f"  {detects} That is enough for {_points(effect.size)}.")
    else:
        say(f"  {detects} Detecting {_points(effect.size)} takes {takes(effect)}.")
    rule = f"A cheaper variant ships only if it is shown to lose at most {_points(margin.size)}."
    verdict = (
        "This plan can show that."
        if is_reached(margin)
        else f"This plan may be too small for that, which takes {takes(margin)}."
    )
    say(f"  {rule} {verdict}")


def _print_costs(briefing: "Briefing") -> None:
    plan, estimate, reusable = briefing.plan, briefing.estimate, briefing.reusable
    basis = "the presentation and a guess at each trial's length; a pilot of a few trials would narrow it"
    if estimate.earlier_trials:
        basis = f"the presentation and {count(estimate.earlier_trials, 'earlier trial')} in the store"
    print_estimate(estimate, briefing.remaining, "trial", basis)
    if plan.spec.stop and estimate.tokens[1]:
        say(f"  That is for all {plan.repeats} rounds. It costs less if the study stops early.")
    if reusable.trials:
        cost = f", for {_range(reusable.estimate)}" if reusable.estimate.tokens[1] else ""
        say(f"  {count(reusable.trials, 'more trial')} would be reused. If fresh ones disagree, they run too{cost}.")
    if briefing.recheck.estimate.tokens[1]:
        say(f"  The largest recheck of one variant would add {_range(briefing.recheck.estimate)}.")
    warn_of_small_budget(estimate, briefing.remaining, plan.spec.budget_usd, briefing.spent_usd)


def print_estimate(estimate: "CostEstimate", number: int, noun: str, basis: str) -> None:
    """Print the estimate, unless the work is free."""
    if estimate.tokens[1]:
        tokens = " to ".join(map(_rounded, estimate.tokens))
        usd = _range(estimate) if estimate.is_priced else "at an unknown price"
        say(f"Estimate for {count(number, noun)}: {tokens} tokens, {usd}. It is based on {basis}.")


def _range(estimate: "CostEstimate") -> str:
    """The estimate's range in dollars, or in tokens if the price is unknown."""
    if estimate.is_priced:
        return " to ".join(f"${_rounded(end)}" for end in estimate.usd)
    return f"{' to '.join(map(_rounded, estimate.tokens))} tokens"


def _points(difference: float) -> str:
    points = round(100 * difference, 1 if difference < 0.1 else None)
    return f"{points:g} point{'' if points == 1 else 's'}"


def warn_of_small_budget(estimate: "CostEstimate", number: int, budget_usd: float | None, spent_usd: float = 0) -> None:
    if not budget_usd or not estimate.tokens[1]:
        return
    enough = f"budget_usd={estimate.outlook(number).budget_for(number, spent_usd):g} should finish."
    if spent_usd + estimate.request_usd > budget_usd:
        needs = f"A request must be able to reserve ${_rounded(estimate.request_usd)}"
        say(f"Note: budget_usd={budget_usd:g} is too small for a request. {needs}; {enough}", style="yellow")
    elif spent_usd + estimate.usd[0] > budget_usd:
        say(f"Note: budget_usd={budget_usd:g} is below the estimate; {enough}", style="yellow")


def _rounded(value: float) -> str:
    """To two significant digits, and never with an exponent."""
    value = float(f"{value:.2g}")
    return (
        f"{value:,.0f}" if value >= 10 else f"{value:.2f}" if value >= 0.1 or not value else f"{value:.10f}".rstrip("0")
    )


def resume_command(arguments: Sequence[str], study: str, budget_usd: float | None = None) -> str:
    """The same command for that study, with a new budget if one is given."""
    changes = ({"budget_usd": f"{budget_usd:g}"} if budget_usd else {}) | {"study": study}
    kept = [each for each in arguments if key_of(each) not in changes]
    return command([*kept, *(f"{key}={value}" for key, value in changes.items())])
