"""The result of a search: its one finalist against the baseline, on the held-out tasks."""

from dataclasses import dataclass
from pathlib import Path

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.giving_up import false_savings
from evalkit.analysis.summary import Group, summarize
from evalkit.optimize.search import Search
from evalkit.optimize.wording import Texts

_KINDS = {"optimize": "optimized", "ablate": "shortened"}


@dataclass(frozen=True)
class Conclusion:
    label: str
    passes: Comparison
    tokens: Comparison | None  # where they are part of the goal
    variant_file: Path | None  # None says to keep the baseline


def conclude(search: Search, changes: Texts) -> Conclusion:
    label = search.wording.label(_KINDS[search.command], changes)
    search.confirm(label, changes)
    results = search.held_out_study.results()

    def compare(metric: str, margin: float | None = None) -> tuple[Group, Comparison]:
        group = summarize(results, baseline=search.wording.baseline.label, metric=metric, margin=margin).groups[0]
        return group, next(item for item in group.comparisons if item.contrast.variant == label)

    _, passes = compare("passed", None if search.settings.seeks_gain else search.margin)
    has_won, tokens = passes.suite.verdict == "better", None
    if not search.settings.seeks_gain:
        group, tokens = compare("total_tokens")
        loses_nothing = passes.suite.verdict == "no_worse" and label not in false_savings(group)
        has_won = has_won or (loses_nothing and _is_cheaper(tokens, search.command))
    file = search.wording.write_variant(label, changes, search.spec.folder) if has_won else None
    return Conclusion(label, passes, tokens, file)


def _is_cheaper(tokens: Comparison, command: str) -> bool:
    """An ablation's finalist is shorter as a matter of fact, so its trials need only not use more tokens."""
    return tokens.suite.verdict == "better" if command == "optimize" else tokens.suite.verdict != "worse"
