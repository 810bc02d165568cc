"""The rule for several models or clients: at least one must see the change, and none may lose much by it."""

from dataclasses import replace

from evalkit.analysis.rules.cost import main_cost
from evalkit.analysis.rules.finding import LARGEST_LOSS_TO_WEIGH, SMALLEST_GAIN, Case, Finding, Weight, found

_NOT_SEEN = ("needs_model", "unseen", "changed_no_result", "identical")


def across_agents(cases: list[Case]) -> None:
    """Weigh each agent's findings again, now that those of the others are known."""
    seen = [case for case in cases if not case.has(*_NOT_SEEN)]
    shippable = [case for case in seen if not case.lead and any(each.code != "no_worse" for each in case.merits)]
    has_gain = any(case.has("better", "fixes_tag") for case in shippable)
    for case in cases:
        if seen and case not in seen:  # an agent that did not see the change can only rule it out
            case.findings = [_excused(each) for each in case.findings if each.weight is not Weight.MERIT]
        elif shippable and case not in shippable and (not case.lead or any(map(_only_lacks_a_gain, case.findings))):
            case.findings = [each for each in case.findings if not _only_lacks_a_gain(each)] + [_risk(case, has_gain)]


def _excused(finding: Finding) -> Finding:
    return replace(finding, weight=Weight.NOTE) if finding.code in _NOT_SEEN or _only_lacks_a_gain(finding) else finding


def _only_lacks_a_gain(finding: Finding) -> bool:
    return finding.weight in (Weight.NO_GAIN, Weight.UNPROVEN) or finding.code == "may_lose"


def _risk(case: Case, has_gain: bool) -> Finding:
    """What the variant may lose under an agent for which it shows nothing."""
    passes, cost = case.item.on_passes, main_cost(case)
    if not has_gain and cost and cost.suite_low > 0 and cost.difference >= SMALLEST_GAIN * cost.baseline_mean:
        return found("costs_more", Weight.TRADE_OFF, estimate=cost)
    is_near = passes.metric.proportion and passes.largest_loss <= LARGEST_LOSS_TO_WEIGH
    if passes.holds or passes.suite.shown == "better" or (is_near and has_gain and passes.margin is None):
        return found("no_gain_here", Weight.NOTE)
    return found("may_lose", Weight.TRADE_OFF if is_near else Weight.UNPROVEN, compared=passes)
