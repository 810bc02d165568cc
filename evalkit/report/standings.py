"""How close each variant is to being shipped, over every driver, model and client that ran it."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import IntEnum, auto

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.giving_up import saved_share
from evalkit.analysis.review import GroupReview, Review
from evalkit.analysis.summary import Group

_LARGEST_LOSS_TO_WEIGH = 0.1  # where more of the pass rate is in doubt, a saving is not worth weighing yet


class Standing(IntEnum):
    """From the furthest to the closest."""

    HARMFUL = auto()  # worse, or it loses tasks
    FALSE_SAVING = auto()  # what it saves, it saves by failing
    FAILS_GATE = auto()
    UNSEEN = auto()  # its wording never reached the model
    UNSOUND = auto()  # something must be mended before its figures mean anything
    NEEDS_MODEL = auto()  # only scripts ran, and its presentation differs
    OPEN = auto()
    TRADE_OFF = auto()  # it gains on another metric, and its pass rate may be lower
    NO_WORSE = auto()
    CHEAPER = auto()  # and no worse
    BETTER = auto()


@dataclass(frozen=True)
class Candidate:
    """A variant, with the comparison that settles its standing."""

    standing: Standing
    part: GroupReview
    item: Comparison
    better_under: list[Group]

    @property
    def variant(self) -> str:
        return self.item.contrast.variant

    @property
    def had_enough_trials(self) -> bool:
        """Whether the study would have detected a gain of the size that it was asked about."""
        advice = self.item.suite.advice
        return self.item.margin is None and advice is not None and advice.detectable <= advice.effect


def candidates(review: Review, failing_gate: Collection[str] = ()) -> list[Candidate]:
    """The closest to being shipped come first. A wording that was edited away is no candidate."""
    summary = review.summary
    compared: dict[str, list[tuple[GroupReview, Comparison]]] = {}
    for part in review.groups:
        for item in part.group.comparisons:
            if summary.baseline in (None, item.contrast.baseline) and item.contrast.variant not in summary.replaced:
                compared.setdefault(item.contrast.variant, []).append((part, item))
    found = [_candidate(pairs, variant in failing_gate) for variant, pairs in compared.items()]
    return sorted(found, key=_closeness, reverse=True)


def largest_loss(item: Comparison) -> float:
    """Of pass rate, that the 95% interval leaves possible."""
    estimate = (item.passes or item).estimate
    return max(0, -(estimate.difference if estimate.exact else estimate.suite_low))


def hangs_on_unread_answers(item: Comparison) -> bool:
    passes = item.passes or item
    return passes.if_read is not None and passes.if_read.suite.verdict != passes.suite.verdict


def _candidate(pairs: list[tuple[GroupReview, Comparison]], fails_gate: bool) -> Candidate:
    """One presentation is shipped to every agent, so the agent under which it does worst decides."""
    rated = [(_standing(part, item), part, item) for part, item in pairs]
    telling = [entry for entry in rated if entry[0] not in (Standing.UNSEEN, Standing.NEEDS_MODEL)] or rated
    standing, part, item = min(telling, key=lambda entry: entry[0])
    if standing >= Standing.NO_WORSE:
        standing, part, item = max(telling, key=lambda entry: entry[0])
    if fails_gate and standing >= Standing.TRADE_OFF:
        standing = Standing.FAILS_GATE
    return Candidate(standing, part, item, [part.group for each, part, _ in rated if each == Standing.BETTER])


def _closeness(candidate: Candidate) -> tuple[Standing, float]:
    item = candidate.item
    if candidate.standing in (Standing.CHEAPER, Standing.TRADE_OFF):
        return candidate.standing, saved_share(item)
    return candidate.standing, item.estimate.difference * item.metric.sign if item.measured else 0


def _standing(part: GroupReview, item: Comparison) -> Standing:
    variant = item.contrast.variant
    if item.mixed_graders:
        return Standing.UNSOUND
    if variant in part.unseen:
        return Standing.UNSEEN
    if item.contrast.unreadable:
        return Standing.NEEDS_MODEL
    is_accepted_loss = item.suite.verdict == "no_worse"
    if item.dropped or item.passes_less or ((item.worse or item.script_losses) and not is_accepted_loss):
        return Standing.HARMFUL
    if not item.measured or item.unpaired or item.never_passed or hangs_on_unread_answers(item):
        return Standing.UNSOUND
    if item.contrast.scripted and part.changes[variant]:
        return Standing.NEEDS_MODEL
    standing = _by_figures(item)
    rests_on_saving = standing != Standing.OPEN and (item.passes or item).suite.verdict != "better"
    return Standing.FALSE_SAVING if rests_on_saving and variant in part.false_savings else standing


def _by_figures(item: Comparison) -> Standing:
    verdict = item.suite.verdict
    if item.passes:  # the verdict is on another metric
        if verdict == "inconclusive":
            return Standing.OPEN
        if item.passes.suite.verdict == "inconclusive":
            return Standing.TRADE_OFF if verdict == "better" else Standing.OPEN
        return Standing.BETTER if verdict == "better" else Standing.NO_WORSE
    if verdict == "better":
        return Standing.BETTER
    if verdict == "no_worse":
        return Standing.CHEAPER if saved_share(item) else Standing.NO_WORSE
    if item.margin is None and saved_share(item) and largest_loss(item) <= _LARGEST_LOSS_TO_WEIGH:
        return Standing.TRADE_OFF
    return Standing.OPEN
