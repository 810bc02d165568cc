"""Which command takes a reader further, given how the best variant stands."""

from evalkit.analysis.review import GroupReview, Review
from evalkit.report import commands
from evalkit.report.commands import NextStep
from evalkit.report.standings import Candidate, Standing, hangs_on_unread_answers, largest_loss

_PILOT_REPEATS = 5  # for a study too small to estimate how many it needs


def for_best(review: Review, ranked: list[Candidate]) -> NextStep | None:
    best, item = ranked[0], ranked[0].item
    match best.standing:
        case Standing.BETTER | Standing.CHEAPER if ranked[1:] and ranked[1].standing == best.standing:
            command = commands.on_study(review, "compare", f"--baseline={best.variant}", *_criteria(review))
            return NextStep("See whether the others differ from it:", command)
        case Standing.TRADE_OFF if not review.search:
            return _set_margin(review, 0.05 if largest_loss(item) < 0.05 else 0.1)
        case Standing.OPEN if item.passes and item.suite.verdict == "no_worse":
            return _set_margin(review, 0.1)
        case Standing.OPEN if item.rounds[0] < item.rounds[1]:  # stop=decided has rounds left
            return commands.resume(review)
        case Standing.OPEN if best.had_enough_trials:
            return None
        case Standing.OPEN:
            repeats = item.suite.advice.repeats if item.suite.advice else _PILOT_REPEATS
            return commands.more_repeats(review, repeats) if repeats else None
        case Standing.NEEDS_MODEL:
            return commands.with_a_model(review)
        case Standing.UNSOUND if item.mixed_graders:
            return NextStep("Grade them all alike:", commands.on_study(review, "regrade"))
        case Standing.UNSOUND if hangs_on_unread_answers(item):
            return NextStep("Read those answers:", commands.on_study(review, "show", "--failure=unread_answer"))
        case Standing.UNSOUND | Standing.FALSE_SAVING | Standing.HARMFUL:
            return see_failures(review, best.part, best.variant)
    return None


def _criteria(review: Review) -> list[str]:
    """The options that ask the same question again."""
    criteria = review.summary.criteria
    options = [] if criteria.margin is None else [f"--margin={criteria.margin:g}"]
    if criteria.metric.name != "passed":
        options += [f"--metric={criteria.metric.name}", f"--better={criteria.metric.better}"]
    return options


def _set_margin(review: Review, margin: float) -> NextStep:
    purpose = f"Name the loss of pass rate that you would accept, such as {100 * margin:g} points:"
    baseline = [f"--baseline={review.summary.baseline}"] if review.summary.baseline else []
    return NextStep(purpose, commands.on_study(review, "compare", *baseline, f"--margin={margin}"))


def see_failures(review: Review, part: GroupReview, variant: str) -> NextStep | None:
    row = part.group.variants.index(variant)
    if not any(counts[row] for counts in part.failures_by_kind.values()):
        return None
    options = [f"--variant={variant}", "--status=not_passed"]
    if review.groups[1:]:
        options += [f"--{key}={value}" for key, value in vars(part.group.agent).items() if value]
    return NextStep("See what went wrong:", commands.on_study(review, "show", *options))
