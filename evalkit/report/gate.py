"""The requirements that let `evalkit compare` fail a CI job."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from evalkit.analysis import words
from evalkit.analysis.metrics import Metric
from evalkit.analysis.objections import Objection
from evalkit.analysis.review import Review
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.inference import fewest_clusters
from evalkit.analysis.stats.pairing import Pairing, Scope
from evalkit.analysis.summary import Group, Summary
from evalkit.errors import EvalkitError
from evalkit.report import tables


@dataclass(frozen=True)
class Gate:
    """What the user requires."""

    regression: bool = False
    incomplete: bool = False
    no_worse: bool = False
    savings: Mapping[Metric, float] = field(default_factory=dict)  # the share of each to save
    min_pass_rate: float | None = None
    scope: Scope = "suite"

    @property
    def compares(self) -> bool:
        return self.regression or self.no_worse or bool(self.savings)

    @property
    def needs_every_trial(self) -> bool:
        return self.incomplete or self.no_worse or bool(self.savings) or self.min_pass_rate is not None


@dataclass(frozen=True)
class Requirement:
    """One thing that a gate required of the study or of a variant, and how that came out."""

    where: str  # the study, or the driver, model and client
    name: str
    failure: str | None  # sentences that stand alone
    detail: str = ""
    variant: str | None = None


def gated_comparisons(summary: Summary) -> list[tuple[Group, Comparison]]:
    """A wording that was edited away will not be shipped."""
    compared = ((group, item) for group in summary.groups for item in group.comparisons)
    return [(group, item) for group, item in compared if item.contrast.variant not in summary.replaced]


def run_gate(review: Review, gate: Gate) -> list[Requirement]:
    summary = review.summary
    compared = gated_comparisons(summary)
    if gate.compares and not compared and not summary.needless:
        raise EvalkitError(f"Study {summary.study} has no two variants to compare, so this gate could never fail.")

    found = []
    if gate.needs_every_trial:
        failure = None if summary.complete else f"The study is {review.shortfall}, so every verdict is provisional."
        found.append(Requirement(summary.study, "complete", failure, "\n".join(tables.unfinished(review))))
    for group in summary.groups:
        if gate.compares and (first := group.variants[0]) not in {summary.baseline, *summary.replaced}:
            failure = f"{first} was never compared with {summary.baseline}, which did not run under {group.agent}."
            found.append(Requirement(str(group.agent), f"{first}: compared", failure))
        if gate.min_pass_rate is not None:
            found += _pass_rates(summary, group, gate.min_pass_rate)
    for group, item in compared:
        problems, objections = {}, review.objections(group, item)
        harm = _objected([each for each in objections if each.kind != "doubt"], item)
        if gate.regression:
            problems["no regression"] = _regression(item) or harm
        if gate.no_worse:
            problems["no worse"] = harm or _not_no_worse(item, gate.scope) or _objected(objections, item)
        for metric, share in gate.savings.items():
            problem = _no_saving(group, item, metric, share, gate.scope) or _objected(objections, item)
            problems[f"saves {_share(share)} of {metric.label}"] = problem
        variant, detail = item.contrast.variant, words.explanation(item)
        for name, problem in problems.items():
            failure = f"{variant} {problem}" if problem else None
            found.append(Requirement(str(group.agent), f"{variant}: {name}", failure, detail, variant))
    return found


# Each of the following gives the rest of a sentence that starts with the variant's name, or None if all is well.


def _objected(objections: list[Objection], item: Comparison) -> str | None:
    if not objections:
        return None
    return f"has this against it: {objections[0].clause}. {objections[0].detail or words.meaning(item)}"


def _regression(item: Comparison) -> str | None:
    if problem := _lost_tasks(item) or _not_comparable(item):
        return problem
    if item.broke_scripts:
        return f"breaks the script of {words.count(len(item.broke), 'task')}: {words.listing(item.broke, 3)}."
    return _loss(item.passes or item) or _loss(item)


def _not_no_worse(item: Comparison, scope: Scope) -> str | None:
    if problem := _no_evidence(item) or (item.passes and _loss(item.passes)):
        return problem
    if item.ruling(scope).verdict in ("better", "no_worse"):
        return None
    margin, exact = item.metric.size(item.margin or 0), item.estimate.exact and scope == "suite"
    text = f"{'is' if exact else 'may be'} more than {margin} worse {_where(item, scope)}: {_figure(item, scope)}."
    if scope == "suite" and (advice := words.advice(item)):
        text += f" {advice}"
    return text


def _no_saving(group: Group, item: Comparison, metric: Metric, share: float, scope: Scope) -> str | None:
    if problem := _no_evidence(item):
        return problem
    plain, target = (
        Pairing(group.cells, metric, item.contrast.pairs, scripted=item.contrast.scripted, baseline_factor=factor)
        for factor in (1, 1 - share)  # against what is left of the baseline after the saving, the errors of both count
    )
    estimate = plain.estimate()
    if not estimate.tasks or plain.unmeasured.any():
        return f"cannot show a saving: {metric.name} is not known for every task under both variants."
    is_fact = estimate.exact and scope == "suite"
    has_enough_tasks = scope == "suite" or len(target.sample) >= fewest_clusters(item.level)
    highest = target.sample.mean if is_fact else target.interval(scope, item.level)[1]
    if not (estimate.baseline_mean > 0 and has_enough_tasks and highest <= 0):
        verb = "saves" if is_fact else "may save"
        figure = words.change(estimate, scope=scope)
        return f"{verb} less than {_share(share)} of {metric.label} {_where(item, scope)}: {figure}."
    passes = item.passes or item  # giving up saves tokens too
    return None if passes.ruling(scope).verdict == "no_worse" else _loss(passes)


def _lost_tasks(item: Comparison) -> str | None:
    if not item.lost:
        return None
    tasks = words.count(len(item.lost), "task")
    return f"could not run {tasks} that {item.contrast.baseline} ran: {words.listing(item.lost, 3)}."


def _not_comparable(item: Comparison) -> str | None:
    if item.mixed_graders or not item.estimate.tasks:
        return f"could not be compared. {words.meaning(item)}"
    return None


def _no_evidence(item: Comparison) -> str | None:
    """What rules out any good verdict, whatever the figures are."""
    if problem := _lost_tasks(item) or _not_comparable(item):
        return problem
    if item.unpaired or item.contrast.unreadable:
        return f"could not be compared. {words.meaning(item)}"
    if item.never_passed:
        return f"passed no trial, nor did {item.contrast.baseline}, so nothing tells them apart."
    return None


def _loss(item: Comparison) -> str | None:
    if not item.worse:
        return None
    scope: Scope = "suite" if item.suite.verdict == "worse" else "general"
    text = f"is worse {_where(item, scope)}: {_figure(item, scope)}."
    return f"{text} It broke {words.listing(item.suite_broke, 5)}." if item.suite_broke else text


def _pass_rates(summary: Summary, group: Group, least: float) -> Iterator[Requirement]:
    """The baseline is what gets replaced, so it has to reach the rate only where it ran alone."""
    rates = group.cells.pass_rates_of_all_tasks()
    candidates = [name for name in group.variants if name not in summary.replaced]
    if len(candidates) > 1:
        candidates = [name for name in candidates if name != summary.baseline]
    for name in candidates:
        rate, failure = rates[group.variants.index(name)], None
        if not round(rate, 12) >= least:
            failure = f"{name} has a pass rate of {tables.percent(rate)}, below the required {_share(least)}."
        yield Requirement(str(group.agent), f"{name}: passes at least {_share(least)}", failure, variant=name)


def _where(item: Comparison, scope: Scope) -> str:
    return f"on {words.these_tasks(item)}" if scope == "suite" else "on tasks like these"


def _figure(item: Comparison, scope: Scope) -> str:
    return f"{item.metric.label} {words.change(item.estimate, scope=scope)}"


def _share(share: float) -> str:
    return f"{100 * share:.4g}%"
