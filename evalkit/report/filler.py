"""Fills the templates of `wording.py`. Their names and formats are the cases below."""

import math
from string import Formatter
from typing import Any

from evalkit.analysis.rules.finding import Case, Finding
from evalkit.analysis.rules.tasks import RECHECK_TRIALS
from evalkit.analysis.stats.comparison import USUAL_MARGIN, Comparison
from evalkit.analysis.stats.pairing import Scope
from evalkit.report import figures
from evalkit.support.words import count, joined, listing


class Filler(Formatter):
    """Fills a template from a finding's figures, and from what its case tells."""

    def __init__(self, finding: Finding, case: Case | None, names: dict[str, str]) -> None:
        self._case = case
        self._values: dict[str, Any] = finding.figures | names
        self._scope: Scope = finding.figures.get("scope", "suite")

    def get_value(self, key: int | str, *_: Any) -> Any:
        if key in self._values:
            return self._values[str(key)]
        if key == "it":
            return self.get_value("name")
        assert self._case is not None
        item, labels, values = self._case.item, self._case.study.labels, self._values
        match key:
            case "name":
                return labels(item.contrast.variant)
            case "baseline":
                return labels(item.contrast.baseline)
            case "metric":
                return item.metric
            case "gain" if item.metric.name == "passed":
                return "passes more often"
            case "gain":
                return f"is {item.metric.better} in {item.metric.label}"
            case "advice":
                return figures.advice(item) if self._scope == "suite" else ""
            case "margin":
                return item.metric.size(item.margin or 0)
            case "where":
                return f"on {figures.these_tasks(item)}" if self._scope == "suite" else "on tasks like these"
            case "is_or_may_be":
                return "is" if item.estimate.exact and self._scope == "suite" else "may be"
            case "confirmation":
                return f", as {RECHECK_TRIALS} fresh trials on each side confirmed" if values["is_rechecked"] else ""
            case "fixes":
                return f" It fixes {listing(values['fixed'])}." if values["fixed"] else ""
        raise KeyError(key)

    def format_field(self, value: Any, spec: str) -> Any:
        match spec:
            case "trial" | "task":
                return count(value, spec)
            case "how_many":
                return count(len(value), "task")
            case "tools":
                return count(len(value), "tool")
            case "tasks":
                return figures.some_tasks(value)
            case "few" | "several" | "all":
                return listing(value, {"few": 3, "several": 6, "all": 12}[spec])
            case "saved" if value.exact:
                return ""
            case "saved":
                least, most = (min(-end / value.baseline_mean, 1) for end in (value.suite_high, value.suite_low))
                return f"The true saving is likely {least:.1%} to {most:.1%} of {value.metric.label} (95% interval)."
            case "them":
                return "them" if value[1:] else "it"
            case "word":
                return figures.spaced(value)
            case "share":
                return f"{100 * value:.4g}%"
            case "size":
                return self.get_value("metric").size(value)
            case "error":
                return f"{figures.gist(value).rstrip('.') or 'no text was stored'}."
            case "aside":
                return f" ({figures.gist(value).rstrip('.')})" if value else ""
            case "spent":
                return "dollars" if value.name == "cost_usd" else "tokens"
            case "relative":
                return figures.relative(value)
            case "levels":
                return figures.levels(value)
            case "on_passes" if math.isnan(value):
                return "there is no task that both passed"
            case "on_passes":
                return f"among passing trials the change is {figures.signed_share(value)}"
            case "change" | "in_scope":
                return figures.change(getattr(value, "estimate", value), scope=self._scope)
            case "loss" | "worst" | "unshown":
                return _of_a_loss(value, spec)
        return format(value, spec)


def _of_a_loss(item: Comparison, spec: str) -> str:
    metric, margin = item.metric, item.margin or (USUAL_MARGIN if item.metric.proportion else None)
    if spec == "loss" and item.suite.verdict == "worse":
        return figures.change(item.estimate)
    if spec == "loss":
        return f"{figures.change(item.estimate, scope='general')} on tasks like these"
    if spec == "worst":
        size = f"up to {metric.size(item.largest_loss)}" if math.isfinite(item.largest_loss) else ""
        return joined(size, "lower" if metric.sign > 0 else "higher")
    if margin is None:
        return f"Give a margin: the largest loss of {metric.label} that you would accept."
    among_many = figures.INTERVAL_ALONE if item.largest_loss < margin else ""
    return joined(f"To be shipped, it must be shown to lose less than {metric.size(margin)}.", among_many)
